"""Writes that the disk did not take, kept for the life of this process."""

from typing import NamedTuple

_ENTRY_OVERHEAD = 256  # Roughly what Python spends on an entry, so that empty ones count too.


class _Entry(NamedTuple):
    value: bytes | None  # None hides an entry that could not be deleted from the disk.
    hides: int  # The hash of what the disk held at the time.


class Memory:
    """A layer over the disk's entries that drops its oldest beyond `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self.size = 0
        self._limit = limit
        self._entries: dict[str, _Entry] = {}

    def resolve(self, key: str, stored: bytes | None) -> bytes | None:
        """Return the newest value of `key`, given that the disk holds `stored`."""
        entry = self._entries.get(key)
        if entry is None or (stored is not None and hash(stored) != entry.hides):
            return stored
        return entry.value

    def resolve_keys(self, prefix: str, stored: list[str]) -> list[str]:
        """Return the keys with `prefix`, given those on the disk."""
        keys = {*stored, *(key for key in self._entries if key.startswith(prefix))}
        return sorted(keys - {key for key, entry in self._entries.items() if entry.value is None})

    def put(self, key: str, value: bytes | None, stored: bytes | None) -> None:
        self.forget(key)
        if _cost(key, value) > self._limit:
            value = None
        if value is not None or stored is not None:
            self._entries[key] = _Entry(value, hash(stored))
            self.size += _cost(key, value)
            self.evict(self._limit)

    def forget(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            self.size -= _cost(key, entry.value)

    def evict(self, limit: int) -> int:
        """Drop the oldest entries until `limit` bytes remain, and count the values lost."""
        removed = 0
        while self._entries and self.size > limit:
            key, entry = next(iter(self._entries.items()))
            removed += entry.value is not None
            self.forget(key)
        return removed


def _cost(key: str, value: bytes | None) -> int:
    return _ENTRY_OVERHEAD + len(key) + len(value or b"")
