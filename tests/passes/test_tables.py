"""Small tables are bound behind a check."""

import numpy as np
import pytest
from forcing import Launch, floats, same_bits

from launchopt.passes.errors import Declined
from launchopt.passes.facts import ONES, Plan

SOURCE = """kernel void k(global float *out, global const float *x, global %s int *table) {
    int i = get_global_id(0);
    if (i >= 100) return;
    float s = 0;
    for (int j = 0; j < table[0]; j++) s += x[i + table[1 + j]] * exp(0.1f * table[0]);
    out[i] = s; %s
}"""
PLAN = Plan(lanes=4, group=ONES, unroll=600, interior=True, tables=True)


def test_the_variant_is_right_for_the_table_that_it_saw_and_for_others():
    table = np.array([3, 7, 123, 2, 5], np.int32)
    launch = Launch(SOURCE % ("const", ""), (128,), (16,), [floats(128), floats(256), table])
    compiled = launch.specializer().compile(PLAN)
    assert compiled.grid.lengths == ((2, 16),)
    for index, value in ((4, 5), (2, 9), (0, 4)):
        table[index] = value
        assert same_bits(launch.variant(compiled), launch.stock())


def test_a_table_that_the_kernel_writes_is_not_bound():
    source = SOURCE % ("", "table[8 + i] = 1;")
    launch = Launch(source, (128,), (16,), [floats(128), floats(256), np.ones(128, np.int32)])
    with pytest.raises(Declined):
        launch.specializer().compile(PLAN)
