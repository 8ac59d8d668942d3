"""Flat ids that the kernel takes apart into rows and columns."""

from random import Random

import numpy as np
import pytest
from forcing import Launch, integers

from launchopt.passes.facts import ONES, Plan

INDICES = [
    "y * n + (x + 1) % n",
    "y * n + (x + n - 1) % n",
    "y * n + min((int)x + 2, n - 1)",
    "max((int)y - 1, 0) * n + x",
    "x > 0 && x < n - 1 ? i - 1 : y",
    "x * rows + y % rows",
    "y % 3 * n + x",
    "(i + 5) / n + (2 * i) % n",
    "(ushort)x + (uchar)x + (uchar)y",
    "i % (2 * n) + i / (2 * n)",
    "x",
    "y",
]


@pytest.mark.parametrize("seed", range(12))
def test_tiles_in_one_row(seed):
    random = Random(seed)
    width = random.choice([161, 249, 300, 512, 999, 1024, 1040])
    rows, offset = random.choice([3, 7, 70_000 // width]), random.choice([0, 0, 7, 16])
    local = random.choice([None, None, 16])
    size = width * rows if local is None else width * rows // local * local
    first, second, third = random.sample(INDICES, 3)
    kind = random.choice(["int", "uint", "long", "size_t"])
    source = f"""kernel void k(global int *out, global const int *a, int n, int rows) {{
        {kind} i = get_global_id(0), x = i % n, y = i / n;
        int sum = a[{first}];
        {"barrier(CLK_LOCAL_MEM_FENCE);" * (local is not None and random.random() < 0.5)}
        if ({random.choice(["1", "x", "x != n - 1 && y", "x < n / 2"])})
            for (int j = 0; j < {random.choice(["1", "3", "y % 3"])}; j++) sum += a[j + ({second})];
        out[i] = sum ^ a[{third}]; }}"""
    arrays = (integers(width * (rows + 4) + 512, each, -999, 999) for each in (0, 1))
    arguments = [*arrays, np.int32(width), np.int32(rows)]
    launch = Launch(source, (size,), local and (local,), arguments, (offset,))
    specializer = launch.specializer()
    copies = (1 if specializer.cooperative else random.choice([1, 2]), 1, 1)
    group = ONES if specializer.cooperative else (random.choice([1, 4]), 1, 1)
    plan = Plan(random.choice([4, 8, 16]), 0, copies, group, unroll=150, interior=True)
    launch.check(plan)
    bodies = specializer._bodies(specializer.work.function, plan, specializer.compile(plan).grid)
    assert width in [length for _, length in bodies.rows]
