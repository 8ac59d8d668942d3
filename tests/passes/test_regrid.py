"""A grid-stride loop becomes an NDRange, if nothing depends on who does which iteration."""

from dataclasses import replace

import numpy as np
import pytest
from forcing import Launch, floats, same_bits

from launchopt.passes.facts import ONES, Plan

PLAN = Plan(lanes=8, copies=(2, 1, 1), group=ONES, interior=True)


def launch(body="y[i] += x[i];", n=1009):
    source = f"""kernel void k(global float *y, global const float *x, int n) {{
        float sum = 0;
        for (int i = get_global_id(0); i < n; i += get_global_size(0)) {{ {body} }}
    }}"""
    return Launch(source, (64,), (16,), [floats(1100), floats(1100, 1), np.int32(n)])


@pytest.mark.parametrize("bound", [True, False])
def test_each_iteration_gets_a_work_item(bound):
    specializer = launch().specializer(bind_scalars=bound)
    if not bound:
        specializer.facts = replace(specializer.facts, global_size=(None,))
    assert specializer.work.span == 1009
    assert same_bits(launch().variant(specializer.compile(PLAN)), launch().stock())


@pytest.mark.parametrize("n", [5, 0, -3])
def test_fewer_iterations_than_work_items(n):
    launch(n=n).check(PLAN)


def test_a_variant_for_any_count_serves_them_all():
    compiled = launch(n=200).specializer(bind_scalars=False).compile(PLAN)
    assert compiled.grid.span
    for n in (1009, 5, 0, -3, -(1 << 31)):
        assert same_bits(launch(n=n).variant(compiled), launch(n=n).stock()), n


@pytest.mark.parametrize(
    "body",
    [
        "y[i + 64] = y[i] + x[i];",
        "y[i] = sum += x[i];",
        "y[i & 63] = x[i];",
        "y[i] = get_global_id(0);",
        "y[i] = get_local_id(0);",
    ],
)
def test_iterations_that_belong_to_their_work_item_stay_with_it(body):
    specializer = launch(body).specializer()
    assert specializer.work.extent is None
    if not specializer.obstacle:
        launch(body).check(PLAN)
