"""Works out the footprint of one launch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import gcd, prod

from ..addresses import address_of
from ..analysis.cfg import Cfg
from ..analysis.integers import Affine, Integers
from ..analysis.memory import Access, all_accesses, cooperative
from ..analysis.simulate import sweep
from ..facts import Facts
from ..ir.builder import Builder
from ..ir.builtins import builtin
from ..ir.model import Block, Function, Inst, Param, Value, const
from ..ir.rewrite import roots
from ..ir.types import CONSTANT, GLOBAL, I32
from .footprint import EVERYTHING, HOST, MAP, Footprint, Span, Use, hull

_LARGEST_ELEMENT = 64  # bytes
_TYPICAL_TRIPS = 32
_MATH_COST, _DIVISION_COST = 25, 6


@dataclass(frozen=True)
class Body:
    """One work-item of a launch, flattened."""

    function: Function
    footprint: Footprint
    integers: Integers
    axes: Sequence[Value] = ()  # a map's ids, the quickest first
    position: Affine | None = None
    anchor: Inst | None = None  # the load at which a host takes each position once

    def form(self, inst: Inst) -> Affine:
        """The byte that a load or store starts at."""
        return _form(self.integers, inst.args[-1])


def is_buffer(value: Value) -> bool:
    return isinstance(value, Param) and value.type.space in (GLOBAL, CONSTANT)


def _form(integers: Integers, pointer: Value) -> Affine:
    address = address_of(pointer)
    return integers.form(address.index) + address.constant


def narrow(function: Function, sizes: Sequence[int]) -> tuple[int, ...]:
    """Renumber the work-items, leaving out the edges that guards keep from writing anything.

    Returns the new global size.
    """
    integers = Integers(Cfg(function))
    writes = (
        a for a in all_accesses(function) if a.writes and any(map(is_buffer, roots(a.address)))
    )
    ranges = [integers.ranges_at(integers.cfg.homes[access.inst]) for access in writes]
    b, moved, narrowed = Builder(Function([], [])), dict[Value, Value](), []
    for dim, size in enumerate(sizes):
        item = function.param(f"item{dim}")
        low, high = hull([of(item) for of in ranges] or [(0, 0)])
        narrowed.append(count := max(1, min(high + 1, size) - low))
        item.limit = count
        moved[item] = b.binary("add", item if count > 1 else const(I32, 0), low)
    function.substitute(moved)
    function.blocks[0].insts[:0] = b.block.insts
    return tuple(narrowed)


def survey(function: Function, facts: Facts, sizes: tuple[int, ...]) -> Body:
    """The work-items of the flattened `function` must be independent. `sizes` counts them."""
    return _Survey(function).body(facts, sizes)


class _Survey:
    def __init__(self, function: Function) -> None:
        self.function, self.cfg = function, Cfg(function)
        self.integers = Integers(self.cfg)
        self.weights = dict.fromkeys(function.blocks, 1.0)
        for loop in self.cfg.loops:
            for block in loop.blocks:
                self.weights[block] *= self.integers.trips(loop) or _TYPICAL_TRIPS
        self.touched: dict[Value, list[Access]] = defaultdict(list)
        for access in all_accesses(function):
            if is_buffer(base := address_of(access.address).base):
                self.touched[base].append(access)

    def body(self, facts: Facts, sizes: tuple[int, ...]) -> Body:
        work = sum(_cost(i) * weight for b, weight in self.weights.items() for i in b.insts)
        size = sum(len(block.insts) for block in self.function.blocks)
        blank = Body(self.function, Footprint(HOST, (), work=work, size=size), self.integers)
        local = facts.local_size if cooperative(self.function) else None
        return (not local and self._as_map(blank)) or self._as_host(blank, sizes, local)

    def _as_map(self, blank: Body) -> Body | None:
        store = next((a for each in self.touched.values() for a in each if a.writes), None)
        terms = _form(self.integers, store.address).terms if store else {}
        items = {p for p in self.function.params if p.name.startswith("item") and p.limit > 1}
        if not items or terms.keys() != items or min(terms.values()) <= 0:
            return None
        axes = sorted(items, key=terms.__getitem__)
        steps = [terms[axis] // terms[axes[0]] for axis in axes]
        for axis, step, following in zip(axes, steps, steps[1:], strict=False):
            if following % step or following < step * axis.limit:
                return None
        box, position = (
            tuple(axis.limit for axis in axes),
            Affine(dict(zip(axes, steps, strict=True))),
        )
        footprint = replace(blank.footprint, kind=MAP, box=box, pitches=tuple(steps[1:]))
        uses = tuple(self._use(each, footprint, position) for each in self.touched)
        if any(use.writes and not use.stride for use in uses):
            return None
        return replace(blank, footprint=replace(footprint, uses=uses), axes=axes, position=position)

    def _as_host(self, blank: Body, sizes: tuple[int, ...], local: tuple[int, ...] | None) -> Body:
        footprint = replace(blank.footprint, global_size=sizes, local_size=local)
        loads = {a.inst for each in self.touched.values() for a in each if a.inst.op == "load"}
        moving = (i for i in self.function.insts() if i in loads and blank.form(i).terms)
        anchor, position, inside = next(moving, None), None, set[Block]()
        if anchor:
            form, home = blank.form(anchor), self.cfg.homes[anchor]
            stride = gcd(*form.terms.values())
            if found := sweep(self.function, self.cfg, anchor, stride):
                terms = {term: factor // stride for term, factor in form.terms.items()}
                position = Affine(terms, (form.constant - found[0]) // stride)
                footprint = replace(footprint, box=(found[1],))
                level = (b for b in self.cfg.order if self.cfg.loop_of[b] is self.cfg.loop_of[home])
                inside = {block for block in level if home in self.cfg.ancestors(block)}

        def follows(param: Value) -> bool:
            return all(self.cfg.homes[access.inst] in inside for access in self.touched[param])

        uses = (self._use(p, footprint, position if follows(p) else None) for p in self.touched)
        footprint = replace(footprint, uses=tuple(uses))
        return replace(blank, footprint=footprint, position=position, anchor=anchor)

    def _use(self, param: Value, footprint: Footprint, position: Affine | None) -> Use:
        accesses = self.touched[param]
        forms = [_form(self.integers, access.address) for access in accesses]
        unit, *others = {a.size * (a.inst.op != "call") for a in accesses}
        numbers = (n for form in forms for n in (form.constant, *form.terms.values()))
        unit *= not (others or not unit or any(number % unit for number in numbers))
        use = Use(
            self.function.params.index(param),  # type: ignore[arg-type]
            self._span([access for access in accesses if access.reads]),
            self._span([access for access in accesses if access.writes]),
            unit=unit,
            taps=sum(self.weights[self.cfg.homes[a.inst]] for a in accesses if a.reads),
            loads=sum(access.reads for access in accesses),
        )
        if not (position and unit):
            return use
        term, factor = next(iter(position.terms.items()))
        stride = forms[0].terms.get(term, 0) // factor
        rests = [form - position * stride for form in forms]
        if not 0 < stride <= _LARGEST_ELEMENT or stride % unit or any(r.terms for r in rests):
            return use
        first, *others = {rest.constant // stride for rest in rests}
        if others:
            return use
        whole = first * stride, (first + footprint.positions) * stride
        places = list(zip(accesses, (rest.constant % stride for rest in rests), strict=True))
        dense = footprint.kind == MAP and prod(footprint.box) == footprint.positions
        filled = dense and all(
            self._is_certain([a for a, at in places if a.writes and at == offset])
            for offset in range(0, stride, unit)
        )
        reads, writes = use.reads and whole, use.writes and whole
        fills = whole if filled else None
        return replace(use, reads=reads, writes=writes, fills=fills, stride=stride, first=first)

    def _span(self, accesses: Sequence[Access]) -> Span | None:
        spans = []
        for access in accesses:
            ranges = self.integers.ranges_at(self.cfg.homes[access.inst])
            low, high = _form(self.integers, access.address).range(ranges)
            exact = access.size and low >= -1 << 31 and high < 1 << 31  # offsets wrap
            spans.append((low, high + access.size) if exact else EVERYTHING)
        return hull(spans) if spans else None

    def _is_certain(self, stores: Sequence[Access]) -> bool:
        """Whether every way through the function makes one of `stores`."""
        seen, pending = {self.cfg.homes[store.inst] for store in stores}, [self.cfg.order[0]]
        while pending:
            if (block := pending.pop()) not in seen:
                if not block.end.blocks:
                    return False
                seen.add(block)
                pending += block.end.blocks
        return True


def _cost(inst: Inst) -> int:
    name = builtin(inst.callee).name
    if inst.op in ("fdiv", "sdiv", "udiv", "srem", "urem") or name == "sqrt":
        return _DIVISION_COST
    if name in ("fmin", "fmax", "min", "max", "clamp", "mad") or name.startswith("convert_"):
        return 1
    if not builtin(inst.callee).exact:
        return _MATH_COST
    # Addresses are worked out once for a whole vector.
    return int(
        inst.op not in ("offset", "br", "ret", "add", "mul", "call") or inst.type.kind == "float"
    )
