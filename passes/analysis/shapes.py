"""How each value and each branch differs between the work-items that a plan merges.

There are four axes: copies along each of the three dimensions, then the lanes. A value's shape
is its step along each axis: 0 if it is uniform, a constant if it is affine, and otherwise None.
"""

from collections import defaultdict
from dataclasses import dataclass
from math import gcd

from ..errors import Declined
from ..facts import Plan
from ..ir.builtins import Effect, effect
from ..ir.model import Block, Function, Inst, Value, number, wrap
from ..ir.rewrite import backward_slice
from .cfg import Cfg, Loop
from .integers import Integers, limits
from .regions import Level
from .residues import Residues

LANES = 3
Shape = tuple[int | None, ...]
Axes = frozenset[int]
UNIFORM: Shape = (0, 0, 0, 0)


@dataclass(frozen=True)
class Seating:
    """Where the work-items that one thread merges lie in the NDRange."""

    skew: int = 0  # the first lane's id is this much more than a multiple of the lanes
    threads: int = 1  # each copy of the lanes comes after that of so many threads
    whole: bool = False  # in the other dimensions, the first id is a multiple of the copies


class Shapes:
    """The function must have simple loops in LCSSA form, no switch and one return."""

    def __init__(self, function: Function, plan: Plan, seating: Seating | None = None) -> None:
        seating = seating or Seating()
        self.cfg = cfg = Cfg(function)
        if not cfg.reducible:
            raise Declined("it jumps into a loop")
        self.integers = Integers(cfg)
        self.levels = {loop: Level(cfg, loop) for loop in (cfg.top, *cfg.loops)}
        self.counts = (*plan.copies, plan.lanes)
        self._shapes: dict[Value, Shape] = {}
        multiples: dict[Value, int] = {}
        firsts: dict[Value, int] = {}
        for param in function.params:
            steps = [0] * 4
            if param.name.startswith(("item", "copy")):
                dim = int(param.name[-1])
                steps[dim] = 1
                if param.name == f"item{plan.lane_dim}":
                    steps[dim], steps[LANES] = plan.lanes * seating.threads, 1
                    multiples[param] = gcd(plan.lanes, seating.skew)
                elif param.name.startswith("item") and seating.whole:
                    firsts[param] = plan.copies[dim]
            elif param.name.startswith("slot"):
                dim = int(param.name[-1])
                steps[dim], steps[LANES] = plan.slot_step(dim), int(dim == plan.lane_dim)
                multiples[param] = plan.slot_run(dim)
            elif param.name == "lane":
                steps[LANES] = 1
            self._shapes[param] = tuple(
                s * (n > 1) for s, n in zip(steps, self.counts, strict=True)
            )
        # Both speak of the first lane: of every copy, and of the first one.
        self.residues = Residues(self.integers, multiples)
        self.first_residues = Residues(self.integers, multiples | firsts)
        self.masks: dict[Block, Axes] = defaultdict(frozenset)  # along which a block's mask varies
        self.splits: dict[tuple[Loop, Block], Axes] = {}  # the nodes where work-items part
        self.leaving: dict[Loop, Axes] = defaultdict(frozenset)  # loops left at different times
        self.joins: dict[Block, Axes] = defaultdict(frozenset)
        while self._propagate():
            self._diverge(cfg.top)

    def __getitem__(self, value: Value) -> Shape:
        return self._shapes.get(value, UNIFORM)

    def varying(self, value: Value) -> Axes:
        return frozenset(axis for axis, step in enumerate(self[value]) if step != 0)

    def follows_data(self, value: Value) -> bool:
        """Whether the lanes of `value` differ by something that they loaded."""
        inputs = backward_slice([value])
        return any(isinstance(v, Inst) and v.op == "load" and self[v][LANES] != 0 for v in inputs)

    def is_unflattened(self, value: Value) -> bool:
        """Whether `value` comes from the row or the column of a flat id."""
        parts = (v for v in backward_slice([value]) if getattr(v, "op", "") in ("udiv", "urem"))
        return any(self[v][LANES] != 0 for v in parts) and not self.follows_data(value)

    def is_resampled(self, value: Value) -> bool:
        """Whether `value` comes from coordinates that were worked out in floats, from the ids."""
        rounded = (v for v in backward_slice([value]) if getattr(v, "op", "").startswith("fpto"))
        return any(self[v][LANES] != 0 for v in rounded) and not self.follows_data(value)

    def _propagate(self) -> bool:
        changed = False
        for block in self.cfg.order:
            for inst in block.insts:
                new = self._phi(inst, block) if inst.op == "phi" else self._transfer(inst)
                old = self._shapes.get(inst)
                new = _meet(old, new) if old else new
                changed |= new != old
                self._shapes[inst] = new
        return changed

    def _diverge(self, loop: Loop) -> None:
        """Bring the masks of `loop` up to date, repeating while a change feeds back."""
        level, before = self.levels[loop], None
        while before != (state := (self.leaving[loop], self.masks[loop.header])):
            before = state
            for node in level.nodes:
                self.masks[node] |= self.masks[loop.header] | self.leaving[loop]
                if inner := level.inner.get(node):
                    self._diverge(inner)
                    parts = self.leaving[inner] if len(inner.exits) > 1 else frozenset()
                else:
                    parts = self.varying(node.end.args[0]) if node.end.args else frozenset()
                if parts:
                    self._split(level, node, parts)
        for target in loop.exits if self.leaving[loop] else ():
            self.joins[target] |= self.masks[loop.header]

    def _split(self, level: Level, node: Block, axes: Axes) -> None:
        self.splits[level.loop, node] = axes
        region = level.region(node)
        for each in region.nodes:
            self.masks[each] |= axes
        for each in region.joins:
            self.joins[each] |= axes
        if region.meeting is level.end and level.loop.parent:
            self.leaving[level.loop] |= axes

    def blended(self, block: Block) -> Axes:
        """The axes of the masks that choose between the values of this block's phis."""
        if not self.joins[block]:
            return frozenset()
        sources = self.cfg.sources[block]
        tests = (self.varying(arg) for source in sources for arg in source.end.args)
        return self.joins[block].union(*(self.masks[source] for source in sources), *tests)

    def _phi(self, phi: Inst, block: Block) -> Shape:
        blended = self.blended(block)
        known = [self[a] for a in phi.args if a in self._shapes or not isinstance(a, Inst)]
        if blended:  # a blend is done on whole vectors
            return _scrambled(blended.union(*map(self.varying, phi.args)))
        shape = known[0]
        for other in known:
            shape = _meet(shape, other)
        return shape

    def _transfer(self, inst: Inst) -> Shape:
        shapes = [self[arg] for arg in inst.args]
        if all(shape == UNIFORM for shape in shapes):
            return UNIFORM
        steps = [
            self._step(inst, axis, column) if any(step != 0 for step in column) else 0
            for axis, column in enumerate(zip(*shapes, strict=True))
        ]
        return tuple(step and wrap(step, inst.type.bits) for step in steps)

    def _step(self, inst: Inst, axis: int, steps: tuple[int | None, ...]) -> int | None:
        if None in steps or inst.type.kind != "int" or effect(inst) is not Effect.NONE:
            return None
        first, last, by = steps[0] or 0, steps[-1] or 0, number(inst.args[-1])
        match inst.op:
            case "add":
                return first + last
            case "sub":
                return first - last
            case "trunc" | "freeze":
                return first
            case "select":
                return last if first == 0 and steps[1] == last else None
            case "sext" | "zext":
                return first if self.extends_exactly(inst) else None
            case "mul" if by is not None:
                return first * by
            case "shl" if by is not None and 0 <= by < 64:
                return first << by
            case "xor" if by == -1:
                return -first
        return self._within_block(inst, first, by) if axis == LANES and by is not None else None

    def extends_exactly(self, cast: Inst) -> bool:
        """Whether no work-item, active or not, wraps before the cast. It is then a `sext`."""
        (value,), (least, most) = cast.args, limits(cast.args[0].type.bits)
        reach = sum(abs(s or 0) * (n - 1) for s, n in zip(self[value], self.counts, strict=True))
        low, high = self.integers.range(value)
        return least <= low - reach and high + reach <= most and (low >= 0 or cast.op == "sext")

    def _within_block(self, inst: Inst, step: int, by: int) -> int | None:
        """The lanes' step after an operation that treats an aligned block of numbers alike."""
        modulus, remainder = self.residues[inst.args[0]]
        last = remainder + step * (self.counts[LANES] - 1)
        block = 1 << (remainder ^ last).bit_length()
        if last < 0 or block > modulus:
            return None
        low = by % block
        match inst.op:
            case "udiv" | "urem" if by and not low:
                return step if inst.op == "urem" else 0
            case "lshr" | "ashr" if 0 <= by < 64 and block <= 1 << by:
                return 0
            case "and" if low in (0, block - 1):
                return step if low else 0
            case "or" | "xor" if not low:
                return step
        return None


def _meet(left: Shape, right: Shape) -> Shape:
    return tuple(a if a == b else None for a, b in zip(left, right, strict=True))


def _scrambled(axes: Axes) -> Shape:
    return tuple(None if axis in axes else 0 for axis in range(4))
