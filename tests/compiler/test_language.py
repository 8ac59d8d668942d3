"""Each part of OpenCL C gives stock's bits, both bound and merged."""

from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from forcing import Launch, driver, floats, image, integers

from launchopt.passes.errors import Declined
from launchopt.passes.facts import ONES, Plan

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

N, GROUP = 64, 16
ROW = N * 128  # bytes of output for each row of a table
MERGED = Plan(lanes=8, group=ONES)
INTEGERS = "char uchar short ushort int uint long ulong".split()
HEADERS = ("-I", str(Path(cl.__file__).with_name("cl")))


def launch(body, ahead="", extra=(), options=(), group=GROUP):
    """`extra` has a declaration and a value for each further argument."""
    source = f"""{ahead}
    kernel void k(global int *out, global float *real, global const float *f, global const int *w,
                  int n {"".join(f", {declaration}" for declaration, _ in extra)}) {{
        int i = get_global_id(0), a = w[i], b = w[i + 64], c = w[i + 128];
        float x = f[i], y = f[i + 64], z = f[i + 128];
        {body}
    }}"""
    rows = max(1, body.count("\n"))
    outputs = [np.zeros(rows * ROW // 4, np.int32), np.zeros(N * 16, np.float32)]
    arguments = [*outputs, floats(N * 64), integers(N * 128), np.int32(7)]
    arguments += [value for _, value in extra]
    return Launch(source, (N,), (group,), arguments, options=options)


def check(*arguments, plan=MERGED, sweep=False, **keywords):
    launch(*arguments, **keywords).check(*filter(None, [Plan(), plan]), sweep=sweep)


def table(*groups):
    """Statements that store each expression in its own row. A group is a type and expressions."""
    rows = [(type_, each) for type_, text in groups for each in text.split(";")]
    lines = []
    for index, (type_, text) in enumerate(rows):
        scalar = type_.rstrip("0123456789")
        row, width = f"(global {scalar} *)(out + {index * ROW // 4})", type_[len(scalar) :]
        text = " ".join(text.split())
        lines.append(f"vstore{width}({text}, i, {row});" if width else f"({row})[i] = {text};")
    return "\n".join(["", *lines, ""])


def operands(type_):
    """Declares p, q and r."""
    scalar = type_.rstrip("0123456789")
    width = type_[len(scalar) :]
    data = "f" if scalar in ("half", "float", "double") else f"((global const {scalar} *)w)"
    loads = (
        f"vload{width}(i + {k * N}, {data})" if width else f"{data}[i + {k * N}]" for k in range(3)
    )
    return " ".join(
        f"{type_} {v} = convert_{type_}({x});" for v, x in zip("pqr", loads, strict=True)
    )


def calls(names, arguments):
    return ";".join(f"{name}({arguments})" for name in names.split())


def require(extension):
    if extension not in driver().device.extensions:
        pytest.skip(f"the driver lacks {extension}")


@pytest.mark.parametrize("width", ["", "3"])
def test_integer_types_and_built_ins(width):
    for types in (INTEGERS[:4], INTEGERS[4:]):
        groups = []
        for scalar in types:
            t, u = scalar + width, "u" + scalar.removeprefix("u") + width
            load = (
                f"vload{width}(i + %d, (global const {scalar} *)w)"
                if width
                else f"((global const {scalar} *)w)[i + %d]"
            )
            p, q, r = load % 0, load % N, load % (2 * N)
            two = calls("add_sat sub_sat hadd rhadd max min mul_hi rotate", f"{p}, {q}")
            three = calls("mad_hi mad_sat bitselect select", f"{p}, {q}, {r}")
            folded = f"{two};{three};{calls('clz popcount', p)}".replace(";", " ^ ")
            groups += [(t, folded), (u, f"abs({p}) ^ abs_diff({p}, {q})")]
        check(table(*groups), plan=Plan(lanes=2 if width else 8, group=ONES))


@pytest.mark.parametrize(
    "type_", [*INTEGERS, *"char16 uchar4 short8 ushort3 int2 uint3 long4 ulong2".split()]
)
def test_integer_operators(type_):
    small = f"((q & ({type_})15) + ({type_})1)"
    text = f"p ^ ~q | r; p >> {small}; p << {small}; p / {small}; p % {small}; p < q ? p : r"
    text += f"; (p >> 3) - (q >> 3); clamp(p, ({type_})3, ({type_})99)"
    flags = type_.removeprefix("u"), "p <= q; !p; (p > q) && (q > r)"
    check(operands(type_) + table((type_, text), flags), plan=Plan(lanes=4, group=ONES))


@pytest.mark.parametrize("type_", "float double half float2 float3 float16 double4 half8".split())
def test_float_operators(type_):
    require("cl_khr_fp16" if "half" in type_ else "cl_khr_fp64")
    ahead = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable" * ("half" in type_)
    text = "p + q; p * q - r; -p / q; p < q ? p : r; fma(p, q, r); copysign(p, q);"
    text += calls("fabs floor ceil trunc rint round", "p")
    check(operands(type_) + table((type_, text)), ahead, plan=Plan(lanes=4, group=ONES))


UNARY = """acos acosh acospi asin asinh asinpi atan atanh atanpi cbrt cos cosh cospi erfc erf exp
    exp2 exp10 expm1 lgamma log log2 log10 log1p logb rsqrt sin sinh sinpi sqrt tan tanh tanpi
    tgamma degrees radians sign"""
BINARY = """atan2 atan2pi fdim fmax fmin fmod hypot maxmag minmag nextafter pow powr remainder max
    min step"""
FAST = "cos exp exp2 exp10 log log2 log10 recip rsqrt sin sqrt tan".split()
QUERIES = "global_size global_id local_size local_id num_groups group_id global_offset"
RELATIONS = """isequal isnotequal isgreater isgreaterequal isless islessequal islessgreater
    isordered isunordered"""


def math(t, whole):
    return (
        operands(t)
        + f"{t} s; {whole} e;"
        + table(
            (t, calls(UNARY, "p")),
            (t, calls(BINARY, "p, q")),
            (t, calls("mad mix bitselect", "p, q, r")),
            (t, "clamp(p, -fabs(q), fabs(r)); smoothstep(-fabs(q), fabs(r), p); ldexp(p, a & 7)"),
            (t, calls("pown rootn", f"p, ({whole})(n)")),
            (t, "fract(p, &s); s; modf(p, &s); s; sincos(p, &s); s"),
            (t, "frexp(p, &e); lgamma_r(p, &e); remquo(p, q, &e)"),
            (whole, "e; ilogb(p)"),
        )
    )


def conversions():
    modes = ["", "_rte", "_rtz", "_rtp", "_rtn"]
    return table(
        *(
            (t, f"convert_{t}_sat(a); convert_{t}_sat{modes[k % 5]}(x * 99)")
            for k, t in enumerate(INTEGERS)
        ),
        *(
            ("float", f"convert_float{mode}(a); convert_float{mode}((double)x * y)")
            for mode in modes
        ),
        ("int", ";".join(f"convert_int{mode}(x)" for mode in modes)),
        ("uchar4", "convert_uchar4_sat_rte(vload4(i, f) * 99); as_uchar4(a)"),
        ("double2", "convert_double2(vload2(i, w)); convert_double2((uint2)(a, b))"),
        ("long", "as_long((int2)(a, b)); as_long((double)x); x * 1e9f"),
        ("short8", "as_short8(vload4(i, f))"),
        ("float3", "as_float3(vload4(i, f))"),
    )


BUILT_INS = {
    "float math": math("float", "int"),
    "double math": math("double", "int"),
    "vector math": math("float2", "int2"),
    "fast math": table(
        *(("float", calls(f"native_{name} half_{name}", "fabs(x)")) for name in FAST),
        ("float", calls("native_divide half_divide native_powr half_powr", "fabs(x), y")),
        ("float", "nan((uint)a)"),
    ),
    "scalars beside vectors": operands("float4")
    + table(
        ("float4", "fmax(p, x); min(p, x); clamp(p, -1.0f, 1.0f); mix(p, q, x); step(x, p)"),
        ("float4", "smoothstep(-1.0f, 2.0f, p)"),
        ("int4", "max(vload4(i, w), a); clamp(vload4(i, w), -n, n)"),
    ),
    "geometry": operands("float4")
    + table(
        ("float", "dot(p, q); dot(p.xyz, q.xyz); dot(x, y); length(p.xy); fast_length(p)"),
        ("float", calls("distance fast_distance", "p, q")),
        ("float4", "cross(p, q); normalize(p); fast_normalize(p)"),
        ("float3", "cross(p.xyz, q.xyz); normalize(p.xyz)"),
    ),
    "relations": operands("float4")
    + "p.x = NAN; q.y = INFINITY; x = sqrt(x);"
    + table(
        ("int", calls(RELATIONS, "x, y")),
        ("int", calls("isfinite isinf isnan isnormal signbit", "x")),
        ("int4", calls(RELATIONS, "p, q")),
        ("int4", calls("isfinite isinf isnan isnormal signbit", "q")),
        ("long2", "isless(convert_double2(q.xy), 0.5); signbit(convert_double2(q.xy))"),
        ("int", "any(p < q); all(q < r); any(a); all((char2)(a, b))"),
        ("float4", "select(q, r, vload4(i, w)); select(q, r, as_uint4(r))"),
    ),
    "conversions": conversions(),
    "narrow and wide": table(
        (
            "int",
            "mul24(a >> 9, b >> 25); mad24(a >> 20, b >> 20, c >> 2);upsample((short)a, (ushort)b)",
        ),
        ("ulong", "upsample((uint)a, (uint)b)"),
        ("short2", "upsample((char2)(a, b), (uchar2)(b, c))"),
    ),
    "shuffles": operands("float8")
    + table(
        ("float4", "shuffle(p, as_uint4(vload4(i, w))); shuffle2(p, q, (uint4)(15, 0, 9, 3))"),
        ("float4", "p.hi; p.odd; q.s7301; (float4)(p.lo.even, x, 1)"),
        ("int", "vec_step(float3) + sizeof(long3)"),
    ),
    "half storage": """
        global half *h = (global half *)real + 32 * i;
        vstore_half(x, 0, h); vstore_half_rtz(y, 1, h); vstore_half_rtp((double)z, 2, h);
        vstore_half4_rtn(vload4(i, f), 1, h); vstorea_half2(vload2(i, f), 4, h);
        vstore_half3(vload3(i, f), 4, h);"""
    + table(
        ("float", "vload_half(i, (global const half *)w)"),
        ("float3", calls("vload_half3 vloada_half3", "i, (global const half *)w")),
        ("float8", "vload_half8(i, (global const half *)w)"),
    ),
    "work-items": table(
        ("int", "get_work_dim()"),
        *(("long", f"get_{name}(0); get_{name}(a & 1)") for name in QUERIES.split()),
    ),
    "constants": table(
        ("float", "M_PI_F; M_E_F; M_LOG2E_F; M_LOG10E_F; M_2_SQRTPI_F; M_SQRT1_2_F; M_LN10_F"),
        ("float", "MAXFLOAT; HUGE_VALF; INFINITY; NAN; FLT_MIN; FLT_EPSILON; -0.0f; 1e-42f"),
        (
            "double",
            "M_PI; M_1_PI; M_2_SQRTPI; M_LOG10E; M_LOG2E; M_LN2; DBL_MAX; DBL_MIN; HUGE_VAL",
        ),
        ("long", "CHAR_MIN; SHRT_MIN; UINT_MAX; LONG_MIN; FLT_MAX_EXP; FP_ILOGB0; FP_ILOGBNAN"),
        ("int", "__OPENCL_VERSION__; __OPENCL_C_VERSION__; CL_VERSION_1_2; __ENDIAN_LITTLE__"),
        ("int", "CLK_R; CLK_RGBA; CLK_INTENSITY; CLK_UNORM_INT8; CLK_HALF_FLOAT; CLK_FLOAT"),
    ),
}


@pytest.mark.parametrize("family", BUILT_INS)
def test_built_ins(family):
    # In groups of one no driver vectorizes, so no sweep is needed to tell which form it calls.
    check(BUILT_INS[family], group=1, plan=Plan(lanes=2, group=ONES))


def test_swept_half_products():
    require("cl_khr_fp16")
    ahead = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable"
    check("real[i] = (half)x * (half)y + (half)z;", ahead, sweep=True)


def test_swept_built_ins():
    body = "float s; real[i] = exp(x); real[i + 64] = sincos(y, &s); real[i + 128] = s;"
    body += "real[i + 192] = dot(vload4(i, f), (float4)(x, y, z, 1));"
    check(body, plan=Plan(lanes=16, group=ONES), sweep=True)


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
