"""Calls in OpenCL C: built-ins, LLVM's intrinsics, and the masked accesses of merged kernels."""

import re

from ..passes.errors import Declined
from ..passes.images import DESCRIPTOR
from ..passes.ir.builtins import ROUTINE, builtin
from ..passes.ir.model import Inst, const, number
from ..passes.ir.types import I1, Type, integer
from .c_helpers import Helpers
from .c_types import as_type, c_type, flags_of, literal, select, signed

_SAME_NAME = frozenset("fma fabs copysign floor ceil trunc rint round sqrt".split())
_ROUNDING = ("floor", "ceil", "trunc")
_UNSIGNED = {
    "ctpop": "popcount({0})",
    "ctlz": "clz({0})",
    "cttz": "popcount(({type})(({0} - {one}) & ~{0}))",
    "uadd.sat": "add_sat({0}, {1})",
    "usub.sat": "sub_sat({0}, {1})",
    "fshl": "({0} << ({2} & {last})) | ({1} >> {one} >> (~{2} & {last}))",
    "fshr": "({1} >> ({2} & {last})) | ({0} << {one} << (~{2} & {last}))",
}
_SIGNED = {"sadd.sat": "add_sat({0}, {1})", "ssub.sat": "sub_sat({0}, {1})"}
_ADDRESSING = "NONE CLAMP_TO_EDGE CLAMP REPEAT MIRRORED_REPEAT".split()


def call(inst: Inst, args: list[str], helpers: Helpers) -> str:
    if inst.callee.startswith("llvm."):
        return _intrinsic(inst, inst.callee[5:], args, helpers)
    if inst.callee.startswith("lo."):
        return _masked(inst, args, helpers)
    if inst.callee.startswith(ROUTINE):
        return f"{routine_name(inst.callee)}({args[0]})"
    called = builtin(inst.callee)
    if called.name == DESCRIPTOR:
        return f"*(__global uchar* __private*)__builtin_addressof({args[0]})"
    typed = []
    for arg, text, param in zip(inst.args, args, called.params, strict=True):
        if param.startswith("memory_"):
            typed.append(_enumerator(param, number(arg)))
        elif arg.type.kind == "opaque" or arg.type.scalar.kind == "float":
            typed.append(text)
        elif arg.type.kind == "vector":
            typed.append(f"as_{param}({text})")
        else:
            typed.append(f"({param.replace('ocl_event', 'event_t')}){text}")
    name = helpers.spelling(called)
    if helpers.simd and name.startswith(("read_image", "write_image")):
        kinds = zip(inst.args, called.params, strict=True)
        types = [c_type(arg.type) if arg.type.kind == "opaque" else kind for arg, kind in kinds]
        name = helpers.out_of_line(name, types, c_type(inst.type, signed=name.endswith("imagei")))
    text = f"{name}({', '.join(typed)})"
    return as_type(text, inst.type) if inst.type.scalar.kind == "int" else text


def routine_name(callee: str) -> str:
    return "lo_" + re.sub(r"\W", "_", callee)


def sampler(bits: int) -> str:
    """By name, since the values are the driver's to choose."""
    return (
        f"CLK_NORMALIZED_COORDS_{'TRUE' if bits & 1 else 'FALSE'}"
        f" | CLK_ADDRESS_{_ADDRESSING[bits >> 1 & 7]}"
        f" | CLK_FILTER_{'LINEAR' if bits & 0x20 else 'NEAREST'}"
    )


def _enumerator(kind: str, value: int | None) -> str:
    if value is None:
        raise Declined(f"it chooses a {kind} at run time")
    orders = "relaxed relaxed acquire release acq_rel seq_cst"
    scopes = "work_item work_group device all_svm_devices sub_group"
    return f"{kind}_{(orders if kind == 'memory_order' else scopes).split()[value]}"


