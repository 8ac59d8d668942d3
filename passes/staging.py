"""Makes a loop read its feeds from tiles in local memory, a chunk of turns at a time.

Each work-item does the same arithmetic in the same order. Every work-item of the group must reach
the loop, as in the interior, so a tile holds only elements that the original reads.

The body gains parameters: `tiles`, the local array; `slot*`, a work-item's place in a tile; and
`working`, which is 0 in the threads that only help to load. `tiles.expand_loading` does the rest.

A box of work-items that crosses the end of the interior is moved back into it, so that it is staged
too. Its work-items below `first*` belong to the box before, and write nothing.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from .analysis.cfg import Cfg
from .analysis.feeds import FedLoop, fed_loops
from .analysis.integers import Integers
from .analysis.memory import accesses, written
from .analysis.regions import Level
from .analysis.relevance import steering
from .errors import Declined
from .facts import Plan
from .ir.builder import Builder
from .ir.builtins import FETCH, STAGE
from .ir.model import TRUE, Block, Const, Function, Inst, Param, Value, clone_blocks, const
from .ir.rewrite import rewrite, roots, sort_blocks
from .ir.types import I32, LOCAL, PRIVATE, VOID, pointer
from .tiles import Layout, lay_out


def stage(function: Function, plan: Plan, room: int, last: Mapping[int, int]) -> Layout:
    """The function must be flattened. `room` is the bytes of local memory that it may use.

    `last` has the dimensions in which a box can be moved back, with the id that it then starts at.
    """
    cfg = Cfg(function)
    spine = set(Level(cfg, cfg.top).spine()) if cfg.reducible else set()
    usable = (each for each in fed_loops(function, Integers(cfg)) if each.loop.header in spine)
    fed = next((each for each in usable if each.trips >= plan.stage), None)
    if fed is None:
        raise Declined("it has no loop whose data can be staged")
    repeatable = not steering(function) & written(function)
    if plan.helpers > 1 and not repeatable:
        raise Declined("its helpers would act on data that is changing")
    layout = replace(lay_out(fed.feeds.values(), plan, room), last=last if repeatable else {})
    _Staging(function, cfg, fed, plan, layout).run()
    firsts = {dim: Param(I32, f"first{dim}") for dim in layout.last}
    function.params += firsts.values()

    def own(b: Builder) -> Value:
        result: Value = TRUE
        for dim, first in firsts.items():
            result = b.binary("and", result, b.compare("sge", function.param(f"item{dim}"), first))
        return result

    _guard_writes(function, function.insts(), own)
    return layout


def _guard_writes(
    function: Function, insts: Iterable[Inst], condition: Callable[[Builder], Value]
) -> None:
    writes = {
        access.inst
        for inst in insts
        for access in accesses(inst)
        if access.writes
        and any(r.type.space != PRIVATE or r.type.kind == "opaque" for r in roots(access.address))
    }

    def visit(b: Builder, inst: Inst) -> Value | None:
        if inst not in writes:
            return None
        b.either(condition(b), lambda: b.append(inst))
        return inst

    rewrite(function, visit)


class _Staging:
    def __init__(
        self, function: Function, cfg: Cfg, fed: FedLoop, plan: Plan, layout: Layout
    ) -> None:
        self.function, self.fed, self.plan, self.layout = function, fed, plan, layout
        self.header, (self.latch,), (self.exit,) = fed.loop.header, fed.loop.latches, fed.loop.exits
        self.blocks = [block for block in cfg.order if block in fed.loop.blocks]
        self.before = cfg.idom[self.header]
        self.earlier = [
            inst
            for block in cfg.order
            if self.header not in cfg.ancestors(block)
            for inst in block.insts
        ]
        self.tiles, self.flag = Param(pointer(LOCAL), "tiles", align=16), Param(I32, "working")
        self.slots = [Param(I32, f"slot{dim}", limit=1 << 16) for dim in range(3)]
        function.params += [self.tiles, self.flag, *self.slots]

    def _working(self, b: Builder) -> Value:
        return b.compare("ne", self.flag, 0) if self.plan.helpers > 1 else TRUE

    def run(self) -> None:
        b, phis = Builder(self.function), self.header.phis
        self.before.end.blocks = [b.block]
        chunks, left = divmod(self.fed.trips, self.plan.stage)
        b.call(FETCH, VOID, const(I32, 0))
        starts = [phi.args[phi.blocks.index(self.before)] for phi in phis]
        starts += [Const(phi.type, None) for phi in self.exit.phis]
        entry = b.block
        with b.repeat(const(I32, chunks)) as chunk:
            carried = [b.phi([(start, entry)]) for start in starts]
            buffer = b.binary("and", chunk, self.layout.buffers - 1)
            buffer = b.binary("mul", buffer, self.layout.size)
            following = b.call("llvm.smin", I32, b.binary("add", chunk, 1), const(I32, chunks - 1))
            b.call(STAGE, VOID, buffer, following)
            results = b.choose(
                self._working(b), lambda: self._turns(b, carried, buffer), lambda: carried
            )
            for phi, result in zip(carried, results, strict=True):
                phi.args.append(result)
                phi.blocks.append(b.block)
        onward, done = b.new_block(), b.new_block()
        b.branch(self._working(b), onward, done)
        done.insts.append(Inst(VOID, "ret", []))
        b.enter(onward)
        # The original loop stays for the turns that do not fill a chunk.
        target, source = (self.header, self.before) if left else (self.exit, self.latch)
        for phi, value in zip(target.phis, results[0 if left else len(phis) :], strict=False):
            at = phi.blocks.index(source)
            phi.args[at], phi.blocks[at] = value, onward
        b.jump(target)
        sort_blocks(self.function)
        # Up to the loop, helpers repeat another thread's work.
        _guard_writes(self.function, self.earlier, self._working)

    def _turns(self, b: Builder, carried: list[Inst], buffer: Value) -> list[Value]:
        """One chunk of the loop. Returns what its header's phis, then its exit's, would get."""
        values: dict[Value, Value] = {}
        copies = clone_blocks(self.blocks, values)
        self.function.blocks += copies.values()
        header, latch = copies[self.header], copies[self.latch]
        for phi, start in zip(header.phis, carried, strict=False):
            at = phi.blocks.index(self.before)
            phi.args[at], phi.blocks[at] = start, b.block
        turn = Inst(I32, "phi", [const(I32, 0)], blocks=[b.block])
        header.insts.insert(0, turn)
        b.jump(header)
        for block in copies.values():
            self._read_tiles(block, {values[i]: i for i in self.fed.feeds}, turn, buffer)
        latch.insts.pop()
        b.enter(latch)
        turn.args.append(b.binary("add", turn, 1))
        turn.blocks.append(latch)
        after = b.new_block()
        b.branch(b.compare("slt", turn.args[1], self.plan.stage), header, after)
        b.enter(after)
        ends = (p.args[p.blocks.index(self.latch)] for p in (*self.header.phis, *self.exit.phis))
        return [values.get(value, value) for value in ends]

    def _read_tiles(
        self, block: Block, loads: dict[Value, Inst], turn: Value, buffer: Value
    ) -> None:
        insts, block.insts = block.insts, []
        b = Builder(self.function, block)
        for inst in insts:
            if inst in loads:
                tile = self.layout.tiles[self.fed.feeds[loads[inst]]]
                place = b.offset(b.offset(self.tiles, buffer), tile.start)
                if tile.dim is not None:
                    place = b.offset(place, self.slots[tile.dim], tile.item_stride)
                inst.args, inst.align = [b.offset(place, turn, tile.turn_stride)], inst.type.size
            block.insts.append(inst)
