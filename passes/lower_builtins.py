"""Rewrites the built-ins that have exactly one meaning as plain IR, which analyses see through."""

import re
from functools import reduce

from .errors import Declined
from .ir.builder import Builder
from .ir.builtins import Builtin, builtin
from .ir.model import Const, Function, Inst, Value, const, number
from .ir.rewrite import rewrite
from .ir.types import HALF, I1, I8, I32, integer

_UNROLLED_COPY = 64
_RELATIONS = dict(
    isequal="oeq", isnotequal="une", isgreater="ogt", isgreaterequal="oge", isless="olt",
    islessequal="ole", islessgreater="one", isordered="ord", isunordered="uno", isnan="uno",
)  # fmt: skip


def lower_builtins(function: Function) -> None:
    rewrite(function, _visit)


def _visit(b: Builder, inst: Inst) -> Value | None:
    if inst.callee.startswith("llvm.mem"):
        return _copy(b, inst)
    if inst.callee.startswith("llvm.expect"):
        return inst.args[0]
    if inst.callee == "llvm.fmuladd" and inst.type.scalar is HALF:
        # A driver that fuses floats may not fuse halves, so it gets the same choice again.
        unfixed = Builtin("muladd", ("half",) * 3).with_width(inst.type.count)
        return b.call(unfixed.symbol, inst.type, *inst.args)
    called = builtin(inst.callee)
    if not called.params:
        return None
    if called.name == "prefetch":  # only a hint, so it is dropped
        return inst
    if re.fullmatch(r"v(load|store)\d+", called.name):
        return _vector_access(b, inst)
    if re.fullmatch(r"convert_[a-z]+\d*", called.name):
        return _convert(b, inst, called)
    if called.name in ("sincos", "modf", "fract"):  # as two pure functions, one for each result
        halves = (Builtin(f"{called.name}_{n}", called.params[:1]).symbol for n in (0, 1))
        returned, stored = (b.call(symbol, inst.type, inst.args[0]) for symbol in halves)
        b.store(stored, inst.args[1])
        return returned
    if called.name in _RELATIONS:
        flag = inst.type.like(I1)
        holds = b.emit("fcmp", flag, inst.args[0], inst.args[-1], detail=_RELATIONS[called.name])
        return b.cast("zext" if flag is I1 else "sext", holds, inst.type)
    if called.name == "select":
        no, yes, mask = inst.args
        return b.select(b.compare("slt" if mask.type.count > 1 else "ne", mask, 0), yes, no)
    if called.name in ("any", "all"):
        op = "or" if called.name == "any" else "and"
        merged = reduce(lambda x, y: b.binary(op, x, y), b.split(inst.args[0]))
        return b.cast("zext", b.compare("slt", merged, 0), inst.type)
    if not called.elementwise:
        return None
    # Some built-ins take scalars beside vectors, which mean the same value in every component.
    count = inst.type.count
    args = [arg if arg.type.count == count else b.splat(arg, count) for arg in inst.args]
    if called.name in ("fma", "fabs"):
        return b.call(f"llvm.{called.name}", inst.type, *args)
    if inst.type.scalar.kind == "int" and called.name in ("min", "max", "clamp", "abs"):
        return _bounded(b, called, args)
    return b.call(called.with_width(count).symbol, inst.type, *args)


def _bounded(b: Builder, called: Builtin, args: list[Value]) -> Value:
    sign, type_ = "u" if called.params[0].startswith("u") else "s", args[0].type
    if called.name == "abs":
        return args[0] if sign == "u" else b.call("llvm.abs", type_, args[0], const(I1, 0))
    if called.name == "clamp":
        return b.call(
            f"llvm.{sign}min", type_, b.call(f"llvm.{sign}max", type_, *args[:2]), args[2]
        )
    return b.call(f"llvm.{sign}{called.name}", type_, *args)


def _convert(b: Builder, inst: Inst, called: Builtin) -> Value:
    (value,), signed = inst.args, not called.params[0].startswith("u")
    match value.type.scalar.kind, inst.type.scalar.kind:
        case "int", "int":
            return b.resize(value, inst.type, signed)
        case "int", "float":
            return b.cast("sitofp" if signed else "uitofp", value, inst.type)
        case "float", "float":
            return b.cast(
                "fpext" if inst.type.bits > value.type.bits else "fptrunc", value, inst.type
            )
    return b.call(called.symbol, inst.type, value)  # out of range, its result is the driver's own


def _vector_access(b: Builder, inst: Inst) -> Value:
    *stored, index, base = inst.args
    type_ = (stored[0] if stored else inst).type
    size = type_.scalar.size
    address = b.offset(base, index, size * type_.count)
    if type_.count != 3:
        return b.store(stored[0], address, size) if stored else b.load(type_, address, size)
    places = [b.offset(address, part * size) for part in range(3)]
    if not stored:
        return b.pack([b.load(type_.scalar, place) for place in places])
    for part, place in zip(b.split(stored[0]), places, strict=True):
        b.store(part, place)
    return inst


def _copy(b: Builder, inst: Inst) -> Value:
    target, source, length = inst.args[0], inst.args[1], number(inst.args[2])
    if length is None:
        raise Declined("it copies a run-time number of bytes")
    unit = integer(8 * min(inst.align, length & -length or 1, 4))
    count = length // unit.size

    def read(index: Value | int) -> Value:
        if source.type is not I8:
            return b.load(unit, b.offset(source, index, unit.size))
        byte = const(unit, source.value or 0) if isinstance(source, Const) else source
        return b.binary("mul", b.resize(byte, unit, signed=False), 0x01010101)

    if count <= _UNROLLED_COPY or inst.callee == "llvm.memmove":
        for place, value in enumerate([read(index) for index in range(count)]):
            b.store(value, b.offset(target, const(I32, place), unit.size))
    else:
        with b.repeat(count) as counter:
            b.store(read(counter), b.offset(target, counter, unit.size))
    return inst
