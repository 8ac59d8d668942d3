"""Operators and built-in functions give stock's bits, both bound and merged."""

import pytest
from language import N, calls, check, operands, require, table

from launchopt.passes.facts import ONES, Plan

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

INTEGERS = "char uchar short ushort int uint long ulong".split()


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
