"""Statements, arguments, options and headers give stock's bits, both bound and merged."""

from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from forcing import driver, floats, image, integers
from language import GROUP, MERGED, N, check, launch, table

from launchopt.passes.errors import Declined
from launchopt.passes.facts import ONES, Plan

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

HEADERS = ("-I", str(Path(cl.__file__).with_name("cl")))
RECORD = "typedef struct { char tag; float v[3]; short s; long big; } record;"
STATEMENTS = {
    "private arrays": """
        int t[9] = {1, 2, 3}, zeros[100] = {0}; float m[3][3];
        for (int j = 0; j < 9; j++) m[j / 3][j % 3] = f[i + j];
        t[a & 7] = b; zeros[b & 63] = c;
        out[i] = t[c & 7] ^ zeros[a & 63]; real[i] = m[a & 1][b & 1];""",
    "constant arrays": (
        'constant char *s = "a\\\\b\\"\\n;xyz";'
        "out[i] = s[a & 7] + t[b & 1].s; real[i] = v[a & 1].y;",
        RECORD + "constant record t[] = {{1, {2}, 3, 4}, {5, {6}, 7, 8}};"
        "constant float3 v[] = {(float3)(1, 2, 3), (float3)(4, 5, 6)};",
    ),
    "local arrays": """
        local float t[16][2]; local int first; int l = get_local_id(0);
        t[l][1] = x; if (!l) first = a;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        real[i] = t[15 - l][1]; out[i] = first;""",
    "structs by pointer": (
        "record r = ((global const record *)w)[i]; r.v[a & 1] = x; r.s ^= r.tag;"
        "((global record *)out)[i].s = r.s; real[i] = r.v[1];"
        "((global record *)real)[i + 8] = ((global const record *)w)[63 - i];",
        RECORD,
    ),
    "packed structs and unions": (
        "union { float x; uchar b[4]; } u = {x}; out[i] = u.b[a & 3] ^ ((global const p *)w)[i].v;",
        "typedef struct __attribute__((packed)) { char c; int v; } p;",
    ),
    "helpers": (
        "pair p = {x, a}; p = swap(p, &y); real[i] = p.x + y; out[i] = p.a;",
        "typedef struct { float x; int a; } pair; __attribute__((noinline))"
        "pair swap(pair p, float *y) { float t = *y; *y = p.x; p.x = t; p.a ^= 5; return p; }",
    ),
    "another kernel as helper": (
        "other(out, a);",
        "kernel void other(global int *p, int v) { p[get_global_id(0)] = v; }",
    ),
    "switch": """
        enum { A, B = 3 };
        switch (a & 7) { case A: b ^= 1; case 1: c ^= b; break; case B: return; default: c = n; }
        switch (b & 3) { case 0: x = 2; break; case 1: x = 7; break; case 2: x = 1; }
        out[i] = c; real[i] = x;""",
    "loops and goto": """
        do { if (++n == (b & 15)) goto end; if (n & 1) continue; x += y; } while (n < (a & 31));
        while (n--) x *= 0.9f;
        end: real[i] = x;""",
    "bool": "bool t[4] = {a & 1, x > 0, y, 0}; out[i] = t[b & 3] + (bool)(c & 4);",
    "null pointers": """
        global const float *p = a & 1 ? f : 0;
        real[i] = p ? p[i] : 1; out[i] = (f == NULL) + (w != 0);""",
    "pointer arithmetic": """
        global const float *p = f + i, *end = p + (a & 7);
        while (p < end) x += *p++;
        real[i] = x; out[i] = (p - f) + ((size_t)p & 15); prefetch(f + i, 1);""",
    "arrays of pointers": """
        global const float *rows[2] = {f, f + 64};
        for (int j = 0; j < 2; j++) x += rows[j][i];
        real[i] = x;""",
    "overflow tests": """
        uint p = a, q = b >> (c & 31);
        out[i] = (p + q < p) + 2 * (q && p > UINT_MAX / q);
        out[i + 128] = ((long)a + b != (int)((long)a + b));
        ulong s = upsample(p, p) >> (c & 63), t = q;
        out[i + 64] = t && s * t / t != s;""",
    "bit idioms": """
        uint p = a;
        out[i] = p << 24 | (p & 0xff00) << 8 | (p >> 8 & 0xff00) | p >> 24;
        out[i + 64] = p << 5 | p >> 27; out[i + 128] = (a > b) - (a < b);
        out[i + 192] = p > b ? p - b : 0; out[i + 256] = !(p & (p - 1));""",
    "compiler hints": "if (__builtin_expect(a & 1, 0)) out[i] = __builtin_popcount(b);",
    "volatile private": "volatile float t = x * y; real[i] = t + z;",
    "no contraction": ("real[i] = x * y + z;", "#pragma OPENCL FP_CONTRACT OFF"),
    "contraction in a block": """{
        #pragma OPENCL FP_CONTRACT OFF
        x = x * y + z; } real[i] = x * z + y;""",
    "required group size": (
        "out[i] = get_local_id(0) + get_local_size(0);",
        "__attribute__((reqd_work_group_size(16, 1, 1))) __attribute__((vec_type_hint(float4)))",
    ),
    "device macros": """
        #if defined(cl_khr_fp64) && __OPENCL_VERSION__ >= 120 && __IMAGE_SUPPORT__
        a ^= 1;
        #endif
        #if defined(cl_intel_subgroups) || defined(__NV_CL_C_VERSION) || defined(FP_FAST_FMAF)
        a ^= 2;
        #endif
        out[i] = a;""",
    "commuting atomics": """
        atomic_add(out, a); atomic_sub(out + 1, a); atomic_inc(out + 8 + (a & 7));
        atomic_dec(out + 2); atomic_min(out + 3, a); atomic_max((global uint *)out + 4, a);
        atomic_and(out + 5, a); atomic_or(out + 6, a & b & c); atom_xor(out + 7, a);""",
    "wide atomics": (
        "atom_add((global long *)out, (long)a);",
        "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable",
    ),
    "local atomics": """
        local int bins[16]; int l = get_local_id(0);
        bins[l] = 0; barrier(CLK_LOCAL_MEM_FENCE);
        atomic_inc(bins + (a & 15)); barrier(CLK_LOCAL_MEM_FENCE);
        out[i] = bins[l];""",
}
# Their work-items keep the order and the groups that the launch gave them.
ORDERED = {
    "exchanges": """
        out[i + 64] = atomic_xchg(out + i, a) + atomic_cmpxchg(out + i, a, b);
        real[i + 64] = atomic_xchg(real + i, x);""",
    "fences": """
        out[i] = a; mem_fence(CLK_GLOBAL_MEM_FENCE); read_mem_fence(CLK_LOCAL_MEM_FENCE);
        write_mem_fence(CLK_GLOBAL_MEM_FENCE); real[i] = x;""",
    "volatile global": "volatile global int *p = out + i; *p = a; *p ^= b;",
    "async copies": """
        local float t[16], u[16]; int g = get_group_id(0) * 16;
        event_t e = async_work_group_copy(t, f + g, 16, 0);
        e = async_work_group_strided_copy(u, f + g, 16, 2, e);
        wait_group_events(1, &e);
        t[get_local_id(0)] += u[15 - get_local_id(0)]; barrier(CLK_LOCAL_MEM_FENCE);
        event_t back[2] = {async_work_group_copy(real + g, t, 16, 0),
                           async_work_group_copy(real + g + 64, u, 16, 0)};
        wait_group_events(2, back);""",
    "goto into a loop": """
        if (a & 1) goto inside;
        while (n < (b & 31)) { x += y; inside: x *= z; n++; }
        real[i] = x;""",
}


