"""Fitting, storing and using the model. A CPU driver stands in for the GPU."""

import json
import os
import subprocess
import sys

import numpy as np
import pyopencl as cl
import pytest

import launchopt
from launchopt.codec import decode, encode
from launchopt.placement import choice, training
from launchopt.placement.features import Features
from launchopt.placement.model import Model, Tree

KERNEL = """__kernel void k(__global const float* a, __global float* b, int n) {
    int i = get_global_id(0);
    float s = 0;
    for (int j = 0; j < n; j++) s += a[i * n + j];
    b[i] = s;
}"""


def samples():
    """A law of the test's own: the GPU is ten times faster, after a fixed delay."""
    for kernel in range(8):
        for power in range(8, 26):
            work = 2.0**power * (1 + kernel / 8)
            features = Features(work, work, 1, 0, work, 0)
            yield training.Sample(f"k{kernel}", features, work, work / 10 + 1e5)


def test_calibrate_fits_saved_measurements_and_judges_on_held_out_kernels(tmp_path):
    saved, model = tmp_path / "saved.json", tmp_path / "model.json"
    saved.write_text(json.dumps(encode(training.Measurements("here", tuple(samples())))))
    command = [sys.executable, "-c", "import sys, launchopt.cli.main as m; sys.exit(m.main())"]
    command += ["calibrate", "--from", saved, "--model", model]
    said = subprocess.check_output(command, text=True)
    right = {line[:12].strip(): float(line.split()[-2][:-1]) for line in said.splitlines()[2:]}
    assert right["model"] > 95 and right["always host"] + right["always GPU"] == pytest.approx(100)
    fitted = decode(Model, json.loads(model.read_text()))
    assert all(fitted.prefers_gpu(s.features) == (s.gpu < s.host) for s in list(samples())[::17])

    saved.write_text("[]")
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "does not hold measurements" in done.stderr


@pytest.mark.parametrize("advised", [False, True], ids=["by a trial", "by the model"])
def test_auto_keeps_a_quick_region_on_the_host(tmp_path, advised):
    (tmp_path / "code.c").write_text("""void bump(int steps, int *a) { while (steps--) {
        #pragma omp parallel for
        for (int i = 0; i < 64; i++) a[i]++; } }""")
    text = f"""
import json, pathlib, numpy as np, launchopt.openmp, launchopt.placement.model as model
model.SHIPPED = model.SHIPPED if {advised} else pathlib.Path("none")
a, bump = np.zeros(64, np.int32), launchopt.openmp.load("code.c").bump
bump(200_000, a)
print(json.dumps([int(a.min()), int(a.max()), launchopt.report()["kernels"][0]]))
"""
    settings = dict(LAUNCHOPT_DISCRETE="1", LAUNCHOPT_MODE="sync", LAUNCHOPT_BUDGET="0")
    settings |= dict(OMP_NUM_THREADS="1", LAUNCHOPT_CACHE_DIR=str(tmp_path / "cache"))
    command, variables = [sys.executable, "-c", text], os.environ | settings
    runs = [json.loads(subprocess.check_output(command, cwd=tmp_path, env=variables)) for _ in "12"]
    assert all(low == high == row["launches"] == 200_000 for low, high, row in runs)
    tried = sum(row["device_launches"] for *_, row in runs)
    if advised:
        assert not tried and any("expected" in row["host_reason"] for *_, row in runs)
    else:
        assert 0 < tried < 50_000 and "ms on the device" in runs[1][2]["host_reason"]


def test_best_device(monkeypatch):
    context = cl.create_some_context(interactive=False)
    kernel, device = cl.Kernel(cl.Program(context, KERNEL).build(), "k"), context.devices[0]
    a, b = np.ones(64 * 40, np.float32), np.zeros(64, np.float32)
    launch = kernel, (64,), None, a, b, np.int32(40)
    assert launchopt.best_device(*launch) in choice.candidates(kernel)
    with pytest.raises(TypeError, match="not int"):
        launchopt.best_device(*launch[:-1], 40)

    seen = []

    class Eager(Model):
        def advantage(self, features):
            seen.append(features)
            return super().advantage(features)

    pair = [device, context.get_info(cl.context_info.DEVICES)[0]]  # equal, yet told apart
    monkeypatch.setattr(choice, "candidates", lambda kernel: pair)
    monkeypatch.setattr(
        choice, "current_model", lambda: Eager("", (Tree((0,), (0,), (-1,), (-1,), (1,)),))
    )
    launch = kernel, (32,), None, a, b, np.int32(40)
    assert launchopt.best_device(*launch) is pair[1]
    (found,) = seen
    assert (found.items, found.accesses, found.moved) == (32, 32 * 41, a.nbytes + b.nbytes)
    assert found.coalesced == pytest.approx(1 / 41)

    measured = launchopt.best_device(*launch, measure=True)
    assert launchopt.best_device(*launch) is measured and len(seen) == 1  # times overrule it
    assert not b.any()
