import contextlib
import os
import pickle
import random
import sqlite3

import pytest
from diskcache.core import MODE_BINARY, MODE_PICKLE

from launchopt.cache.store import Store

ENTRIES = {f"key{index}": str(index) * 40 * index for index in range(12)}


@pytest.fixture(autouse=True)
def filled(store):
    for key, value in ENTRIES.items():
        store.put(key, value)


@pytest.fixture
def sql(database_file):
    with contextlib.closing(sqlite3.connect(database_file, isolation_level=None)) as connection:
        yield connection.execute


def assert_right_or_missing_then_heals(folder):
    store = Store(folder)
    store.keys()
    for key, value in ENTRIES.items():
        assert store.get(key) in (value, None)
    # Damage that only a write meets costs the entries written before it.
    for _ in range(2):
        for key in ENTRIES:
            store.put(key, "fresh")
    assert store.problem is None
    assert [Store(folder).get(key) for key in ENTRIES] == ["fresh"] * len(ENTRIES)


@pytest.mark.parametrize(
    "value",
    [
        "substr(value, 1, length(value) - 1)",
        "CAST(substr(value, 1, 32) || '7' AS BLOB)",
        "(SELECT value FROM Cache WHERE key = CAST('key2' AS BLOB))",
        "x''",
        "'text'",
        "7",
        "NULL",
    ],
)
def test_a_garbled_row_is_a_miss_that_spares_the_rest(store, sql, value):
    sql(f"UPDATE Cache SET value = {value} WHERE key = ?", (b"key1",))
    assert store.get_bytes("key1") is None
    assert store.update("key1", lambda old: [old]) == store.get("key1") == [None]
    assert store.get("key2") == ENTRIES["key2"]


@pytest.mark.parametrize("length", [0, 1, 50, 100, 4096, 10_000, 30_000])
def test_a_truncated_database_heals(folder, database_file, length):
    os.truncate(database_file, length)
    assert_right_or_missing_then_heals(folder)


@pytest.mark.parametrize("name", ["cache.db", "cache.db-journal"])
def test_a_file_of_noise_heals(folder, database_file, name):
    database_file.with_name(name).write_bytes(random.Random(0).randbytes(50_000))
    assert_right_or_missing_then_heals(folder)


def test_a_header_that_forbids_writing_heals(folder, database_file):
    data = bytearray(database_file.read_bytes())
    data[18] = 9  # The oldest file format version that may write.
    database_file.write_bytes(data)
    assert_right_or_missing_then_heals(folder)


@pytest.mark.parametrize("seed", range(20))
def test_scattered_damage_heals(folder, database_file, seed):
    generator = random.Random(seed)
    data = bytearray(database_file.read_bytes())
    used = [offset for offset, byte in enumerate(data) if byte]
    for offset in generator.sample(used, generator.choice([1, 5, 50])):
        data[offset] = generator.randrange(256)
    database_file.write_bytes(data)
    assert_right_or_missing_then_heals(folder)


@pytest.mark.parametrize("table", ["Cache", "Settings"])
def test_a_missing_table_heals(folder, sql, table):
    sql(f"DROP TABLE {table}")
    assert_right_or_missing_then_heals(folder)


def test_no_pickle_is_loaded(folder, sql, tmp_path):
    evidence = tmp_path / "unpickled"

    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(evidence),)

    data = pickle.dumps(Marker())
    sql("UPDATE Cache SET mode = ?, value = ?", (MODE_PICKLE, data))
    sql("INSERT INTO Settings VALUES ('disk_pickle_protocol_', ?)", (data,))
    assert Store(folder).get("key1") is None
    sql("INSERT INTO Cache (key, raw) VALUES (?, 0)", (data,))
    assert_right_or_missing_then_heals(folder)
    assert not evidence.exists()


def test_the_settings_table_is_ignored(folder, sql):
    sql("UPDATE Settings SET value = 'nonsense'")
    sql("INSERT INTO Settings VALUES ('_disk', 1), ('sqlite_query_only', 1)")
    Store(folder).put("new", 1)
    assert Store(folder).keys() == sorted([*ENTRIES, "new"])


def test_a_row_cannot_name_a_file(store, sql, tmp_path):
    mine = tmp_path / "mine"
    mine.write_text("1")
    sql("UPDATE Cache SET mode = ?, filename = ?", (MODE_BINARY, str(mine)))
    assert store.get("key1") is None
    store.put("key1", 2)
    store.delete("key2")
    store.prune(0)
    assert mine.exists()
