"""Delays launches, so that a chain of them can run as one kernel."""
