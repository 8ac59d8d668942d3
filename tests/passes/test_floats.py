"""Constants that binding or unrolling reveal change no rounding."""

import numpy as np
import pytest
from forcing import Launch, floats

from launchopt.passes.facts import ONES, Plan


@pytest.mark.parametrize(
    "body",
    [
        "for (int j = 0; j < n; j++) s += j; c[i] = n * 0.1f + c[i]; c[i + 256] = s;",
        "for (int j = 0; j < n; j++) c[i + 256 * j] *= exp(j * 0.37f);",
        "for (int j = 0; j < n; j++) s = c[i + 256 * j] * 0.3f + s; c[i] = s;",
        "for (int j = 0; j < n; j++) c[i + 256 * j] /= n + j;",
    ],
    ids=["product", "exp", "sum", "quotient"],
)
def test_roundings_stay(body):
    source = f"""kernel void k(global float *c, int n) {{
        int i = get_global_id(0); float s = 0; {body} }}"""
    launch = Launch(source, (256,), (64,), [floats(256 * 7), np.int32(7)])
    assert launch.specializer().facts.scalars == ((1, 7),)
    launch.check(Plan(unroll=600), Plan(lanes=16, group=ONES, unroll=600))