@pytest.mark.parametrize("name", [*STATEMENTS, *ORDERED])
def test_statements(name):
    parts = (STATEMENTS | ORDERED)[name]
    check(*[parts] if isinstance(parts, str) else parts, plan=None if name in ORDERED else MERGED)


def test_scalars_and_vectors_by_value():
    types = dict(char="i1", ushort="u2", long="i8", float="f4", double="f8")
    extra = [(f"{name} v{name}", np.dtype(code).type(99)) for name, code in types.items()]
    extra += [("float3 v3", floats(4).tobytes()), ("uchar8 v8", bytes(range(8)))]
    body = "real[i] = x * vfloat + vdouble + v3.z;"
    body += "out[i] = a / vchar + b % vushort + w[vlong] + v8.s5;"
    check(body, extra=extra)


def test_a_struct_by_value():
    body = "real[i] = r.v[b & 1]; out[i] = r.tag + r.s + r.big;"
    check(body, RECORD, [("record r", floats(8).tobytes())])


@pytest.mark.parametrize("plan", [Plan(), MERGED])
def test_each_work_item_changes_its_own_copy_of_a_struct(plan):
    # Stock is no reference here: PoCL 7.1 lets work-items share the copy.
    body = "r.v[a & 1] = x; real[i] = r.v[b & 1];"
    job = launch(body, RECORD, [("record r", floats(8).tobytes())])
    _, real, f, w = job.variant(job.specializer().compile(plan))
    a, b = w[:N] & 1, w[N : 2 * N] & 1
    assert (real[:N] == np.where(a == b, f[:N], floats(8)[1 + b])).all()


