"""Constants that binding or unrolling reveal change no rounding."""

from dataclasses import replace

import numpy as np
import pytest
from forcing import Launch, floats

from launchopt.passes.facts import ONES, Plan
from launchopt.passes.floats import contract, expose_quotients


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


@pytest.mark.parametrize("operator", "+-*")
def test_a_long_scalar_loop_keeps_its_order(operator):
    source = f"""kernel void k(global float *out, global const float *x, int n) {{
        int i = get_global_id(0); float s = 1;
        for (int j = 0; j < n; j++) s = s {operator} x[i * n + j];
        out[i] = s; }}"""
    data = 1 + floats(64_000) / 100
    launch = Launch(source, (64,), (64,), [floats(64), data, np.int32(1000)])
    launch.check(Plan(group=ONES))


def test_a_fused_division_is_spelled_out_at_every_scale():
    source = """kernel void k(global float *out, global const float *a, global const float *b) {
        int i = get_global_id(0); out[i] += a[i] / b[i]; }"""
    b = np.ldexp(1 + np.abs(floats(256)) % 1, np.arange(256) - 128).astype(np.float32)
    a, c = b * np.float32(0.7), floats(256, seed=1)
    launch = Launch(source, (256,), None, [c, a, b])
    specializer = launch.specializer()
    kernel = specializer.kernel.clone()
    expose_quotients(kernel, fused=True)
    contract(kernel, "anywhere")
    compiled = replace(specializer, kernel=kernel).compile(Plan())
    assert "fma(" in compiled.emitted.source
    np.testing.assert_allclose(launch.variant(compiled)[0], c + a / b, atol=1e-6)


@pytest.mark.parametrize(
    "between", ["barrier(CLK_GLOBAL_MEM_FENCE);", "for (int j = 0; j < n; j++) out[j + 256] = 1;"]
)
def test_a_division_far_from_its_sum_stays_rounded(between):
    source = f"""kernel void k(global float *out, global const float *a, int n) {{
        int i = get_global_id(0); float q = a[i] / a[i + 1]; {between} out[i] += q; }}"""
    kernel = (
        Launch(source, (256,), (64,), [floats(512), floats(257), np.int32(9)]).specializer().kernel
    )
    expose_quotients(kernel, fused=True)
    contract(kernel, "anywhere")
    expose_quotients(kernel, fused=False)
    (total,) = (inst for inst in kernel.insts() if inst.op == "fadd")
    assert "fmul" in [arg.op for arg in total.args]


@pytest.mark.parametrize(
    ("product", "then", "fused"),
    [
        ("out[i] * 0.3f", "", True),
        ("out[i] * -fabs(scale)", "", True),
        ("out[i] * out[i + 1]", "", False),
        ("out[i] * n", "", False),
        ("out[i] * 0.3f", "out[i + 256] = x;", False),
    ],
)
def test_a_product_joins_the_sums_of_a_later_loop_as_in_ptxas_13(product, then, fused):
    source = f"""kernel void k(global float *out, global const float *a, int n, float scale) {{
        int i = get_global_id(0); float x = {product}, most = 0;
        for (int j = 0; j < n; j++) most = fmax(most, a[j] - x);
        out[i] = most; {then} }}"""
    arguments = [floats(512), floats(9), np.int32(9), np.float32(2)]
    kernel = Launch(source, (256,), (64,), arguments).specializer().kernel
    contract(kernel, "anywhere")
    assert any(inst.op == "fsub" for inst in kernel.insts()) != fused
