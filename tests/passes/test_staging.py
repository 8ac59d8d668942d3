"""The GPU's passes, on whichever driver the tests have."""

import os
import random
from dataclasses import replace

import numpy as np
import pytest
from forcing import Launch, driver, floats, integers, same_bits

from launchopt.passes.errors import Declined
from launchopt.passes.facts import ONES, Plan

PRODUCT = """kernel void k(global float *c, global const float *a, global const float *b, int n) {
    int j = get_global_id(0), i = get_global_id(1);
    if (i >= n || j >= n) return;
    c[i * n + j] *= 0.5f;
    for (int k = 0; k < n; k++) c[i * n + j] += a[i * n + k] * b[%s];
}"""
ROWS = """kernel void k(global double *y, global const %s *a, global const double *x, int n) {
    int i = get_global_id(0);
    y[i] += 1;
    double sum = 0;
    for (int j = n - 1; j >= 0; j--) sum += a[i * n + j] * x[n - 1 - j] + a[j * n + i];
    y[i] *= sum;
}"""


@pytest.fixture(autouse=True)
def careful_barriers(monkeypatch):
    """PoCL's default method miscompiles a barrier in a branch that other code follows."""
    monkeypatch.setenv("POCL_WORK_GROUP_METHOD", "cbs")


def staged(**fields):
    return Plan(**{"unroll": 600, "steps": 4, "interior": True, **fields})


