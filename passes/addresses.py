"""Rewrites every address as a base plus a variable and a constant byte offset."""

from dataclasses import dataclass

from .analysis.cfg import Cfg
from .analysis.integers import Affine, Integers
from .ir.builder import Builder
from .ir.model import Function, Inst, Value, const, number
from .ir.rewrite import remove_unused, rewrite
from .ir.types import Type
from .pointers import separate_offsets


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

    Accesses that differ by a constant then share one index. A base is an argument or an array.
    """
    separate_offsets(function, index_type)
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
