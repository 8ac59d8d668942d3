"""The database file: opening it, waiting for other processes, and replacing it when damaged.

Each operation has its own connection. So an idle process holds no lock, nothing is inherited
across a fork, and every process notices when the file is replaced or its folder removed.
"""

import contextlib
import os
import random
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import diskcache

from launchopt.cache.database import Database
from launchopt.cache.folder import claim, is_read_only

SUBFOLDER = "launchopt-store-1"  # The number changes with the format.

_PATIENCE = 1.0  # Seconds to wait for a lock before taking its holder to be stopped.
_POLL = 0.005
_BUSY = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED}
# Faults of the file system. Any other error comes from the file's content.
_UNAVAILABLE = {
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOLFS,
    sqlite3.SQLITE_PERM,
}
# Garbled rows also surface as wrong types, undecodable text and absurd lengths.
_FAILURES = (sqlite3.Error, diskcache.Timeout, ValueError, TypeError, MemoryError)


class Busy(Exception):
    """Another process has held the database for too long."""


class Disk:
    """The database under `folder`. Methods raise only OSError and Busy. Not thread-safe."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = folder / SUBFOLDER / "cache.db"
        self._stalled = {"read": False, "write": False}

    def check_writable(self) -> None:
        self._claim_folders()
        for path in (self._folder, self._file.parent, self._file):
            if is_read_only(path):
                raise PermissionError(f"{path} is read-only")
        if not os.access(self._file.parent, os.W_OK):
            raise PermissionError(f"{self._folder} is read-only")

    def read[T](self, operation: Callable[[Database], T]) -> T | None:
        """Run `operation`, or return None if there is no database yet."""

        def attempt(database: Database) -> T | None:
            return None if database.is_blank() else operation(database)

        return self._run("read", attempt)

    def write[T](self, operation: Callable[[Database], T]) -> T | None:
        """Run `operation` as one transaction."""

        def attempt(database: Database) -> T:
            if database.is_blank():
                database.create_tables()
            with database.transact():
                return operation(database)

        return self._run("write", attempt)

    def size(self) -> int:
        self._claim_folders()
        status = self._status()
        return status.st_size if status else 0

    def discard(self) -> None:
        """Delete the database. This needs neither its lock nor free space."""
        self.check_writable()
        Path(f"{self._file}-journal").unlink(missing_ok=True)
        self._file.unlink(missing_ok=True)

    def _run[T](self, kind: str, attempt: Callable[[Database], T]) -> T | None:
        # Only the first operation to meet a stopped process waits for it.
        deadline = time.monotonic() + (0 if self._stalled[kind] else _PATIENCE)
        healed = False
        while True:
            if kind == "write":
                self.check_writable()
                self._create_file()
            else:
                self._claim_folders()
            opened = self._status()
            if opened is None and kind == "read":
                return None
            try:
                with contextlib.closing(self._connect()) as connection:
                    result = attempt(Database(connection))
            except _FAILURES as error:
                # diskcache reports every failure to begin a transaction as a timeout.
                cause = error.__context__ if isinstance(error, diskcache.Timeout) else error
                code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
                if code in _BUSY or self._was_replaced(opened):
                    self._stalled[kind] = time.monotonic() > deadline
                    if self._stalled[kind]:
                        raise Busy from error
                    time.sleep(_POLL * random.SystemRandom().random())
                elif code in _UNAVAILABLE or healed:
                    raise OSError(f"{self._file}: {cause}") from error
                else:
                    self.discard()
                    healed = True
            else:
                self._stalled[kind] = False
                return result

    def _claim_folders(self) -> None:
        claim(self._folder)
        if self._file.parent.exists() or not is_read_only(self._folder):
            claim(self._file.parent)

    def _create_file(self) -> None:
        # SQLite would make it world-readable. The journal takes the mode of this file.
        with contextlib.suppress(FileExistsError):
            self._file.touch(0o600, exist_ok=False)

    def _connect(self) -> sqlite3.Connection:
        # `as_uri` imports http and ssl, which a short script would notice.
        address = f"file:{quote(bytes(self._file), safe='')}?mode=rw"
        return sqlite3.connect(address, timeout=_POLL, isolation_level=None, uri=True)

    def _status(self) -> os.stat_result | None:
        try:
            return self._file.stat()
        except FileNotFoundError:
            return None

    def _was_replaced(self, opened: os.stat_result | None) -> bool:
        current = self._status()
        return opened is None or current is None or not os.path.samestat(opened, current)