@pytest.mark.parametrize(
    ("n", "index", "plan"),
    [
        (64, "k * n + j", staged(lanes=4, copies=(2, 4, 1), group=(4, 4, 1), stage=8)),
        (83, "k * n + j", staged(lanes=4, copies=(1, 2, 1), group=(4, 8, 1), stage=16)),
        (64, "j * n + k", staged(lanes=4, copies=(2, 4, 1), group=(2, 4, 1), stage=16, helpers=2)),
        (72, "j * n + k", staged(lanes=2, lane_dim=1, group=(8, 4, 1), stage=32)),
    ],
)
def test_a_product_reads_tiles(n, index, plan):
    arguments = [*(floats(n * n, seed) for seed in range(3)), np.int32(n)]
    launch = Launch(PRODUCT % index, (-(-n // 16) * 16,) * 2, (16, 16), arguments)
    assert "barrier" in launch.check(plan, as_gpu=True)


@pytest.mark.parametrize(("type_", "n"), [("float", 64), ("short", 176), ("uchar", 144)])
def test_helpers_load_rows_and_columns_and_change_nothing_themselves(type_, n):
    matrix = floats(n * n) if type_ == "float" else integers(n * n)
    arguments = [floats(n, 1, np.float64), matrix, floats(n, 2, np.float64), np.int32(n)]
    plan = staged(group=(32, 1, 1), stage=32, helpers=4)
    assert "barrier" in Launch(ROWS % type_, (n,), (16,), arguments).check(plan, as_gpu=True)


@pytest.mark.parametrize(("size", "otherwise"), [(77, "return"), (96, "{ y[i] -= 1; return; }")])
def test_a_box_that_crosses_the_end_is_moved_back_and_writes_nothing_twice(size, otherwise):
    source = f"""kernel void k(global float *y, global const float *a, global int *count, int n) {{
        int i = get_global_id(0);
        if (i >= n) {otherwise};
        atomic_inc(count);
        for (int j = 0; j < 32; j++) y[i] += a[j * 80 + i]; }}"""
    launch = Launch(source, (size,), None, [floats(96), floats(2560), integers(1), np.int32(77)])
    stages = {}
    specializer = replace(launch.specializer(as_gpu=True), dump=stages.__setitem__)
    compiled = specializer.compile(staged(lanes=4, group=(8, 1, 1), stage=8))
    assert "%first0" in stages["staged.ll"]
    assert same_bits(launch.variant(compiled), launch.stock())


@pytest.mark.parametrize("seed", range(int(os.environ.get("STAGING_SEEDS", 6))))
def test_random_loops_under_random_tiles(seed):
    pick = random.Random(seed).choice
    width, height, trips = pick([64, 75, 96]), pick([48, 64, 70]), pick([32, 37, 64])

    def index():
        item, far = pick(["x", "y", "y", "x", "0"]), pick([trips, 96, 101])
        turn = pick(["k", "k", "k", "2 * k", "n - k"])
        first = pick([0, 0, 4, 3])
        return pick([f"{item} * {far} + {turn} + {first}", f"({turn}) * {far} + {item} + {first}"])

    type_ = pick(["float", "float", "short", "double", "int2"])
    source = f"""kernel void k(global uint *o, global const uint *a, global const {type_} *b,
            int n) {{
        int x = get_global_id(0), y = get_global_id(1), at = y * {width} + x, last = 0;
        if (x >= {width}) return;
        {pick(["", "if (x < 1 || y < 2) return;"])} {pick(["", "o[at] += 1;"])}
        uint s = 0;
        for (int k = 0; k < n; k++) {{
            s = s * 31 + a[{index()}] * (int)(99 * b[{index()}]{".y" * (type_ == "int2")});
            {pick(["", f"if (a[{index()}] > s) last = k;", "s -= a[x + y + k];", "o[at] *= s;"])}
        }}
        o[at] += s + last; }}"""
    other = {"short": integers, "int2": integers, "float": floats}.get(type_)
    b = other(40_000) // 128 if other else floats(40_000, dtype=np.float64)
    arguments = [integers(width * height), integers(40_000, 1), b, np.int32(trips)]
    launch = Launch(source, (width + -width % 16, height), (16, 1), arguments)
    plan = staged(
        lanes=pick([1, 2, 4]),
        lane_dim=pick([0, 1]),
        copies=(pick([1, 2]), pick([1, 2]), 1),
        group=(pick([1, 2]), pick([1, 2]), 1),
        stage=pick([4, 8, 16]),
        helpers=pick([1, 2, 8]),
        unroll=pick([0, 150]),
        steps=1,
    )
    try:
        assert "barrier" in launch.check(plan, as_gpu=True)
    except Declined as reason:
        assert "would not fit" in str(reason)
        assert "barrier" in launch.check(replace(plan, helpers=32), as_gpu=True)


@pytest.mark.parametrize(
    "body",
    [
        "for (int j = 0; j < 64; j++) { s += a[j]; if (s > 9) break; }",
        "for (int j = 0; j < 64; j++) if (y[i] > j) s += a[i + j];",
        "if (y[i] > 0) for (int j = 0; j < 64; j++) s += a[j];",
    ],
    ids=["early exit", "conditional load", "conditional loop"],
)
def test_nothing_is_staged_that_the_original_might_not_read(body):
    source = f"""kernel void k(global float *y, global const float *a) {{
        int i = get_global_id(0); float s = 0; {body} y[i] = s; }}"""
    specializer = Launch(source, (64,), (16,), [floats(64), floats(128)]).specializer(as_gpu=True)
    with pytest.raises(Declined, match="no loop whose data"):
        specializer.compile(staged(group=(16, 1, 1), stage=16))


@pytest.mark.parametrize("as_gpu", [False, True])
def test_atomics_are_gathered_per_group(as_gpu):
    source = """kernel void k(global int *sums, global uint *lows, global const int *x) {
        int i = get_global_id(0), v = x[i];
        if (v & 1) atomic_inc(&sums[v >> 1 & 63]); else atomic_sub(&sums[(uint)v % 9000], v);
        atomic_min(&lows[i % 5], v); }"""
    launch = Launch(source, (3001,), None, [integers(9000), integers(5, 1), integers(3001, 2)])
    as_gpu |= driver().gpu
    plan = Plan(lanes=4, copies=(2, 1, 1), group=(32, 1, 1), counters=True)
    assert ("__local volatile" in launch.check(plan, as_gpu=as_gpu)) == as_gpu


def test_a_buffer_that_is_also_read_keeps_its_atomics():
    source = """kernel void k(global int *a, global int *b) {
        atomic_add(&a[0], a[1]); atomic_add(&b[0], 2); atomic_max(&b[1], 7); }"""
    specializer = Launch(source, (64,), None, [integers(2), integers(2)]).specializer()
    with pytest.raises(Declined):
        specializer.compile(Plan(group=ONES, counters=True))
