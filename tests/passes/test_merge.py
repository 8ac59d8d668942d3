"""Merged work-items: masks, borders, whole groups and images."""

import re

import numpy as np
import pyopencl as cl
import pytest
from forcing import Launch, driver, floats, image, integers

from launchopt.passes.analysis.cfg import Cfg
from launchopt.passes.facts import ONES, Plan

WIDE = Plan(lanes=16, group=ONES)


@pytest.mark.parametrize(
    "body",
    [
        "if (d) out[i] = w[i + (d - 1) * 100000000];",
        "if (d) out[i + (d - 1) * 100000000] = 1;",
        "if (d) out[i] = 1;",
        "if (d) out[i] = 1000 / d + i % d;",
        "if (!d) out[i] = INT_MIN / (1 - 2 * d);",
        "if (d > 1) out[i] = w[n * 10000000] + 7 / (n - 20);",
        "for (int j = 0; j < i % 5; j++) { if (w[j + i]) return; out[i] += 60 / (i % 5 - j); }",
    ],
    ids=["gather", "scatter", "store", "division", "overflow", "uniform", "loop"],
)
def test_inactive_lanes_do_nothing(body):
    source = f"""kernel void k(global int *out, global const int *w, int n) {{
        int i = get_global_id(0), d = w[i]; {body} }}"""
    arguments = [integers(64), integers(70, 1, 0, 2), np.int32(20)]
    Launch(source, (64,), None, arguments).check(WIDE, bind_scalars=False)


@pytest.mark.parametrize(
    "loop",
    [
        "int s = get_local_size(0) / 2; s > 0; s /= 2",
        "uint s = 32; s; s >>= 1",
        "int s = 1; s < get_local_size(0); s *= 2",
        "size_t s = 1; s <= 32; s <<= 1",
    ],
)
def test_a_tree_is_unrolled(loop):
    source = f"""kernel void k(global float *out, global const float *a) {{
        local float t[64];
        int l = get_local_id(0);
        t[l] = a[get_global_id(0)];
        for ({loop}) {{
            barrier(CLK_LOCAL_MEM_FENCE);
            float other = t[l ^ s];
            barrier(CLK_LOCAL_MEM_FENCE);
            if (!(l & s)) t[l] += other;
        }}
        out[get_global_id(0)] = t[l]; }}"""
    launch = Launch(source, (256,), (64,), [floats(256), floats(256, 1)])
    launch.check(Plan(lanes=16, group=ONES, unroll=600))
    specializer = launch.specializer()
    assert not Cfg(specializer._unrolled(specializer.work.function, 600, 1)).loops


@pytest.mark.parametrize("as_gpu", [False, True])
def test_both_bodies_use_the_same_local_arrays(as_gpu):
    if as_gpu and "Portable" in driver().id.driver:
        pytest.skip("PoCL miscompiles work-groups that choose between two bodies")
    source = """kernel void k(global int *out, global const int *a, int n) {
        local int sums[3], others[3];
        int i = get_global_id(0), l = get_local_id(0);
        sums[l] = 0, others[l] = i;
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_add(&sums[(uint)a[i] % 3], a[i] >> 4);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < n - 2) out[i] = sums[l] ^ others[2 - l]; }"""
    launch = Launch(source, (1002,), (3,), [integers(1002), integers(1002, 1), np.int32(1002)])
    plan = Plan(group=None if as_gpu else ONES, interior=True)
    emitted = launch.check(plan, as_gpu=as_gpu, bind_scalars=False)
    assert len(re.findall(r"__local uchar \w+\[", emitted)) == 2


@pytest.mark.parametrize("bound", [True, False])
def test_prime_sizes_and_offsets(bound):
    source = """kernel void k(global int *out) {
        int x = get_global_id(0), y = get_global_id(1);
        out[y * 64 + x] = x * y + get_global_size(0) + get_global_offset(1); }"""
    plans = Plan(16, 0, (1, 2, 1), (2, 2, 1)), Plan(4, 1, (3, 1, 1), ONES, interior=True)
    Launch(source, (37, 13), None, [integers(64 * 32)], (3, 5)).check(*plans, bind_sizes=bound)


