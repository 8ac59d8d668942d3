"""Replaying a recording, and searching over it in a worker process."""