def test_constant_local_and_null_arguments():
    extra = [("constant float *t", floats(8)), ("local float *s", cl.LocalMemory(64))]
    body = """s[get_local_id(0)] = none ? none[i] : t[a & 7];
        barrier(CLK_LOCAL_MEM_FENCE); real[i] = s[b & 15];"""
    check(body, extra=[*extra, ("global float *restrict none", None)])


def test_volatile_local_vectors():
    body = """int l = get_local_id(0); volatile float8 sum = vload8(i, f);
        s[l] = sum; barrier(CLK_LOCAL_MEM_FENCE);
        for (int m = get_local_size(0) / 2; m; m /= 2) {
            if (l < m) { sum = s[l] + s[l + m]; s[l] = sum; }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        vstore8(s[0], i, real);"""
    check(body, extra=[("volatile local float8 *s", cl.LocalMemory(32 * GROUP))])


@pytest.mark.parametrize(
    "options",
    [
        "-cl-single-precision-constant",
        "-cl-mad-enable -cl-denorms-are-zero",
        "-cl-opt-disable",
        "-cl-std=CL1.2 -w -cl-kernel-arg-info",
    ],
)
def test_build_options(options):
    options = ("-D", "A=3", "-DB", *options.split())
    check("real[i] = x * 0.1 + y * z; out[i] = A + B;", options=options)


def test_include_folders(tmp_path):
    (tmp_path / "outer.h").write_text('#include "inner.h"\n')
    (tmp_path / "inner.h").write_text("#define V 5\n")
    check("out[i] = a ^ V;", "#include <outer.h>", options=("-I", str(tmp_path)))


def test_complex_numbers():
    body = """cfloat_t p = cfloat_new(x, y), q = cfloat_new(z, 1);
        ((global cfloat_t *)real)[i] = cfloat_add(cfloat_mul(p, q), cfloat_divide(p, q));
        ((global cdouble_t *)out)[i] = cdouble_exp(cdouble_new(x, y));"""
    ahead = "#define PYOPENCL_DEFINE_CDOUBLE\n#include <pyopencl-complex.h>"
    check(body, ahead, options=HEADERS, group=1)


def test_bessel_functions():
    check("real[i] = bessel_j0(x);", "#include <pyopencl-bessel-j.cl>", options=HEADERS, group=1)


def test_random123():
    body = """philox4x32_ctr_t p = {{i, a, b, c}}; philox4x32_key_t key = {{n, 1}};
        threefry4x32_ctr_t t = {{i, a, b, c}};
        out[i] = philox4x32(p, key).v[a & 3] ^ threefry4x32(t, t).v[1];"""
    ahead = "#include <pyopencl-random123/philox.cl>\n#include <pyopencl-random123/threefry.cl>"
    check(body, ahead, options=HEADERS)


