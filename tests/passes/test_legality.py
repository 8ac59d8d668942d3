"""Which kernels may be regrouped, and which are left alone."""

import numpy as np
import pytest
from forcing import Launch, floats, integers

from launchopt.passes.errors import Declined
from launchopt.passes.facts import ONES, Plan

SYNC = "barrier(CLK_LOCAL_MEM_FENCE);"
FENCE = "mem_fence(CLK_GLOBAL_MEM_FENCE);"
RACY = {
    "in-place stencil": "x[i + 1] = x[i] + x[i + 2];",
    "plain histogram": "w[64 + (w[i] & 7)]++;",
    "warp-synchronous reduction": f"""
        volatile local float *v = t; t[l] = x[i]; {SYNC}
        if (l < 4) {{ v[l] += v[l + 4]; v[l] += v[l + 2]; v[l] += v[l + 1]; }}
        if (!l) x[i] = v[0];""",
    "used atomic result": "x[atomic_inc(w)] = i;",
    "missing barrier": "t[l] = x[i]; x[i] = t[15 - l];",
    "offsets that the kernel changes": f"""
        if (l == 3) w[0] = 0; {SYNC} x[(w[0] & 3) + i] += 1; if (!l) w[0] = 1;""",
    "an offset for each work-item": f"t[l] = 1; {SYNC} x[(w[i] & 3) + l] += t[15 - l];",
    "fenced message": f"if (i) x[i] = x[i - 1]; {FENCE} w[i] = 1;",
    "fenced spin loop": f"while (!w[0]) {FENCE} x[i] = 1; if (i == 5) w[0] = 1;",
    "fence for a barrier": "t[l] = x[i]; mem_fence(CLK_LOCAL_MEM_FENCE); x[i] = t[15 - l];",
    "spin loop": "while (!*(volatile global int *)w); x[i] = 1;",
}
INDEPENDENT = {
    "own element": "x[i] = x[i] * 2 + w[i];",
    "needless fence": f"x[i] += 1; {FENCE} w[i] = x[i] > 0;",
    "own row": "for (int j = 1; j < 4; j++) x[4 * i + j] += x[4 * i + j - 1];",
    "atomic histogram": "atomic_inc(w + (as_int(x[i]) & 7));",
    "tree reduction": f"""
        t[l] = x[i]; {SYNC}
        for (int s = get_local_size(0) / 2; s; s /= 2) {{ if (l < s) t[l] += t[l + s]; {SYNC} }}
        if (!l) x[i] = t[0];""",
    "bitonic steps": f"""
        t[l] = x[i]; {SYNC}
        for (int k = 2; k <= 16; k *= 2) for (int j = k / 2; j; j /= 2) {{
            int m = l ^ j;
            if (m > l && (t[l] > t[m]) == !(l & k)) {{ float s = t[l]; t[l] = t[m]; t[m] = s; }}
            {SYNC}
        }}
        x[i] = t[l];""",
    "an offset for each group": f"""
        t[l] = w[i]; {SYNC}
        x[(w[get_group_id(0)] & 15) + 64 * get_group_id(0) + l] += t[15 - l];""",
    "red-black": "x[2 * i + 1] = x[2 * i] + x[2 * i + 2];",
    "guarded red-black": "if (i & 1) x[i] = x[i - 1] + x[i + 1];",
}


def launch(body):
    source = f"""kernel void k(global float *x, global int *w) {{
        local float t[16]; int i = get_global_id(0), l = get_local_id(0); {body} }}"""
    return Launch(source, (64,), (16,), [floats(256), integers(128)])


@pytest.mark.parametrize("name", RACY)
def test_work_items_that_communicate_are_only_bound(name):
    specializer = launch(RACY[name]).specializer()
    assert ("mem_fence" in specializer.compile(Plan()).emitted.source) == ("fence" in name)
    with pytest.raises(Declined, match=r"order of its work-items|pass data"):
        specializer.compile(Plan(lanes=8, group=ONES))


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_work_items_are_merged(name):
    launch(INDEPENDENT[name]).check(Plan(lanes=8, group=ONES))


def test_a_needless_fence_needs_no_local_size():
    source = f"kernel void k(global float *x) {{ {FENCE} x[get_global_id(0)] += 1; }}"
    Launch(source, (64,), None, [floats(64)]).check(Plan(lanes=8, group=ONES))


def test_a_buffer_passed_twice_makes_a_stencil_in_place():
    source = """kernel void k(global float *y, global float *x) {
        int i = get_global_id(0); y[i] = x[i + 1]; }"""
    x = floats(65)
    assert Launch(source, (64,), None, [x, x]).specializer().obstacle
    assert not Launch(source, (64,), None, [np.copy(x), x]).specializer().obstacle


@pytest.mark.parametrize("body", ["x[i + 193] = 1;", "x[i] = w[i - 1];", "x[i] = w[3 * i];"])
def test_a_certain_overrun_is_declined(body):
    with pytest.raises(Declined, match="outside"):
        launch(body).specializer().require_in_bounds({0: 1024, 1: 512})


@pytest.mark.parametrize("body", ["x[i + 192] = 1;", "if (i) x[i] = w[i - 1];", "x[w[i]] = 1;"])
def test_a_possible_overrun_is_not(body):
    launch(body).specializer().require_in_bounds({0: 1024, 1: 512})