def test_clamps_vanish_from_the_interior():
    source = """kernel void k(global float *y, global const float *x, int n) {
        int i = get_global_id(0);
        if (i < n) y[i] = x[max(i - 1, 0)] + x[min(i + 1, n - 1)]; }"""
    launch = Launch(source, (1024,), None, [floats(1024), floats(1000, 1), np.int32(1000)])
    specializer, stages = launch.specializer(), {}
    specializer.dump = stages.__setitem__
    plan = Plan(lanes=16, group=ONES, interior=True)
    specializer.compile(plan)
    for word in ("icmp", "min", "max"):
        assert word in stages["scalar.ll"]
        assert word not in stages["interior.ll"]
    launch.check(plan)


@pytest.mark.parametrize("stretch", [0.3, -1.9, 2.05, 7])
def test_resampled_rows_are_read_through_a_window(stretch):
    source = """kernel void k(global float *y, global const float *x, float stretch) {
        int i = get_global_id(0);
        float at = 300 + stretch * i + i % 3;
        if (at < 599) y[i] = x[(int)floor(at)] - x[(int)ceil(at)]; }"""
    launch = Launch(source, (128,), None, [floats(128), floats(600, 1), np.float32(stretch)])
    assert ("% 16]" in launch.check(Plan(8, group=ONES), WIDE)) is not driver().gpu


@pytest.mark.parametrize("lanes", [1, 8])
def test_a_group_becomes_one_work_item_without_barriers(lanes):
    if driver().gpu:
        pytest.skip("GPUs keep their groups")
    source = """kernel void k(global float *x, local float *t) {
        int l = get_local_id(1) * 16 + get_local_id(0), i = get_group_id(0) * 32 + l;
        float kept = x[i];
        for (int s = 1; s < 32; s *= 2) {
            t[l] = kept; barrier(CLK_LOCAL_MEM_FENCE);
            if (l >= s) kept += t[l - s];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        x[i] = kept; }"""
    launch = Launch(source, (48, 2), (16, 2), [floats(96), cl.LocalMemory(128)])
    assert "barrier" not in launch.check(Plan(lanes, group=ONES))


@pytest.mark.parametrize("aliased", [False, True])
def test_a_sum_in_memory_stays_in_a_register_between_barriers(aliased):
    source = """kernel void k(global float *y, global float *x, local float *t, int n) {
        int l = get_local_id(0), i = get_global_id(0);
        t[l] = x[i]; barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < n; j++) { y[i] += t[j & 15]; x[i] -= y[i]; } }"""
    y = floats(64)
    arguments = [y, y if aliased else floats(64, 1), cl.LocalMemory(64), np.int32(50)]
    launch = Launch(source, (64,), (16,), arguments)
    cfg = Cfg(launch.specializer().flat)
    (loop,) = cfg.top.children
    assert not any(inst.op == "store" for block in loop.blocks for inst in block.insts)
    launch.check(Plan(), Plan(8, group=ONES))


@pytest.mark.parametrize("index", ["max(l - 1, 0)", "min(l + 2, 15)", "l * l - 4", "(15 - l) / 2"])
def test_a_tile_is_read_through_a_window_whichever_lanes_are_active(index):
    source = f"""kernel void k(global float *x) {{
        local float t[16]; int l = get_local_id(0), i = get_global_id(0);
        t[l] = x[i]; barrier(CLK_LOCAL_MEM_FENCE);
        if (x[i] > 0 && (uint)({index}) < 16) x[i] = t[{index}]; }}"""
    launch = Launch(source, (64,), (16,), [floats(64)])
    assert ("% 16]" in launch.check(Plan(8, group=ONES), WIDE)) is not driver().gpu


