"""Where the merged form of each value lives.

A value has one copy for each combination of the axes along which it is not affine, and is a
vector if the lanes are one of those. The other copies and lanes are derived where they are used.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product

from ..addresses import address_of
from ..analysis.shapes import LANES, Axes, Shapes
from ..ir.builder import Builder
from ..ir.model import TRUE, Block, Inst, Value, const
from ..ir.types import I1, Type, vector

Copy = tuple[int, ...]
FIRST: Copy = (0, 0, 0)


def project(copy: Copy, axes: Axes) -> Copy:
    return tuple(index if axis in axes else 0 for axis, index in enumerate(copy))


def _read(operand: Value) -> list[Value]:
    """Addresses and the vectors that calls take are put together where they are used."""
    if isinstance(operand, Inst) and operand.op == "offset":
        return [address_of(operand).index]
    if isinstance(operand, Inst) and operand.op == "insertelement":
        return [*_read(operand.args[0]), operand.args[1]]
    return [operand]


@dataclass(frozen=True)
class Mask:
    """Which work-items are active. At least one is, wherever a block's code runs."""

    axes: Axes
    parts: Mapping[Copy, Value]


EVERYONE = Mask(frozenset(), {FIRST: TRUE})


class Values:
    def __init__(self, b: Builder, shapes: Shapes, inputs: Mapping[Value, Value]) -> None:
        self.b, self.shapes, self.lanes = b, shapes, shapes.counts[LANES]
        self.inputs = dict(inputs)
        self.block = shapes.cfg.order[0]
        self._local: dict[tuple[Value, Copy], Value] = {}
        self._reduced: dict[object, Value] = {}
        # Masked blocks can be skipped, so values cross blocks in variables that LLVM promotes.
        self._slots: dict[tuple[object, Copy], Inst] = {}
        homes = shapes.cfg.homes
        self.exported: set[Value] = set()
        for inst in homes:
            assert isinstance(inst, Inst)
            for index, arg in enumerate(inst.args):
                user = inst.blocks[index] if inst.op == "phi" else homes[inst]
                self.exported.update(v for v in _read(arg) if homes.get(v, user) is not user)

    def start(self, block: Block) -> None:
        self.block, self._local, self._reduced = block, {}, {}

    def scrambled(self, value: Value) -> Axes:
        return frozenset(axis for axis, step in enumerate(self.shapes[value]) if step is None)

    def copies(self, axes: Axes) -> Iterator[Copy]:
        """In the order of the work-items."""
        ranges = (range(self.shapes.counts[axis] if axis in axes else 1) for axis in (2, 1, 0))
        return (copy[::-1] for copy in product(*ranges))

    def widen(self, type_: Type, axes: Axes) -> Type:
        return vector(type_, self.lanes) if LANES in axes else type_

    def slot(self, owner: object, copy: Copy, type_: Type) -> Inst:
        if (owner, copy) not in self._slots:
            self._slots[owner, copy] = self.b.alloca(max(type_.size, 1), type_.align)
        return self._slots[owner, copy]

    def define(self, value: Value, copy: Copy, merged: Value) -> None:
        self._local[value, copy] = merged
        if value in self.exported:
            self.b.store(merged, self.slot(value, copy, merged.type))

    def get(self, value: Value, copy: Copy, wide: bool) -> Value:
        """One copy of `value`: all its lanes if `wide`, or else the first."""
        b, shape, axes = self.b, self.shapes[value], self.scrambled(value)
        stored = project(copy, axes)
        result = self._local.get((value, stored)) or self.inputs.get(value)
        if result is None and isinstance(value, Inst):
            type_ = self.widen(value.type, axes)
            result = b.load(type_, self.slot(value, stored, type_))
        result = result or value
        distance = sum(index * (step or 0) for index, step in zip(copy, shape, strict=False))
        if not wide or LANES in axes:
            return b.binary("add", result, distance) if distance else result
        result = b.splat(result, self.lanes)
        if step := shape[LANES] or 0:
            return b.binary("add", result, self.ramp(value.type, step, distance))
        return b.binary("add", result, distance) if distance else result

    def ramp(self, type_: Type, step: int, start: int = 0) -> Value:
        return self.b.pack([const(type_, start + lane * step) for lane in range(self.lanes)])

    def mask(self, axes: Axes, part: Callable[[Copy], Value]) -> Mask:
        return Mask(axes, {copy: part(copy) for copy in self.copies(axes)})

    def spread(self, mask: Mask, axes: Axes, copy: Copy) -> Value:
        """One part of `mask`, as it stands among masks that vary along more `axes`."""
        part = mask.parts[project(copy, mask.axes)]
        return self.b.splat(part, self.lanes) if LANES in axes - mask.axes else part

    def needed(self, mask: Mask, axes: Axes, copy: Copy) -> Value:
        """Whether an active work-item uses this copy of something that varies along `axes`."""
        common = axes & mask.axes
        if not common:
            return TRUE
        key = id(mask), common, project(copy, common)
        if key not in self._reduced:
            self._reduced[key] = self.gather_mask(mask, common, copy)
        return self._reduced[key]

    def gather_mask(self, mask: Mask, axes: Axes, copy: Copy) -> Value:
        """`mask` as it stands where work-items that parted along its other axes have met again."""
        common = axes & mask.axes
        parts = (p for at, p in mask.parts.items() if project(at, common) == project(copy, common))
        merged = reduce(lambda x, y: self.b.binary("or", x, y), parts)
        if LANES in common:
            return merged
        return self.b.splat(self.across("or", merged), self.lanes if LANES in axes else 1)

    def across(self, op: str, flags: Value) -> Value:
        return flags if flags.type is I1 else self.b.call(f"llvm.vector.reduce.{op}", I1, flags)

    def anyone(self, mask: Mask) -> Value:
        return self.across(
            "or", reduce(lambda x, y: self.b.binary("or", x, y), mask.parts.values())
        )
