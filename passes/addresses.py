"""Rewrites every address as a base plus a variable and a constant byte offset."""

from __future__ import annotations

from dataclasses import dataclass

from .analysis.cfg import Cfg
from .analysis.integers import Affine, Integers
from .analysis.memory import roots
from .errors import Declined
from .ir.builder import Builder
from .ir.model import Const, Function, Inst, Value, const, number
from .ir.rewrite import remove_unused, rewrite
from .ir.types import I64, Type


@dataclass(frozen=True)
class Address:
    base: Value
    index: Value
    constant: int


def address_of(pointer: Value) -> Address:
    """The parts of a pointer operand in a flattened function."""
    assert isinstance(pointer, Inst) and pointer.op == "offset"
    index = pointer.args[1]
    assert isinstance(index, Inst)
    return Address(pointer.args[0], index.args[0], number(index.args[1]) or 0)


def make_address(b: Builder, address: Address) -> Value:
    index = address.index
    total = b.emit("add", index.type, index, const(index.type, address.constant))
    return b.emit("offset", address.base.type, address.base, total, detail=1)


def flatten(function: Function, index_type: Type) -> None:
    """Offsets wrap at the width of `index_type`, so they can be regrouped with no further proof.

    Accesses that differ by a constant then share one index. A base is an argument, an array,
    or a choice between those.
    """
    _separate_offsets(function, index_type)
    cfg = Cfg(function)
    integers = Integers(cfg)
    pointers = [inst for inst in function.insts() if inst.op == "offset"]
    forms = {inst: integers.form(inst.args[1]) for inst in pointers}
    order = {value: rank for rank, value in enumerate([*function.params, *function.insts()])}

    def visit(b: Builder, inst: Inst) -> Value | None:
        if "disjoint" in inst.flags:  # a sum stays affine in work-items that are not active
            inst.op, inst.flags = "add", frozenset()
        if inst not in forms:
            return None
        form = forms[inst]
        index = _evaluate(b, form, index_type, order)
        return make_address(b, Address(inst.args[0], index, form.constant))

    rewrite(function, visit)
    remove_unused(function)


def _evaluate(b: Builder, form: Affine, type_: Type, order: dict[Value, int]) -> Value:
    """The earliest terms come first, so that the driver can hoist their sum out of loops."""
    total: Value = const(type_, 0)
    for term in sorted(form.terms, key=lambda term: order.get(term, -1)):
        total = b.binary("add", total, b.binary("mul", b.resize(term, type_), form.terms[term]))
    return total


def _separate_offsets(function: Function, index_type: Type) -> None:
    """Turn pointer arithmetic into integer arithmetic, with one `offset` ahead of each use."""
    zero = const(index_type, 0)
    parts: dict[Value, tuple[Value, Value]] = {}
    phis: list[tuple[Inst, Value, Inst]] = []
    sources = {i: roots(i) for i in function.insts() if i.op in ("phi", "select") and _pointer(i)}

    def split(value: Value, like: Value | None = None) -> tuple[Value, Value]:
        if like is not None and isinstance(value, Const):
            if value.value is not None:
                raise Declined("it uses a null pointer")
            return Const(like.type, None), zero
        return parts.get(value, (value, zero))

    def whole(b: Builder, value: Value) -> Value:
        base, index = split(value)
        return b.emit("offset", base.type, base, index, detail=1)

    def visit(b: Builder, inst: Inst) -> Value | None:
        if inst.op == "offset":
            base, index = split(inst.args[0])
            step = b.binary("mul", b.resize(inst.args[1], index_type), inst.detail)
            parts[inst] = base, b.binary("add", index, step)
        elif _pointer(inst) and inst.op in ("addrspacecast", "freeze"):
            parts[inst] = split(inst.args[0])
        elif inst in sources:
            if len({root.type for root in sources[inst]}) != 1:
                raise Declined("it mixes address spaces in one pointer")
            base, *others = sources[inst]
            if inst.op == "phi":
                base = b.emit("phi", base.type) if others else base
                phis.append((inst, base, offsets := b.emit("phi", index_type)))
                parts[inst] = base, offsets
            else:
                test, (p, i), (q, j) = inst.args[0], *(split(arg, base) for arg in inst.args[1:])
                parts[inst] = b.select(test, p, q) if others else base, b.select(test, i, j)
        elif inst.op == "icmp" and _pointer(inst.args[0]):
            (p, i), (q, j) = map(split, inst.args)
            if p is q:
                return b.compare(inst.detail.replace("u", "s"), i, j)
            return b.compare(inst.detail, _numeric(b, p, i), _numeric(b, q, j))
        elif inst.op == "ptrtoint":
            return b.resize(_numeric(b, *split(inst.args[0])), inst.type)
        elif inst.op == "inttoptr" or (inst.op in ("load", "call") and _pointer(inst)):
            raise Declined("it makes a pointer from data")
        elif inst.op == "store" and _pointer(inst.args[0]):
            raise Declined("it stores a pointer")
        else:
            inst.args = [whole(b, arg) if _pointer(arg) else arg for arg in inst.args]
            return None
        return inst

    rewrite(function, visit)
    for phi, base, offsets in phis:
        pairs = [split(arg, base) for arg in phi.args]
        offsets.args, offsets.blocks = [index for _, index in pairs], list(phi.blocks)
        if isinstance(base, Inst) and not base.args and base.op == "phi":
            base.args, base.blocks = [each for each, _ in pairs], list(phi.blocks)


def _pointer(value: Value) -> bool:
    return value.type.kind == "pointer"


def _numeric(b: Builder, base: Value, index: Value) -> Value:
    start = const(I64, 0) if isinstance(base, Const) else b.cast("ptrtoint", base, I64)
    return b.binary("add", start, b.resize(index, I64))
