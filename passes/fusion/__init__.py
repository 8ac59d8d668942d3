"""Turns several launches into one kernel. The user's process loads `footprint`, `layout` and
`schedule`, which need no IR."""
