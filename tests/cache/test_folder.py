import os
import shutil
import stat
from pathlib import Path

import pytest

from launchopt.cache.disk import SUBFOLDER
from launchopt.cache.store import Store

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_works_from_memory(folder, caplog, reason):
    for store in (Store(folder), Store(folder)):
        store.put("new", 1)
        assert store.update("new", lambda old: old + 1) == store.get("new") == 2
        store.prune(0)
        store.clear()
        assert reason in store.problem
    assert [(record.name, record.levelname) for record in caplog.records] == [
        ("launchopt", "WARNING")
    ]
    assert reason in caplog.text


def test_everything_is_private_whatever_the_umask(spawn, folder):
    assert spawn("os.umask(0); store.put('key', 1)").wait() == 0
    for path in (folder, *folder.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
@pytest.mark.parametrize("name", [".", SUBFOLDER])
def test_a_folder_that_others_can_write_is_not_used(store, folder, caplog, name, mode):
    store.put("planted", 1)
    (folder / name).chmod(mode)
    before = snapshot(folder)
    assert Store(folder).get("planted") is None
    assert_works_from_memory(folder, caplog, "other users can write")
    assert snapshot(folder) == before


@needs_root
def test_a_folder_of_another_user_is_not_used(store, folder, caplog):
    store.put("planted", 1)
    os.chown(folder, 12345, -1)
    assert Store(folder).get("planted") is None
    assert_works_from_memory(folder, caplog, "another user")


@pytest.mark.parametrize(("name", "reason"), [(".", "not a folder"), ("below", "Not a directory")])
def test_a_path_that_is_a_file(folder, caplog, name, reason):
    folder.write_text("mine")
    assert_works_from_memory(folder / name, caplog, reason)
    assert folder.read_text() == "mine"


def test_an_empty_read_only_folder(folder, caplog):
    folder.mkdir(0o500)
    assert_works_from_memory(folder, caplog, "read-only")
    assert snapshot(folder) == {}


def test_a_read_only_folder_still_serves_reads(store, folder, caplog):
    for key in ("kept", "changed", "deleted"):
        store.put(key, 1)
    for path in (*folder.rglob("*"), folder):
        path.chmod(0o500 if path.is_dir() else 0o400)
    before = snapshot(folder)
    store = Store(folder)
    store.update("changed", lambda old: old + 1)
    store.delete("deleted")
    assert store.get("deleted") is None
    assert {key: store.get(key) for key in store.keys("")} == {"kept": 1, "changed": 2}
    assert_works_from_memory(folder, caplog, "read-only")
    assert snapshot(folder) == before


def test_a_disk_that_fills_up(store, spawn):
    store.put("old", 1)
    # To SQLite, a file size limit is a write that fails part-way, like a full disk.
    output, errors = spawn("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        for index in range(10):
            store.put_bytes(str(index), bytes(50_000))
        print(store.get("old"), len(store.keys()), store.problem is not None)
    """).communicate()
    assert output == "1 11 True\n"
    assert len(errors.splitlines()) == 1
    assert store.get("old") == 1


def test_other_files_in_the_folder_survive(store, folder):
    (folder / SUBFOLDER).mkdir(0o700, parents=True)
    folder.chmod(0o755)
    mine = [folder / "cache.db", folder / "a.val", folder / SUBFOLDER / "notes"]
    for path in mine:
        path.write_text("mine")
    store.put("key", 1)
    assert store.prune(0) == 1
    store.clear()
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert stat.S_IMODE(folder.stat().st_mode) == 0o755


def test_a_folder_removed_during_the_run_comes_back(store, folder):
    store.put("key", 1)
    shutil.rmtree(folder)
    assert store.get("key") is None
    store.put("key", 2)
    assert Store(folder).get("key") == 2


def test_an_odd_relative_path_is_taken_literally(tmp_path, monkeypatch):
    name = "$HOME ?#%41 é"
    monkeypatch.chdir(tmp_path)
    store = Store(Path(name))
    monkeypatch.chdir(tmp_path.parent)
    store.put("key", 1)
    assert os.listdir(tmp_path) == [name]
    assert Store(tmp_path / name).get("key") == 1
