"""diskcache, narrowed to checksummed bytes. Every use of its private members is in this file."""

import os
import sqlite3
from typing import Any

import diskcache
from diskcache.core import MODE_RAW

from launchopt.cache.keys import digest, encode

_CHECKSUM_BYTES = 32


class _InlineBytes(diskcache.Disk):  # type: ignore[misc]
    """Keeps values in their rows, which can name no pickle to load and no file to touch."""

    def get(self, key: object, raw: object) -> object:
        return key

    def store(self, value: bytes, read: bool, key: object = None) -> tuple[int, int, None, bytes]:
        return 0, MODE_RAW, None, value

    def fetch(self, mode: object, filename: object, value: object, read: bool) -> bytes | None:
        return value if mode == MODE_RAW and isinstance(value, bytes) else None

    def remove(self, file_path: object) -> None:
        pass


class Database(diskcache.Cache):  # type: ignore[misc]
    """A diskcache on the caller's connection.

    The stock class takes the write lock just to open, waits a minute for it, and turns every row
    of its Settings table into an attribute or a PRAGMA. This one does none of that.
    """

    statistics = 0
    tag_index = 0
    cull_limit = 0
    eviction_policy = "least-recently-stored"  # Unlike "-used", it lets a lookup only read.

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._disk = _InlineBytes(None)
        self._txn_id = None
        # No WAL: it fails on network and read-only folders, and maps a file that damage can
        # truncate, which is a SIGBUS. No syncing: what a power cut garbles is only a miss.
        connection.execute("PRAGMA journal_mode = TRUNCATE")
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("PRAGMA mmap_size = 0")
        connection.execute("PRAGMA cell_size_check = ON")

    @property
    def _con(self) -> sqlite3.Connection:
        return self._connection

    @property
    def _sql_retry(self) -> Any:
        return self._connection.execute

    def reset(self, key: str, value: object = None, update: bool = True) -> None:
        """Ignore the Settings table."""

    def close(self) -> None:
        """Leave the connection to its owner."""

    def is_blank(self) -> bool:
        return not self._sql("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()

    def create_tables(self) -> None:
        self._sql("PRAGMA auto_vacuum = FULL")  # Eviction then shrinks the file.
        self._sql("BEGIN IMMEDIATE")
        if self.is_blank():
            # The directory goes unused, but diskcache expands "$" in it and creates the result.
            super().__init__(os.sep, disk=_InlineBytes)
        self._sql("COMMIT")

    def load(self, key: str) -> bytes | None:
        row: bytes = self.get(encode(key)) or b""
        checksum, value = row[:_CHECKSUM_BYTES], row[_CHECKSUM_BYTES:]
        return value if checksum == _checksum(key, value) else None

    def save(self, key: str, value: bytes | None) -> None:
        """Store `value`, or delete the entry if it is None."""
        if value is None:
            self.delete(encode(key))
        else:
            self.set(encode(key), _checksum(key, value) + value)

    def list_keys(self, prefix: str) -> list[str]:
        # No UTF-8 text holds the byte 0xff. diskcache's own iterators cannot select a range.
        bounds = encode(prefix), encode(prefix) + b"\xff"
        rows = self._sql("SELECT key FROM Cache WHERE key >= ? AND key < ?", bounds)
        return [str(key, "utf-8", "surrogatepass") for (key,) in rows]

    def evict(self, limit: int) -> int:
        """Delete the oldest entries until the file fits in `limit` bytes, and count them."""
        # diskcache's cull() deletes ten at a time, however large they are.
        oldest = "SELECT rowid FROM Cache ORDER BY store_time LIMIT 1"
        removed = 0
        with self.transact():
            while self._used_bytes() > limit:
                if not self._sql(f"DELETE FROM Cache WHERE rowid = ({oldest})").rowcount:
                    break
                removed += 1
        return removed

    def _used_bytes(self) -> int:
        pages, free, page_size = (
            int(self._sql(f"PRAGMA {name}").fetchone()[0])
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * page_size


def _checksum(key: str, value: bytes) -> bytes:
    # It covers the key, since a garbled index can lead to another entry's intact row.
    return bytes.fromhex(digest(key, value))
