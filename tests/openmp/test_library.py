"""`launchopt.openmp.load`, and what only shows from inside the process."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from forcing import driver

import launchopt
from launchopt.openmp import load

SOURCE = """
#include <math.h>
typedef float real;
struct pair { double a, b; };
double scale(long n, real by, const real *in, real *out) {
    double sum = 0;
#pragma omp parallel for reduction(+:sum)
    for (long i = 0; i < n; i++) sum += out[i] = by * in[i];
    return sum;
}
void smooth(int n, int steps, double a[][n], double b[][n]) {
    for (int step = 0; step < steps; step++) {
#pragma omp parallel for
        for (int x = 1; x < n - 1; x++)
            for (int y = 1; y < n - 1; y++) b[y][x] = a[y - 1][x] + a[y + 1][x] - a[y][x + 1];
#pragma omp parallel for
        for (int y = 1; y < n - 1; y++)
            for (int x = 1; x < n - 1; x++) a[y][x] = b[y][x] + a[y][x - 1] / 4;
    }
}
int raise(int);
void interrupted(int *a) {
    raise(2);
#pragma omp parallel for
    for (int i = 0; i < 9; i++) a[i] = 1;
}
double first(struct pair p) { return p.a; }
void dots(int n, const double a[][n], const double *x, double *out) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) {
        double sum = 0;
        for (int j = 0; j < n; j++) sum += a[i][j] * x[j];
        out[i] = sum;
    }
}
"""
PRELUDE = """
import json, signal, numpy as np, launchopt, launchopt.openmp
signal.signal(signal.SIGINT, signal.default_int_handler)
device, host = (launchopt.openmp.load("code.c", place=place) for place in ("device", "host"))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (path := tmp_path_factory.mktemp("library") / "code.c").write_text(SOURCE)
    return path.parent


@pytest.fixture(scope="module")
def library(folder):
    return load(folder / "code.c", place="host")


def python(folder, text, **settings):
    variables = os.environ | {f"LAUNCHOPT_{name}": value for name, value in settings.items()}
    command = [sys.executable, "-c", PRELUDE + text]
    return json.loads(subprocess.check_output(command, cwd=folder, env=variables))


def test_arrays_and_scalars(library):
    values, out = np.arange(100, dtype=np.float32), np.empty(100, np.float32)
    values.flags.writeable = False
    assert library.scale(100, 2, values, out) == 9900
    assert (out == 2 * values).all()
    row = next(row for row in launchopt.report()["kernels"] if row["name"] == "scale_7")
    assert (row["place"], row["line"]) == ("host", 7)


def test_wrong_arguments_never_reach_the_c(library):
    good = np.zeros(8, np.float32)
    frozen = np.frombuffer(bytes(32), np.float32)
    for arguments, error, message in [
        ((8, 1, good.astype(float), good), TypeError, "`in` must hold float32"),
        ((4, 1, good[::2], good), ValueError, "contiguous"),
        ((8, 1, good, frozen), ValueError, "`out` is read-only"),
        ((8, 1, [0.0] * 8, good), TypeError, "numpy array"),
        ((1 << 63, 1, good, good), OverflowError, "`n`"),
        ((8.5, 1, good, good), TypeError, "integer"),
        ((8, 1, good), TypeError, "takes 4 arguments"),
    ]:
        with pytest.raises(error, match=message):
            library.scale(*arguments)
    with pytest.raises(TypeError, match="`p`"):
        library.first(1)
    assert not hasattr(library, "second")


def test_data_stays_on_a_gpu_and_inner_loops_join_only_if_independent(folder):
    text = """
a = np.random.default_rng(0).random((300, 300))
results = [(a.copy(), np.zeros_like(a)) for _ in range(2)]
device.smooth(300, 20, *results[0]), host.smooth(300, 20, *results[1])
program = device._program
print(json.dumps({
    "equal": np.array_equal(*results),
    "items": [(each.launches, each.features.items) for each in program.launchers.values()],
    "coalesced": program.launchers[1].features.coalesced,
    **program.device.totals(),
}))
"""
    found = python(folder, text, DISCRETE="1", MODE="cached")
    assert found["equal"]
    assert found["items"] == [[20, 298 * 298], [20, 298]]
    assert found["coalesced"] == 1
    assert max(found["bytes_sent"], found["bytes_fetched"]) < 3 * 300 * 300 * 8


def test_kernels_are_specialized_and_a_cpu_copies_nothing(folder):
    text = """
a = np.arange(1 << 20, dtype=np.float32) % 8
assert device.scale(a.size, 2, a, a) == 7 << 20 and a[7] == 14
row = next(row for row in launchopt.report()["kernels"] if row.get("device_launches"))
try:
    device.interrupted(ones := np.zeros(9, np.int32))
except KeyboardInterrupt:
    row["finished first"] = bool(ones.all())
searched = [name for _, name, _, found in launchopt.storage.histories() if found.entries]
print(json.dumps({**row, **device._program.device.totals(), "searched": searched}))
"""
    found = python(folder, text, MODE="sync", BUDGET="0.2")
    assert found["finished first"]
    assert "scale_7" in found["searched"]
    assert driver().gpu or found["bytes_sent"] == found["bytes_fetched"] == 0


def test_a_running_sum_rounds_each_product_in_both_places(folder):
    text = """
a, x, outs = np.random.default_rng(0).random((64, 64)), np.arange(64) / 7, np.zeros((2, 64))
device.dots(64, a, x, outs[0]), host.dots(64, a, x, outs[1])
rows = [row for row in launchopt.report()["kernels"] if row["name"].startswith("dots")]
same = (outs == np.cumsum(a * x, axis=1)[:, -1]).all()
print(json.dumps([bool(same), sum(row["device_launches"] for row in rows)]))
"""
    assert python(folder, text, MODE="cached") == [True, 1]