VERSION_3 = {
    "generic pointers": (
        "real[i] = twice(f + i) + twice(&y); vstore2(vload2(i, f), i + 64, real);"
        "x = fract(x, real + i + 512);",
        MERGED,
    ),
    "a choice of spaces": (
        "real[i] = twice(a & 1 ? (const float *)f : (const float *)&y);",
        MERGED,
    ),
    "ids": ("out[i] = get_global_linear_id() + get_enqueued_local_size(0) + ctz(a);", MERGED),
    "atomics": (
        "atomic_fetch_add_explicit((global atomic_int *)out, a, memory_order_relaxed,"
        "memory_scope_device);"
        "work_group_barrier(CLK_GLOBAL_MEM_FENCE, memory_scope_work_group);",
        None,
    ),
    "events": (
        "local float t[16]; event_t e = async_work_group_copy(t, f, 16, 0);"
        "wait_group_events(1, &e); real[i] = t[a & 15];",
        None,
    ),
    "sub-groups": ("out[i] = sub_group_all(n) && get_sub_group_size();", None),
    "collectives": ("out[i] = work_group_reduce_max(a) ^ work_group_broadcast(b, 3);", None),
}


@pytest.mark.parametrize("name", VERSION_3)
def test_opencl_c_3(name):
    body, plan = VERSION_3[name]
    ahead = "float twice(const float *p) { return *p * 2; }"
    check(
        body, ahead, options=("-cl-std=CL3.0",), plan=plan, group=1 if "generic" in name else GROUP
    )


def test_images_and_samplers():
    modes = cl.addressing_mode.REPEAT, cl.filter_mode.LINEAR
    extra = [
        ("read_only image1d_t line", image(integers(32), "RGBA", "SIGNED_INT32", (8,))),
        ("read_only image2d_t flat", image(floats(256), "RGBA", "FLOAT", (8, 8))),
        ("image3d_t deep", image(integers(64), "RGBA", "UNSIGNED_INT8", (4, 4, 4))),
        ("sampler_t given", cl.Sampler(driver().context, True, *modes)),
    ]
    ahead = "constant sampler_t edge = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;"
    body = "const sampler_t mirror = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_MIRRORED_REPEAT"
    body += " | CLK_FILTER_LINEAR;"
    body += table(
        (
            "float4",
            "read_imagef(flat, given, (float2)(x, y)); read_imagef(flat, mirror, (float2)(x, y))",
        ),
        ("float4", "read_imagef(flat, edge, (int2)(a % 12, b % 12))"),
        ("int4", "read_imagei(line, a & 7); get_image_dim(deep)"),
        ("uint4", "read_imageui(deep, edge, (int4)(a % 6, b % 6, c % 6, 0))"),
        ("int", "get_image_width(line); get_image_height(flat); get_image_depth(deep)"),
        ("int", "get_image_channel_order(flat) == CLK_RGBA"),
        ("int", "get_image_channel_data_type(deep) == CLK_UNSIGNED_INT8"),
    )
    check(body, ahead, extra, plan=Plan(lanes=4, group=ONES))


@pytest.mark.parametrize(
    ("body", "options", "reason"),
    [
        ('printf("%d", a);', (), "printf"),
        ('__asm__ volatile("nop");', (), "assembly"),
        ("out[i] = **(global int *global const *)w;", (), "pointers from data"),
        ("real[i] = x * y + z;", ("-cl-fast-relaxed-math",), "LAUNCHOPT_FP"),
        ("real[i] = x * 0.1;", ("-cl-std=CL1.1",), "before OpenCL C 1.2"),
    ],
)
def test_what_is_declined_has_a_reason(body, options, reason):
    with pytest.raises(Declined, match=reason):
        launch(body, options=options).specializer().compile(Plan())
