"""Cache keys and the store that they index. Imports nothing else of launchopt."""
