"""Gives each merged work-item its own part of the private arrays that they do not agree on."""

from dataclasses import replace
from math import prod

from .addresses import address_of, make_address
from .analysis.memory import Access, all_accesses
from .analysis.shapes import Seating, Shapes
from .errors import Declined
from .facts import Plan
from .ir.builder import Builder
from .ir.model import Function, Inst, Param, Value
from .ir.rewrite import rewrite
from .ir.types import I32

_LARGEST = 1 << 18  # bytes; drivers put them on a thread's stack


def spread_private_arrays(function: Function, plan: Plan, seating: Seating | None = None) -> Shapes:
    """Returns the shapes of the result, which reads the new parameters `lane` and `copy*`."""
    function.params += [Param(I32, name) for name in ("copy0", "copy1", "copy2", "lane")]
    done: set[Value] = set()
    while True:
        shapes = Shapes(function, plan, seating)
        private = [a for a in all_accesses(function) if _is_private(a.address)]
        differing = {
            address_of(access.address).base
            for access in private
            if access.writes
            and (shapes.varying(access.inst) or shapes.masks[shapes.cfg.homes[access.inst]])
        } - done
        if not differing:
            return shapes
        _spread(function, plan, [a for a in private if address_of(a.address).base in differing])
        done |= differing
        if sum(array.detail for array in done if isinstance(array, Inst)) > _LARGEST:
            raise Declined("its private arrays are too large for so many work-items")


def _is_private(address: Value) -> bool:
    if address.type.kind != "pointer":
        return False
    base = address_of(address).base
    return isinstance(base, Inst) or (isinstance(base, Param) and base.byval > 0)


def _spread(function: Function, plan: Plan, touched: list[Access]) -> None:
    """Elements of one size are interleaved, so that equal indices make one vector."""
    sizes: dict[Value, set[int]] = {}
    for access in touched:
        aligned = access.inst.align >= access.size
        sizes.setdefault(address_of(access.address).base, set()).add(access.size * aligned)
    layouts: dict[Value, tuple[int, int]] = {}
    for array, found in sizes.items():
        if not isinstance(array, Inst):
            raise Declined("it changes a struct argument")
        length = array.detail + -array.detail % array.align
        layouts[array] = length, found.pop() if len(found) == 1 else 0
        array.detail, array.align = (
            length * prod(plan.tile),
            max(array.align, 64 * bool(plan.lanes > 1)),
        )
    pointers = {access.address for access in touched}

    def visit(b: Builder, inst: Inst) -> Value | None:
        if inst not in pointers:
            return None
        address = address_of(inst)
        length, element = layouts[address.base]
        scale, stride = plan.lanes if element else 1, length * plan.lanes
        terms = [(address.index, scale), (function.param("lane"), element or length)]
        for dim, count in enumerate(plan.copies):
            terms.append((function.param(f"copy{dim}"), stride))
            stride *= count
        index, *others = (b.binary("mul", b.resize(v, address.index.type), n) for v, n in terms)
        for other in others:
            index = b.binary("add", index, other)
        return make_address(b, replace(address, index=index, constant=address.constant * scale))

    rewrite(function, visit)
