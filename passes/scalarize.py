"""Splits the kernel's own vectors into components, so that lanes can take their place."""

from .errors import Declined
from .ir.builder import Builder
from .ir.builtins import builtin
from .ir.model import Const, Function, Inst, Value, const, number
from .ir.rewrite import rewrite
from .ir.types import Type, integer


def scalarize(function: Function) -> None:
    """Afterwards only calls, such as `dot` and `read_imagef`, take or give vectors."""
    parts: dict[Value, list[Value]] = {}
    phis: list[tuple[Inst, list[Inst]]] = []

    def split(b: Builder, value: Value) -> list[Value]:
        return parts.get(value) or b.split(value)

    def visit(b: Builder, inst: Inst) -> Value | None:
        if not any(value.type.kind == "vector" for value in (inst, *inst.args)):
            return None
        results: list[Value]
        if inst.op == "phi":
            made = [b.emit("phi", inst.type.scalar) for _ in range(inst.type.count)]
            phis.append((inst, made))
            results = list(made)
        else:
            results = _components(b, inst, [split(b, arg) for arg in inst.args])
        if inst.type.kind != "vector":
            return results[0]
        parts[inst] = results
        return inst

    rewrite(function, visit)
    for phi, made in phis:
        b = Builder(function, function.blocks[0])  # only constants are split here
        for index, each in enumerate(made):
            each.args = [split(b, arg)[index] for arg in phi.args]
            each.blocks = list(phi.blocks)


def _components(b: Builder, inst: Inst, args: list[list[Value]]) -> list[Value]:
    unit, count = inst.type.scalar, inst.type.count
    if inst.op in ("load", "store"):
        size = (unit if inst.op == "load" else args[0][0].type).size
        results: list[Value] = []
        for index in range(count if inst.op == "load" else len(args[0])):
            stored = args[0][index : index + 1] if inst.op == "store" else []
            part = inst.copy([*stored, b.offset(inst.args[-1], index * size)])
            part.type, part.align = unit, min(inst.align, size)
            results.append(b.append(part))
        return results
    if inst.op == "shufflevector":
        return [(args[0] + args[1])[number(pick) or 0] for pick in args[2]]
    if inst.op == "extractelement":
        chosen = args[0][0]
        for index, each in enumerate(args[0]):
            chosen = b.select(_is(b, inst.args[1], index), each, chosen)
        return [chosen]
    if inst.op == "insertelement":
        new, where = inst.args[1:]
        return [b.select(_is(b, where, index), new, old) for index, old in enumerate(args[0])]
    if inst.op == "bitcast" and len(args[0]) != count:
        return _regroup(b, args[0], unit, count)
    callee = inst.callee
    if callee.startswith("llvm.vector"):
        raise Declined("it reduces a vector")
    if callee and not callee.startswith(("llvm.", "lo.")):
        called = builtin(callee)
        if not (called.elementwise and called.exact):  # the width may decide the bits
            return b.split(b.append(inst.copy(map(b.pack, args))))
        callee = called.with_width(1).symbol
    results = []
    for index in range(count):
        part = inst.copy(arg[index % len(arg)] for arg in args)
        part.type, part.detail = unit, callee or inst.detail
        results.append(b.append(part))
    return results


def _is(b: Builder, index: Value, wanted: int) -> Value:
    if isinstance(index, Const):
        return const(integer(1), index.value == wanted)
    return b.compare("eq", index, wanted)


def _regroup(b: Builder, parts: list[Value], unit: Type, count: int) -> list[Value]:
    """The bits of `parts`, cut into `count` values of type `unit`."""
    old, new = integer(parts[0].type.bits), integer(unit.bits)
    if max(old.bits, new.bits) > 64 or max(old.bits, new.bits) % min(old.bits, new.bits):
        raise Declined("it reinterprets a vector as a wide integer")
    words = [b.cast("bitcast", part, old) for part in parts]
    results = []
    for index in range(count):
        first, shift = divmod(index * new.bits, old.bits)
        value = b.resize(b.binary("lshr", words[first], shift), new, signed=False)
        for more in range(1, new.bits // old.bits):
            high = b.resize(words[first + more], new, signed=False)
            value = b.binary("or", value, b.binary("shl", high, more * old.bits))
        results.append(b.cast("bitcast", value, unit))
    return results
