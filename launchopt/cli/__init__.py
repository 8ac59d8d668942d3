"""The `launchopt` command."""
