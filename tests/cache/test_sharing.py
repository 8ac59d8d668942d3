import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from launchopt.cache.store import Store


def increment(old):
    return (old or 0) + 1


def hold_lock(spawn, database_file, lock):
    """Return a process that is stopped half-way through a transaction."""
    holder = spawn(f"""
        import sqlite3
        connection = sqlite3.connect({str(database_file)!r}, isolation_level=None)
        connection.execute("BEGIN {lock}")
        connection.execute("DELETE FROM Cache")
        print("locked")
        time.sleep(600)
    """)
    assert holder.stdout.readline() == "locked\n"
    holder.send_signal(signal.SIGSTOP)
    return holder


def test_updates_from_many_processes_all_count(store, spawn):
    code = "for _ in range(50): store.update('count', lambda old: (old or 0) + 1)"
    processes = [spawn(code) for _ in range(6)]
    assert [process.communicate() for process in processes] == [("", "")] * 6
    assert store.get("count") == 300


@pytest.mark.parametrize("usable", [True, False])
def test_updates_from_many_threads_all_count(store, folder, usable):
    if not usable:
        folder.write_text("a file")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: store.update("count", increment), range(200)))
    assert store.get("count") == 200


def test_forking_while_another_thread_writes(store, spawn):
    process = spawn("""
        import threading
        done = threading.Event()
        def write():
            while not done.wait(0.0001):
                store.put("noise", time.time())
        thread = threading.Thread(target=write)
        thread.start()
        for _ in range(20):
            if os.fork() == 0:
                store.update("count", lambda old: (old or 0) + 1)
                os._exit(0)
            os.wait()
        done.set()
    """)
    assert process.wait(timeout=60) == 0
    assert store.get("count") == 20


def test_clearing_does_not_disturb_other_processes(store, spawn):
    code = """
        for index in range(200):
            store.put("key", index)
            assert store.get("key") in (None, *range(200))
    """
    processes = [spawn(code) for _ in range(2)]
    while any(process.poll() is None for process in processes):
        store.clear()
        time.sleep(0.01)
    assert [process.communicate() for process in processes] == [("", "")] * 2
    assert store.problem is None


def test_a_writer_killed_at_any_point_loses_nothing_else(store, folder, spawn):
    store.put("kept", 1)
    for attempt in range(5):
        writer = spawn("""
            print("writing")
            while True:
                store.put_bytes("large", os.urandom(1) * 3_000_000)
        """)
        writer.stdout.readline()
        time.sleep(0.02 + 0.007 * attempt)
        writer.kill()
        writer.wait()
        store.update("count", increment)
    assert (Store(folder).get("kept"), Store(folder).get("count")) == (1, 5)


@pytest.mark.parametrize(("lock", "readable"), [("IMMEDIATE", 1), ("EXCLUSIVE", None)])
def test_a_stopped_process_costs_one_short_wait(folder, database_file, spawn, lock, readable):
    Store(folder).put("old", 1)
    holder = hold_lock(spawn, database_file, lock)
    store = Store(folder)
    start = time.monotonic()
    assert store.get("old") == readable
    for count in range(1, 21):
        assert store.update("count", increment) == count
    assert time.monotonic() - start < 6

    holder.kill()
    holder.wait()
    store.update("count", increment)
    assert (Store(folder).get("old"), Store(folder).get("count")) == (1, 21)
    assert store.problem is None


def test_a_write_kept_in_memory_yields_to_a_later_one_on_disk(store, folder, database_file, spawn):
    store.put("key", "first")
    holder = hold_lock(spawn, database_file, "IMMEDIATE")
    store.put("key", "second")
    assert store.get("key") == "second"
    holder.kill()
    holder.wait()
    Store(folder).put("key", "third")
    assert store.get("key") == "third"
