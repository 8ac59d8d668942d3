import sys

import numpy as np
import pyopencl as cl
import pytest
from programs import kit
from programs.user import PROGRAMS

from launchopt import offline


def test_a_command_is_recorded_whole_and_replays(user, device):
    command = sys.executable, PROGRAMS / "workshop.py"
    assert "stir" in user.command("record", "-o", "run", "--", *command).err
    blend, flip, stir = launches = offline.load(user.folder / "run")
    assert [offline.replay(each, device).verdict for each in launches] == ["identical"] * 3
    assert (stir.number, stir.document.launches) == (1, 3)
    inputs = stir.inputs()
    assert list(inputs) == ["out", "in", "key", "rounds"] and inputs["in"].dtype == np.uint32
    assert (stir.outputs()["out"] == kit.churn(inputs["in"], inputs["key"], inputs["rounds"])).all()
    inputs = blend.inputs()
    assert inputs["part"].shape == (128, 2) and np.shares_memory(inputs["part"], inputs["whole"])
    assert inputs["share"] == 0.25 and inputs["unused"] is None and inputs["spare"].size == 64
    assert (flip.outputs()["out"] == flip.inputs()["in"][:, ::-1]).all()
    # Each input is stored once, though it is there before and after its launch.
    assert len(list((user.folder / "run" / "data").iterdir())) == 9
    assert "not empty" in user.command("record", "-o", "run", "--", *command, status=2).err


def test_choosing_by_name_and_number_and_passing_the_status_on(user):
    script = user.script(
        """
        import launchopt
        job, other = Job(), cl.Kernel(build(source().replace("advance", "other")), "other")
        other(job.queue, (N,), None, *Job().arguments())
        for key in range(5):
            job.check(key=key)
        launchopt.enqueue_nd_range_kernel(job.queue, job.kernel, (64,), None).wait()
        sys.exit(3)
        """
    )
    choice = "-k", "adv*", "-n", "2-3", "-n", "6"
    user.command("record", "-o", "run", *choice, "--", sys.executable, script, status=3)
    found = [(e.kernel, e.number, e.inputs()["key"]) for e in offline.load(user.folder / "run")]
    assert found == [("advance", 2, 1), ("advance", 3, 2), ("advance", 6, 4)]


def test_nothing_to_record(user):
    assert (
        "no launch" in user.command("record", "-oa", "--", sys.executable, "-c", "", status=1).err
    )
    assert "cannot run" in user.command("record", "-oa", "--", "no-such-program", status=127).err


def test_the_hottest_and_a_value_that_keeps_changing(tmp_path):
    job, stock = kit.Job(), cl.enqueue_nd_range_kernel
    cold = cl.Kernel(kit.build(kit.source().replace("advance", "cold")), "cold")
    with offline.record(tmp_path, hottest=1):
        for step in range(20):
            job.check(rounds=200 + step)
        cold(job.queue, (64,), None, *job.arguments())
    (launch,) = offline.load(tmp_path)
    assert (launch.kernel, launch.document.launches) == ("advance", 20)
    assert launch.outline.varying == ("a3",) and cl.enqueue_nd_range_kernel is stock
    assert len(list((tmp_path / "data").iterdir())) == 3


def test_a_launch_behind_a_user_event_is_left_for_the_next(tmp_path, caplog):
    job, gate = kit.Job(), cl.UserEvent(kit.context())
    with offline.record(tmp_path):
        job.launch(wait_for=[gate])
        gate.set_status(kit.COMPLETE)
        job.check()
    assert [each.number for each in offline.load(tmp_path)] == [2]
    assert "user event" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak as Linux counts it")
def test_recording_holds_one_buffer_at_a_time(user):
    code = """
    import resource, sys
    text = "kernel void k(global int *a, global int *b, global int *c, global int *d) { *a = *b; }"
    kernel, queue = cl.Kernel(build(text), "k"), cl.CommandQueue(context())
    buffers = [cl.Buffer(context(), 0, 1 << 25) for _ in range(4)]
    for buffer in buffers:
        cl.enqueue_fill_buffer(queue, buffer, i32(1), 0, buffer.size).wait()
    for _ in range(2):
        kernel(queue, (1,), None, *buffers).wait()
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10)
    assert "llvmlite" not in sys.modules
    """
    out = user.command("record", "-orun", "-n2", "--", sys.executable, user.script(code)).out
    before, after = map(int, out.split())
    assert after - before < 1.5 * (1 << 25)
    (stored,) = (user.folder / "run" / "data").iterdir()
    assert stored.stat().st_size < 1 << 16