@pytest.mark.parametrize("addressing", ["CLAMP", "CLAMP_TO_EDGE"])
def test_images_are_read_as_memory_where_the_driver_shows_it(addressing):
    source = f"""kernel void k(global float4 *out, read_only image2d_t picture) {{
        const sampler_t s = CLK_ADDRESS_{addressing} | CLK_FILTER_NEAREST;
        int x = get_global_id(0), y = get_global_id(1);
        out[y * 32 + x] = read_imagef(picture, s, (int2)(x - 2, y - 1))
            + read_imagef(picture, s, (float2)(x - 1.5f, y * 0.9f)); }}"""
    picture = image(floats(27 * 5), "R", "FLOAT", (27, 5))
    launch = Launch(source, (32, 8), None, [floats(1024), picture])
    plan, specializer = Plan(lanes=8, group=ONES), launch.specializer()
    opened = any(param.name == "data1" for param in specializer.flat.params)
    assert opened != driver().gpu
    launch.check(plan)
    compiled = specializer.compile(plan)
    launch.arguments[1] = image(integers(9 * 3), "RGBA", "UNORM_INT8", (9, 3))
    assert launch.variant(compiled)[0].tobytes() == launch.stock()[0].tobytes()


@pytest.mark.parametrize(
    ("shape", "order", "mode"),
    [
        ((9, 7), "RG", "CLK_ADDRESS_CLAMP | CLK_FILTER_LINEAR"),
        ((9, 7, 5), "R", "CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_LINEAR"),
        ((9, 7), "INTENSITY", "CLK_ADDRESS_CLAMP_TO_EDGE"),
        ((9, 7), "INTENSITY", "CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR"),
        ((9, 7), "LUMINANCE", "CLK_ADDRESS_CLAMP"),
        ((9, 7), "RGBA", "CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_MIRRORED_REPEAT"),
    ],
)
def test_interpolated_and_normalized_reads_keep_their_bits(shape, order, mode):
    source = f"""kernel void k(global float4 *at, read_only image{len(shape)}d_t picture) {{
        const sampler_t s = {mode} {"| CLK_FILTER_NEAREST" * ("FILTER" not in mode)};
        int i = get_global_id(0);
        at[i] = read_imagef(picture, s, at[i]{".xy" * (len(shape) == 2)}); }}"""
    layout = cl.ImageFormat(getattr(cl.channel_order, order), cl.channel_type.FLOAT)
    if layout not in cl.get_supported_image_formats(
        driver().context, cl.mem_flags.READ_ONLY, cl.mem_object_type.IMAGE2D
    ):
        pytest.skip(f"this driver has no {order} images")
    pixels = floats(np.prod(shape) * layout.channel_count)
    pixels[: pixels.size // 3] = -0.0
    sides = np.array([*shape, 1, 1][:4], np.float32)
    at = (np.random.default_rng(0).random((8192, 4), np.float32) * 1.2 - 0.1) * sides
    at[::2] = np.round(at[::2] * 2) / 2  # on the edges and centres of pixels
    at /= sides if "NORMALIZED" in mode else 1
    launch = Launch(source, (8192,), None, [at, image(pixels, order, "FLOAT", shape)])
    opened = any(param.name == "data1" for param in launch.specializer().flat.params)
    assert opened != driver().gpu
    launch.check(Plan(lanes=8, group=ONES))


def test_an_image_is_read_on_both_sides_of_a_barrier():
    source = """kernel void k(global float *out, read_only image2d_t picture) {
        const sampler_t s = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
        local float t[16]; int l = get_local_id(0), i = get_global_id(0);
        t[l] = read_imagef(picture, s, (int2)(i, 0)).x; barrier(CLK_LOCAL_MEM_FENCE);
        out[i] = t[15 - l] - read_imagef(picture, s, (int2)(i, 1)).x; }"""
    arguments = [floats(64), image(floats(120), "R", "FLOAT", (60, 2))]
    Launch(source, (64,), (16,), arguments).check(Plan(8, group=ONES))


def test_images_are_written_as_stock_writes_them():
    source = """kernel void k(write_only image2d_t picture, global const float4 *x) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        if (at.x != at.y) write_imagef(picture, at, x[at.y * 19 + at.x]); }"""

    def pixels(plan):
        found = np.zeros((3, 19, 4), np.float32)
        picture = image(found, "RGBA", "FLOAT", (19, 3))
        launch = Launch(source, (19, 3), None, [picture, floats(found.size)])
        launch.variant(launch.specializer().compile(plan)) if plan else launch.stock()
        cl.enqueue_copy(driver().queue, found, picture, origin=(0, 0), region=(19, 3))
        return found.tobytes()

    assert pixels(Plan()) == pixels(Plan(lanes=8, group=ONES)) == pixels(None)
