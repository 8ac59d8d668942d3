import json

import numpy as np
import pyopencl as cl
import pytest
from programs import kit

from launchopt import offline


def edited(launch, folder, old, new):
    path = folder / "édité.cl"
    text = launch.source.read_bytes().replace(old.encode(), new.encode())
    path.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    return offline.Edit(path)


def test_the_command(user, recording):
    rows = json.loads(user.command("replay", recording, "--json").out)["launches"]
    assert [(r["kernel"], r["verdict"]) for r in rows] == [
        (name, "identical") for name in ("blend", "flip", "stir")
    ]
    assert all(row["seconds"] > 0 for row in rows)
    (blend,) = offline.load(recording, "blend")
    edit = edited(blend, user.folder, "* share;", "* share + (i == 5);")
    outcome = user.command("replay", recording, "-kblend", "--source", edit.source, status=1)
    assert "out: 1 of 64 differ" in outcome.out and outcome.err == ""
    assert "out[5]: recorded 66.75, now 67.75" in outcome.out


def test_a_tolerance_is_for_floats_alone(recording, device, tmp_path):
    blend, _, stir = offline.load(recording)
    edit = edited(blend, tmp_path, "* share;", "* share * 1.000001f;")
    limits = [{}, {"rtol": 1e-8}, {"rtol": 1e-5}, {"atol": 0.01}]
    results = [offline.replay(blend, device, edit=edit, **each) for each in limits]
    assert [each.verdict for each in results] == ["different", "different", "close", "close"]
    assert np.allclose(results[0].outputs()["out"], blend.outputs()["out"], rtol=1e-5)
    assert offline.replay(stir, device, defines={"SKEW": 1}, rtol=1e9).verdict == "different"


def test_other_macros_and_sizes(recording, device):
    (stir,) = offline.load(recording, "stir")
    edit = offline.Edit(local_size=["size0 // WIDE // 8"])
    result = offline.replay(stir, device, edit=edit, defines={"WIDE": 4})
    assert result.verdict == "identical" and result.recorded_seconds > 0
    half = offline.replay(stir, device, edit=offline.Edit(global_size=["size0 / 2"]))
    assert [(each.argument, each.count) for each in half.differences] == [("out", 1024)]


@pytest.mark.parametrize(
    ("new", "verdict", "problem"),
    [
        ("out[i] = nonsense;", "failed", "nonsense"),
        ("out[i] = x; if (!i) out[2048] = 1;", "different", "outside"),
        ("out[i] = x; out[(ulong)key << 42] = 1;", "failed", "it crashed"),
    ],
)
def test_a_broken_edit(recording, device, tmp_path, new, verdict, problem):
    (stir,) = offline.load(recording, "stir")
    if problem == "it crashed" and not device.device.type & cl.device_type.CPU:
        pytest.skip("a GPU reports a fault in its own way")
    result = offline.replay(stir, device, edit=edited(stir, tmp_path, "out[i] = x;", new))
    assert result.verdict == verdict and problem in result.problem


def test_a_launch_that_disagrees_with_itself(device, tmp_path):
    if device.id.units < 2:
        pytest.skip("one core takes the tickets in order")
    # Long enough for a second thread to join in on a busy machine.
    text = f"""{kit.CHURN}
    kernel void ticket(global uint *order, global uint *next) {{
        order[atomic_inc(next)] = churn(get_global_id(0), 7, 1500);
    }}"""
    order, counter = kit.upload(kit.words(0, 1 << 17)), kit.upload(np.zeros(1, np.uint32))
    with offline.record(tmp_path):
        kit.build(text).ticket(cl.CommandQueue(kit.context()), (1 << 17,), (64,), order, counter)
    (launch,) = offline.load(tmp_path)
    assert offline.replay(launch, device).verdict == "unsteady"
    with pytest.raises(offline.Error, match="no trial can be verified"):
        offline.tune(launch, device, trials=2)


def test_mistakes_in_the_options(recording, device):
    (stir,) = offline.load(recording, "stir")
    for keywords, message in [
        (dict(defines={"WIED": 2}), "nor a size uses it"),
        (dict(defines={"HALF": 2}), "defines it too"),
        (dict(defines={"WIDE": '1" -o "x'}), "build option"),
        (dict(edit=offline.Edit("missing.cl")), "missing.cl"),
        (dict(edit=offline.Edit(local_size=[100])), "no NDRange"),
        (dict(edit=offline.Edit(local_size=["TILE"])), "TILE is not defined"),
        (dict(edit=offline.Edit(local_size=["open('x')"])), "cannot work out"),
        (dict(edit=offline.Edit(local_memory={"out": 4})), "no local argument"),
    ]:
        with pytest.raises(offline.Error, match=message):
            offline.replay(stir, device, **keywords)
    with pytest.raises(offline.Error, match="this machine has"):
        offline.Device("abacus")
    with pytest.raises(offline.Error, match="it holds blend 1, flip 1, stir 1"):
        offline.load(recording, launches=[2])
