"""Digests that name cache entries."""

import hashlib
import os
from pathlib import Path

_CODE_SUFFIXES = (".py", ".c", ".h", ".cl")


def digest(*parts: str | bytes) -> str:
    """Return 64 hex digits that depend on each part's type, length, content and position."""
    state = hashlib.sha256()
    for part in parts:
        kind, data = (b"s", encode(part)) if isinstance(part, str) else (b"b", part)
        state.update(b"%s%d:" % (kind, len(data)))
        state.update(data)
    return state.hexdigest()


def encode(text: str) -> bytes:
    """Encode any string: paths and environment variables can hold lone surrogates."""
    return text.encode("utf-8", "surrogatepass")


def code_version(root: Path) -> str:
    """Digest the code under `root`, alike for a checkout (with its links) and an installed copy."""
    parts: list[str | bytes] = []
    for folder, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
        for name in sorted(names):
            # Editors leave dangling links such as ".#store.py".
            if name.endswith(_CODE_SUFFIXES) and not name.startswith("."):
                path = Path(folder, name)
                parts += path.relative_to(root).as_posix(), path.read_bytes()
    return digest(*parts)
