"""Variants that bind a small table are right for any table, and leave no trace of it on disk."""

import pytest
from forcing import driver

PROGRAM = '''
import launchopt
queue = cl.CommandQueue(context())
kernel = build("""kernel void k(global uint *out, global const uint *table) {
    uint x = out[get_global_id(0)];
    for (int r = 0; r < 64; r++)
        x = x * 2654435761u + x % table[0] + (x > table[1] ? x / table[2] : r);
    out[get_global_id(0)] = x;
}""").k


def check(*table):
    x, found = words(1), np.empty(N, u32)
    kernel(queue, (N,), None, out := upload(x), upload(np.array(table, u32)))
    cl.enqueue_copy(queue, found, out)
    for r in range(64):
        x = x * u32(2654435761) + x % table[0] + np.where(x > table[1], x // table[-1], u32(r))
    assert (found == x).all()
    return launchopt.report()["kernels"][0]


bound = check(1 << 20, 3141592653, 1 << 9)
from launchopt.runtime.family import families
assert any(held for family in families.values() for held in family.private.values())
assert check(1001, 5, 77)["specialized_launches"] == 2
assert check(7, 0xFFFFFFFF)["specialized_launches"] == 2  # too short for the check to read
'''


def test_each_process_binds_its_own_and_stores_nothing(user, driver_caches):
    if not driver().is_known_cpu:
        pytest.skip("this driver may keep copies of what it builds")
    for _ in range(2):
        assert user.run(PROGRAM, MODE="sync", DUMP=user.folder / "dump").kernel["variants"] == 1
    traces = (b"3141592653", b"-1153374643", (3141592653).to_bytes(4, "little"))
    files = [*user.folder.rglob("*"), *driver_caches.rglob("*")]
    for path in (each for each in files if each.is_file() and each.name != "app.py"):
        assert not any(trace in path.read_bytes() for trace in traces), path
