"""Warming, exporting and recording a program whose launches are delayed and fused."""

import shutil
import sys

from launchopt import offline

PROGRAM = """
import eager, pyopencl.array
queue = cl.CommandQueue(context())
a = cl.array.to_device(queue, numbers := np.arange(1 << 20, dtype=i32))
for _ in range(4):
    assert (((a + a) * a).get() == (numbers + numbers) * numbers).all()
"""
RECORDING = """
import launchopt
from launchopt import offline
from launchopt.runtime.fusion.scheduler import scheduler
entry = launchopt.enqueue_nd_range_kernel
doubled = a + a
assert scheduler.window
with offline.record("inside"):
    product = doubled * a
assert (product.get() == (numbers + numbers) * numbers).all()
assert launchopt.enqueue_nd_range_kernel is entry
"""


def fused(user, script):
    return sum(each["fused_launches"] for each in user.python(script, MODE="cached").kernels)


def test_a_chain_is_warmed_moved_and_recorded_as_separate_launches(user, probed, device):
    script = user.script(PROGRAM)
    user.command("warm", "--", sys.executable, script)
    before = fused(user, script)
    user.command("cache", "export", "all.zip")
    shutil.rmtree(user.cache)
    user.command("cache", "import", "all.zip")
    assert fused(user, script) == before >= 6
    assert "fuse it again" in user.command("cache", "import", "--rebuild", "all.zip").out

    user.command("record", "-o", "whole", "--", sys.executable, script)
    assert [each.document.launches for each in offline.load(user.folder / "whole")] == [4, 4]
    user.run(PROGRAM + RECORDING, MODE="cached")
    (launch,) = offline.load(user.folder / "inside")
    assert offline.replay(launch, device).verdict == "identical"
