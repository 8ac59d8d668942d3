import random

import pytest

from launchopt.cache.store import Store


@pytest.fixture(params=["disk", "memory"])
def either(request, folder):
    """A store that works, and one whose folder is unusable. They must behave alike."""
    if request.param == "memory":
        folder.write_text("a file")
    return Store(folder, limit=1 << 20)


@pytest.mark.parametrize("value", [0, False, "", "é\udc80", 1.5, 1 << 70, [1, {"a": None}]])
def test_json_round_trip(either, value):
    either.put("key", value)
    assert either.get("key") == value


@pytest.mark.parametrize("size", [0, 1, 500_000])
def test_bytes_round_trip(either, size):
    data = random.Random(size).randbytes(size)
    either.put_bytes("key", data)
    assert either.get_bytes("key") == data


def test_bytes_that_are_not_json_are_a_miss_for_get(either):
    either.put_bytes("key", b"\xff\x00{")
    assert either.get("key") is None


def test_delete(either):
    either.delete("key")
    either.put("key", 1)
    either.delete("key")
    assert (either.get("key"), either.get_bytes("key"), either.keys()) == (None, None, [])


def test_keys_by_prefix(either):
    keys = ["", "1", "a", "a%", "a/\0", "a/é", "a/\udc80", "b"]
    for key in keys:
        either.put(key, key)
    assert [either.get(key) for key in keys] == either.keys() == keys
    assert either.keys("a/") == ["a/\0", "a/é", "a/\udc80"]
    assert either.keys("a%") == ["a%"]


def test_update(either):
    assert either.update("key", lambda old: [old]) == [None]
    assert either.update("key", lambda old: [*old, 1]) == either.get("key") == [None, 1]


def test_update_starts_again_after_another_write(either):
    def change(old):
        if old is None:
            either.put("key", 10)
        return (old or 0) + 1

    assert either.update("key", change) == 11


def test_errors_of_the_caller_reach_the_caller(store, tmp_path):
    store.put("key", 1)
    with pytest.raises(FileNotFoundError):
        store.update("key", lambda old: (tmp_path / "missing").read_text())
    with pytest.raises(TypeError):
        store.put("key", object())
    assert (store.get("key"), store.problem) == (1, None)


def test_the_limit_evicts_the_oldest(either):
    for index in range(40):
        either.put_bytes(f"{index:02}", bytes(100_000))
        assert either.size() <= either.limit
    kept = either.keys()
    assert len(kept) >= 9
    assert kept == [f"{index:02}" for index in range(40 - len(kept), 40)]


def test_an_oversized_value_replaces_only_its_own_entry(either):
    either.put("small", 1)
    either.put("large", 1)
    either.put_bytes("large", bytes(2 << 20))
    assert either.keys() == ["small"]


def test_prune_and_clear_count_what_they_remove(either):
    for key in "abcde":
        either.put_bytes(key, bytes(100_000))
    assert either.prune() == 0
    assert either.prune(280_000) == 3
    assert either.keys() == ["d", "e"]
    assert either.size() <= 280_000
    assert either.clear() == 2
    assert (either.keys(), either.size()) == ([], 0)
    either.put("key", 1)
    assert either.get("key") == 1


def test_another_process_sees_the_entries(store, spawn):
    store.put("key", [1])
    assert spawn("print(store.get('key'))").communicate() == ("[1]\n", "")


def test_opens_lazily(store, folder):
    assert not folder.exists()
    assert store.problem is None
    assert folder.is_dir()
