"""Work-items merged into a GPU's threads. The CPU drivers run these too."""

import re

import numpy as np
import pyopencl as cl
import pytest
from forcing import Launch, floats, integers

from launchopt.passes.facts import Plan


@pytest.mark.parametrize("size", [1024, 1000, 77])
@pytest.mark.parametrize("bound", [True, False])
def test_neighbouring_threads_take_neighbouring_work_items(size, bound):
    source = """kernel void k(global int *y, global const int *x) {
        int i = get_global_id(0); y[i] += x[i] * i; }"""
    launch = Launch(source, (size,), None, [integers(1100), integers(1100, 1)])
    plans = Plan(4, 0, (2, 1, 1), (4, 1, 1), interior=True), Plan(1, 0, (4, 1, 1), (8, 1, 1))
    text = launch.check(*plans, as_gpu=True, bind_sizes=bound)
    assert re.search(r"\+ \(?\S*\b96", text)  # the fourth copy lies three groups of eight further


def test_a_group_with_barriers_is_spread_over_fewer_threads():
    source = """kernel void k(global int *x, local int *t) {
        int l = get_local_id(0);
        t[l] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        x[get_global_id(0)] = t[31 - l] + l; }"""
    launch = Launch(source, (96,), (32,), [integers(96), cl.LocalMemory(128)])
    launch.check(Plan(1, 0, (4, 1, 1)), Plan(2, 0, (2, 1, 1)), as_gpu=True)


@pytest.mark.parametrize("type_", ["uchar", "short"])
def test_narrow_elements_move_as_words(type_):
    source = f"""kernel void k(global {type_} *y, global const {type_} *x) {{
        int i = get_global_id(0); y[i] = x[i] - x[i + 1] + x[3 * i + 514]; }}"""
    launch = Launch(source, (256,), None, [integers(128), integers(700, 1)])
    text = launch.check(Plan(4, group=(8, 1, 1)), Plan(16, group=(4, 1, 1)), as_gpu=True)
    assert "lo_uint4_16" in text and f"lo_{type_}16" not in text


def test_records_move_in_whole_vectors():
    source = """typedef struct { float x, v, m; } Body;
    kernel void k(global Body *b) { int i = get_global_id(0);
        Body own = b[i]; own.x += own.v; own.v *= own.m; own.m = -own.m; b[i] = own; }"""
    text = Launch(source, (64,), None, [floats(192)]).check(Plan(4, group=(8, 1, 1)), as_gpu=True)
    assert text.count("lo_float4_16*") == 6 and "lo_float_" not in text


def test_a_square_tile_is_transposed_in_registers():
    source = """kernel void k(global float *y, global const float *x, int n) {
        int i = get_global_id(0), j = get_global_id(1); y[i * n + j] = x[j * n + i]; }"""
    launch = Launch(source, (32, 32), None, [floats(1024), floats(1024, 1), np.int32(32)])
    text = launch.check(Plan(4, 0, (1, 4, 1), (2, 4, 1)), as_gpu=True)
    assert text.count("_16*") == 8