def _masked(inst: Inst, args: list[str], helpers: Helpers) -> str:
    storing = inst.type.kind == "void"
    type_, space = (inst.args[-1] if storing else inst).type, inst.args[0].type.space
    if inst.callee.startswith("lo.masked"):
        name = helpers.access(
            storing, type_, space, inst.args[1].type, number(inst.args[2]) or 1, None
        )
        return f"{name}({', '.join(args[:2] + args[3:])})"
    indices, flags = inst.args[1].type, inst.args[2].type
    name = helpers.access(storing, type_, space, flags, number(inst.args[3]) or 1, indices)
    return f"{name}({', '.join([args[0], signed(args[1], indices), args[2], *args[4:]])})"


def _intrinsic(inst: Inst, name: str, args: list[str], helpers: Helpers) -> str:
    type_, operand = inst.type, inst.args[0].type
    if name in ("minnum", "maxnum"):
        return f"f{name[:3]}({', '.join(args)})"
    if name in _ROUNDING and helpers.simd and type_.scalar.bits > 16:
        return f"{helpers.elementwise(name)}({args[0]})"
    if name in _SAME_NAME:
        return f"{name}({', '.join(args)})"
    if name in ("vector.reduce.or", "vector.reduce.and") and type_ is I1:
        return f"{helpers.reduction(name.split('.')[-1], operand)}({args[0]})"
    if name == "is.fpclass":
        return _classify(args[0], operand, number(inst.args[1]) or 0)
    if operand.scalar.kind != "int":
        raise Declined(f"it needs llvm.{name}")
    read = [signed(arg, operand) if name[0] in "sa" else arg for arg in args[:2]]

    def pick(comparison: str, yes: str, no: str) -> str:
        return select(flags_of(comparison, operand), type_.like(I1), yes, no, type_)

    def constant(value: int) -> str:
        return literal(const(type_, value))

    if name in ("smin", "smax", "umin", "umax"):
        return pick(f"{read[0]} {'<' if name[1:] == 'min' else '>'} {read[1]}", *args)
    if name == "abs":
        negative = f"{read[0]} < ({c_type(operand, signed=True)})0"
        return pick(negative, as_type(f"-{args[0]}", type_), args[0])
    if name in ("scmp", "ucmp"):
        above = pick(f"{read[0]} > {read[1]}", constant(1), constant(0))
        return pick(f"{read[0]} < {read[1]}", constant(-1), above)
    bits = type_.scalar.bits
    if name in ("bswap", "bitreverse"):
        width = 8 if name == "bswap" else 1
        moved = (
            f"(({args[0]} >> {at}) & {constant((1 << width) - 1)}) << {bits - width - at}"
            for at in range(0, bits, width)
        )
        return as_type(" | ".join(moved), type_)
    if bits == 8 * type_.scalar.size and name in _SIGNED:
        return as_type(_SIGNED[name].format(*read), type_)
    if (bits == 8 * type_.scalar.size or name in ("ctpop", "usub.sat")) and name in _UNSIGNED:
        fields = dict(type=c_type(type_), one=constant(1), last=constant(bits - 1))
        return as_type(_UNSIGNED[name].format(*args, **fields), type_)
    raise Declined(f"it needs llvm.{name}")


def _classify(text: str, type_: Type, classes: int) -> str:
    """LLVM's classes, from bit 0: two kinds of NaN, then -inf up to +inf."""
    whole = type_.like(integer(type_.scalar.bits))
    sign, normal = 1 << whole.scalar.bits - 1, 1 << {16: 10, 32: 23, 64: 52}[whole.scalar.bits]
    infinite = sign - normal
    sizes = [(0, 0), (1, normal - 1), (normal, infinite - 1), (infinite, infinite)]
    nans = [(infinite + 1, infinite + normal // 2 - 1), (infinite + normal // 2, sign - 1)]
    spans = [[(a, b), (a + sign, b + sign)] for a, b in nans]
    spans += [[(a + sign, b + sign)] for a, b in reversed(sizes)] + [[span] for span in sizes]
    bits = f"as_{c_type(whole)}({text})"
    tests = (
        f"(({bits} >= {literal(const(whole, a))}) & ({bits} <= {literal(const(whole, b))}))"
        for index, span in enumerate(spans)
        for a, b in span
        if classes >> index & 1
    )
    return flags_of(" | ".join(tests), whole)
