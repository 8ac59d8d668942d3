"""Which folders may hold the cache. Its entries become code that runs, so they must be private."""

import os
import stat
import sys
from pathlib import Path


def claim(folder: Path) -> None:
    """Create `folder` if it is missing. Raise OSError unless only this user can write to it."""
    if not folder.exists():
        folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if not stat.S_ISDIR(status.st_mode):
        raise NotADirectoryError(f"{folder} is not a folder")
    if sys.platform == "win32":  # Owners and mode bits mean nothing there.
        return
    if status.st_uid != os.geteuid():
        raise PermissionError(f"{folder} belongs to another user")
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"other users can write to {folder} (fix it with chmod go-w)")


def is_read_only(path: Path) -> bool:
    """Whether `path` exists and its mode forbids writing. That binds root too."""
    try:
        return not path.stat().st_mode & stat.S_IWUSR
    except FileNotFoundError:
        return False
