"""The control flow of merged work-items.

Branches that the work-items agree on stay branches. The blocks between a divergent branch and
the place where its sides meet run one after the other, each behind a test of its mask.
"""

from collections import defaultdict
from collections.abc import Mapping

from ..analysis.cfg import Loop
from ..analysis.regions import Level
from ..analysis.shapes import LANES, Axes, Shapes
from ..errors import Declined
from ..facts import Target
from ..ir.builder import Builder
from ..ir.model import TRUE, Block, Value, const
from ..ir.types import I1
from .operations import Operations
from .values import EVERYONE, Mask, Values


def merge(b: Builder, shapes: Shapes, inputs: Mapping[Value, Value], target: Target) -> None:
    """Emit the function of `shapes` at `b`. `inputs` are its parameters for the first work-item."""
    _Control(Values(b, shapes, inputs), target).run()


class _Control:
    def __init__(self, values: Values, target: Target) -> None:
        self.values, self.b, self.shapes = values, values.b, values.shapes
        self.operations = Operations(values, target)
        self.entries: dict[tuple[Loop, Block], Block] = defaultdict(self.b.new_block)
        self.following: dict[tuple[Loop, Block], Block] = {}
        self.guarded: set[Block] = set()
        for level in self.shapes.levels.values():
            self._chain(level)

    def _chain(self, level: Level) -> None:
        """Put the nodes of overlapping regions in one sequence, which ends where all meet."""
        loop = level.loop
        chains: list[set[Block]] = []
        splits = [node for node in level.nodes if (loop, node) in self.shapes.splits]
        for node in splits:
            nodes = set(level.region(node).nodes)
            self.guarded |= nodes
            touching = [chain for chain in chains if chain & nodes]
            chains = [c for c in chains if not c & nodes] + [nodes.union(*touching)]
        for chain in filter(None, chains):
            order = sorted(chain, key=level.rank.__getitem__)
            meeting = level.meetings[order[-1]]
            for node, after in zip(order, [*order[1:], meeting], strict=True):
                self.following[loop, node] = after
        for node in splits:
            inside = [target for target in level.targets(node) if level.stays(target)]
            first = min(inside, key=level.rank.__getitem__, default=level.end)
            self.following.setdefault((loop, node), first)

    def run(self) -> None:
        top = self.shapes.cfg.top
        self._level(top, EVERYONE)
        self.b.enter(self.entries[top, self.shapes.levels[top].end])

    def _level(self, loop: Loop, mask: Mask) -> None:
        """Emit one iteration of `loop`, for the work-items of `mask`."""
        b, level = self.b, self.shapes.levels[loop]
        self._clear(level)
        b.jump(self.entries[loop, loop.header])
        for node in level.nodes:
            b.enter(self.entries[loop, node])
            active = mask
            if node in self.guarded and node is not loop.header:
                active, body = self._load_mask(node), b.new_block()
                skip = self.entries[loop, self.following[loop, node]]
                b.branch(self.values.anyone(active), body, skip)
                b.enter(body)
            if inner := level.inner.get(node):
                self._loop(inner, active)
            else:
                self._block(loop, node, active)

    def _clear(self, level: Level) -> None:
        """Reset what skipped blocks leave unset, or it would stay live around the loop."""
        for node in level.nodes[1:]:
            if node in self.guarded:
                self._store_mask(node, None)
            if node in self.guarded or self.shapes.blended(node):
                owners = [(("arriving", phi), phi) for phi in node.phis if node not in level.inner]
                exported = (inst for inst in node.insts if inst in self.values.exported)
                kept = [(inst, inst) for inst in exported if node in self.guarded]
                for owner, value in [*owners, *kept]:
                    axes = self.values.scrambled(value)
                    type_ = self.values.widen(value.type, axes)
                    for copy in self.values.copies(axes) if type_.bits else ():
                        self.b.store(const(type_, 0), self.values.slot(owner, copy, type_))

    def _loop(self, loop: Loop, mask: Mask) -> None:
        b, again = self.b, self.b.new_block()
        if not self.shapes.leaving[loop]:
            b.jump(again)
            b.enter(again)
            self.entries[loop, self.shapes.levels[loop].end] = again
            self._level(loop, mask)
            return
        self._store_mask(loop, mask)
        b.jump(again)
        b.enter(again)
        live = self._load_mask(loop)
        self._store_mask(loop, None)
        self._level(loop, live)
        b.enter(self.entries[loop, self.shapes.levels[loop].end])
        done = self._leave(loop, loop.exits[0])
        b.branch(self.values.anyone(self._load_mask(loop)), again, done)

    def _block(self, loop: Loop, block: Block, mask: Mask) -> None:
        b, values, end = self.b, self.values, block.end
        values.start(block)
        for phi in block.phis:
            axes = values.scrambled(phi)
            type_ = values.widen(phi.type, axes)
            if axes and type_.scalar.kind not in ("int", "float"):
                raise Declined("its work-items choose between different images")
            for copy in values.copies(axes):
                values.define(phi, copy, b.load(type_, values.slot(("arriving", phi), copy, type_)))
        self.operations.block(block, mask)
        if (loop, block) in self.shapes.splits:
            for target, taken in zip(end.blocks, self._sides(mask, end.args[0]), strict=True):
                self._cross(block, target, taken)
            b.jump(self.entries[loop, self.following[loop, block]])
        elif end.args:
            edges = [b.new_block(), b.new_block()]
            b.branch(values.get(end.args[0], (0, 0, 0), wide=False), *edges)
            for edge, target in zip(edges, end.blocks, strict=True):
                b.enter(edge)
                self._cross(block, target, mask)
                b.jump(self._route(loop, block, target))
        elif end.blocks:
            self._cross(block, end.blocks[0], mask)
            b.jump(self._route(loop, block, end.blocks[0]))
        else:
            b.jump(self._route(loop, block, loop.header))

    def _sides(self, mask: Mask, condition: Value) -> list[Mask]:
        b, values = self.b, self.values
        axes = mask.axes | self.shapes.varying(condition)

        def side(flip: int) -> Mask:
            def part(copy: tuple[int, ...]) -> Value:
                test = b.binary("xor", values.get(condition, copy, LANES in axes), flip)
                return b.binary("and", values.spread(mask, axes, copy), test)

            return values.mask(axes, part)

        return [side(0), side(1)]

    def _route(self, loop: Loop, node: Block, target: Block) -> Block:
        """Where control goes once the work-items at `node` have taken the edge to `target`."""
        level = self.shapes.levels[loop]
        if (loop, node) in self.following:
            return self.entries[loop, self.following[loop, node]]
        if level.stays(target):
            return self.entries[loop, target]
        return self.entries[loop, level.end] if target is loop.header else self._leave(loop, target)

    def _leave(self, loop: Loop, target: Block) -> Block:
        assert loop.parent
        return self._route(loop.parent, loop.header, target)

    def _cross(self, source: Block, target: Block, mask: Mask) -> None:
        """Hand the phi values and the work-items of one edge to its target."""
        b, values = self.b, self.values
        blend = bool(self.shapes.blended(target))
        for phi in target.phis:
            axes, value = values.scrambled(phi), phi.args[phi.blocks.index(source)]
            for copy in values.copies(axes):
                new = values.get(value, copy, LANES in axes)
                slot = values.slot(("arriving", phi), copy, new.type)
                if blend:
                    taken = values.spread(mask, mask.axes, copy)
                    new = new if taken == TRUE else b.select(taken, new, b.load(new.type, slot))
                b.store(new, slot)
        loop = self.shapes.cfg.loop_of[source]
        if target is loop.header:
            if self.shapes.leaving[loop]:
                self._store_mask(loop, mask)
        elif target in self.guarded:
            self._store_mask(target, mask, add=True)

    def _mask_axes(self, owner: Block | Loop) -> Axes:
        return self.shapes.masks[owner.header if isinstance(owner, Loop) else owner]

    def _load_mask(self, owner: Block | Loop) -> Mask:
        axes = self._mask_axes(owner)
        type_ = self.values.widen(I1, axes)
        slot = self.values.slot
        return self.values.mask(axes, lambda copy: self.b.load(type_, slot(owner, copy, type_)))

    def _store_mask(self, owner: Block | Loop, mask: Mask | None, add: bool = False) -> None:
        b, values, axes = self.b, self.values, self._mask_axes(owner)
        type_ = values.widen(I1, axes)
        for copy in values.copies(axes):
            part = values.gather_mask(mask, axes, copy) if mask else const(type_, 0)
            slot = values.slot(owner, copy, type_)
            b.store(b.binary("or", b.load(type_, slot), part) if add else part, slot)
