"""The store: a bounded map shared between processes, whose failures are only ever misses."""

import contextlib
import json
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
lazy import logging

from launchopt.cache.database import Database
from launchopt.cache.disk import Busy, Disk
from launchopt.cache.memory import Memory

DEFAULT_LIMIT = 1 << 30
_MEMORY_LIMIT = 64 << 20
_LARGEST_VALUE = 512 << 20  # SQLite refuses a row of 1 GB.

# One lock for all stores: a fork must wait until this process has no connection open.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
_warned: set[Path] = set()


class Store:
    """JSON values and bytes by key, in at most `limit` bytes under `folder`.

    No method raises for I/O or damage. What the disk cannot take is kept in bounded memory.
    """

    def __init__(self, folder: Path, limit: int = DEFAULT_LIMIT) -> None:
        self.folder = folder.absolute()
        self.limit = limit
        self._disk = Disk(self.folder)
        self._memory = Memory(min(limit, _MEMORY_LIMIT))
        self._problem: str | None = None
        self._opened = False

    @property
    def problem(self) -> str | None:
        """Why nothing is being saved to disk, or None. Opens the store to find out."""
        with self._access():
            return self._problem

    def get(self, key: str) -> Any | None:
        return _parse(self.get_bytes(key))

    def put(self, key: str, value: Any) -> None:
        self.put_bytes(key, _serialize(value))

    def get_bytes(self, key: str) -> bytes | None:
        """Return the entry's bytes. Those of a JSON value are its text."""
        with self._access():
            return self._memory.resolve(key, self._load(key))

    def put_bytes(self, key: str, value: bytes) -> None:
        self._write(key, value)

    def update(self, key: str, change: Callable[[Any | None], Any]) -> Any:
        """Atomically replace the value by `change(value)`, and return the new one.

        `change` runs under no lock, so it can block nobody. It is called again if another thread
        or process wrote the entry meanwhile, and so must have no side effects.
        """
        while True:
            seen = self.get_bytes(key)
            value = change(_parse(seen))
            if self._write(key, _serialize(value), only_over=(seen,)):
                return value

    def delete(self, key: str) -> None:
        self._write(key, None)

    def keys(self, prefix: str = "") -> list[str]:
        """Return the keys that start with `prefix`, sorted. Any of them may still be a miss."""
        with self._access():
            stored = None
            with self._tolerating_failure():
                stored = self._disk.read(lambda database: database.list_keys(prefix))
            return self._memory.resolve_keys(prefix, stored or [])

    def size(self) -> int:
        """Return the bytes in use, on disk and in memory."""
        with self._access():
            size = self._memory.size
            with self._tolerating_failure():
                size += self._disk.size()
            return size

    def prune(self, limit: int | None = None) -> int:
        """Evict the entries written longest ago until `limit` bytes remain, and count them."""
        target = self.limit if limit is None else limit
        with self._access():
            removed = self._memory.evict(target)
            with self._tolerating_failure():
                if self._disk.size() > target:
                    removed += self._disk.write(lambda database: database.evict(target)) or 0
            return removed

    def clear(self) -> int:
        """Remove every entry, and count them."""
        with self._access():
            removed = self._memory.evict(0)
            stored = None
            with self._tolerating_failure():
                stored = self._disk.read(lambda database: database.list_keys(""))
            with self._tolerating_failure():
                self._disk.discard()
                removed += len(stored or [])
            return removed

    def _load(self, key: str) -> bytes | None:
        with self._tolerating_failure():
            return self._disk.read(lambda database: database.load(key))
        return None

    def _write(
        self, key: str, value: bytes | None, only_over: tuple[bytes | None] | None = None
    ) -> bool:
        """Set or delete an entry. With `only_over`, refuse unless it still has that value."""
        # A value that cannot fit would evict everything else, and then itself.
        if value is not None and len(value) > min(self.limit, _LARGEST_VALUE):
            value = None

        def save(database: Database) -> bool:
            if only_over and self._memory.resolve(key, database.load(key)) not in only_over:
                return False
            database.save(key, value)
            database.evict(self.limit)
            return True

        with self._access():
            if self._problem is None:
                with self._tolerating_failure():
                    if not self._disk.write(save):
                        return False
                    self._memory.forget(key)
                    return True
            stored = self._load(key)
            if only_over and self._memory.resolve(key, stored) not in only_over:
                return False
            self._memory.put(key, value, stored)
            return True

    @contextlib.contextmanager
    def _access(self) -> Iterator[None]:
        with _lock:
            if not self._opened:
                self._opened = True
                with self._tolerating_failure():
                    self._disk.check_writable()
            yield
            warn = self._problem is not None and self.folder not in _warned
            if warn:
                _warned.add(self.folder)
        # Outside the lock, since a fork takes logging's lock and ours in either order.
        if warn:
            logging.getLogger("launchopt").warning(
                "cannot save to the cache, so new results last only for this run: %s", self._problem
            )

    @contextlib.contextmanager
    def _tolerating_failure(self) -> Iterator[None]:
        try:
            yield
        except Busy:
            pass
        except OSError as error:
            self._problem = self._problem or str(error)


def _serialize(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _parse(data: bytes | None) -> Any | None:
    try:
        return None if data is None else json.loads(data)
    except ValueError:  # The entry came from put_bytes.
        return None
