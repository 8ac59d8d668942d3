"""Builds the kernel proper: maps the driver's work-items onto the launch's, and runs the body."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from math import prod

from .analysis.shapes import Seating
from .errors import Declined
from .facts import ONES, Facts, Grid, Plan, Target, Triple, padded, times
from .images import describe_images
from .interior import Condition, Row
from .ir.builder import Builder
from .ir.model import TRUE, Block, Function, Global, Inst, Param, Value, clone_blocks, const
from .ir.rewrite import sort_blocks
from .ir.types import I32, I64, VOID
from .merge.control import merge
from .private_arrays import spread_private_arrays
from .regrid import Extent
from .tables import Cell, all_match
from .threads import query, thread_number
from .tiles import Layout, expand_loading, local_array


def choose_grid(facts: Facts, plan: Plan, target: Target, cooperative: bool) -> Grid:
    tile, local = plan.tile, padded(facts.local_size)
    if cooperative:
        if any(size % part for size, part in zip(local, tile, strict=True)):
            raise Declined("the plan does not divide its work-group")
        x, y, z = (size // part for size, part in zip(local, tile, strict=True))
        if plan.regroups and not target.gpu:
            return Grid(local, ONES, serial=(x, y, z), cooperative=True)
        return Grid(tile, (x, y, z), cooperative=True)
    if not plan.regroups:
        return Grid(ONES, local if facts.local_size else None)
    group = plan.group or ONES
    if target.gpu:
        return Grid(tile, group, helpers=plan.helpers)
    # CPU drivers loop over a group's work-items inside the kernel's own loops, which is slow.
    return Grid(times(tile, group), ONES, serial=group)


@dataclass(frozen=True)
class Bodies:
    """The work-item's code, and a simpler form that is right where `conditions` hold."""

    general: Function
    interior: Function | None = None
    conditions: Sequence[Condition] = ()
    rows: Mapping[Row, str] = field(default_factory=dict)  # further parameters of the interior
    layout: Layout | None = None  # of the tiles that the interior reads
    cells: list[Cell] = field(default_factory=list)  # what it takes the tables to hold


def build_kernel(
    choices: Sequence[Bodies],
    extent: Extent | None,
    facts: Facts,
    plan: Plan,
    grid: Grid,
    target: Target,
) -> Function:
    """It runs the first of `choices` whose cells match.

    `extent` is that of a grid-stride loop, if the bodies are one iteration of it.
    """
    return _Kernel(choices[-1].general, facts, plan, grid, target).build(choices, extent)


class _Kernel:
    def __init__(self, body: Function, facts: Facts, plan: Plan, grid: Grid, target: Target):
        self.plan, self.grid, self.target = plan, grid, target
        params = [replace(p) for p in body.params if not p.name.startswith(("item", "group"))]
        self.function = Function(params, [])
        self.b = Builder(self.function)
        self.inputs: dict[str, Value] = {param.name: param for param in params}
        self.arrays: dict[tuple[int, int], Global] = {}  # by size, and place among those of it
        self.sizes = (*facts.global_size, 1, 1)[:3]
        for dim, size in enumerate(self.sizes):
            if size is not None:
                self.inputs[f"size{dim}"] = const(I32, size)
        self.inputs |= describe_images(self.b, self.inputs, target)
        self.inputs |= dict.fromkeys(("copy0", "copy1", "copy2", "lane"), const(I32, 0))
        # Neighbouring threads of a GPU take neighbouring lanes, so that each copy coalesces.
        spreads = target.gpu and not plan.stage and plan.copies[plan.lane_dim] > 1
        threads = padded(grid.local_size)[plan.lane_dim] if spreads else 1
        self.seating = Seating(threads=threads, whole=target.gpu and not plan.stage)

    def _first(self, thread: Value, dim: int, covers: int) -> Value:
        """The first work-item of the thread with this id."""
        b, first = self.b, self.b.binary("mul", thread, covers)
        if dim != self.plan.lane_dim or self.seating.threads == 1:
            return first
        own = b.binary("urem", thread, self.seating.threads)
        return b.binary("sub", first, b.binary("mul", own, covers - self.plan.lanes))

    def _reach(self, plan: Plan) -> Triple:
        """The block of work-items that holds all those of one thread."""
        x, y, z = (self.seating.threads if dim == plan.lane_dim else 1 for dim in range(3))
        return times(plan.tile, (x, y, z))

    def _query(self, name: str, dim: int) -> Value:
        if self.sizes[dim] == 1 == padded(self.grid.local_size)[dim]:
            return const(I32, 0)
        return query(self.b, name, dim)

    def _ids(self) -> list[Value]:
        """The driver's global ids, renumbered so that a warp lies along the lanes' dimension."""
        b, plan, group = self.b, self.plan, padded(self.grid.local_size)
        if not (self.target.gpu and plan.regroups and (plan.lane_dim or plan.stage)):
            return [self._query("get_global_id", dim) for dim in range(3)]
        rest = self.thread = thread_number(b, self.grid.threads)
        self.inputs["working"] = b.cast("zext", b.compare("ult", rest, prod(group)), I32)
        ids = {}
        for dim in sorted(range(3), key=lambda dim: dim != plan.lane_dim):
            own, rest = (b.binary(op, rest, group[dim]) for op in ("urem", "udiv"))
            first = b.binary("mul", self._query("get_group_id", dim), group[dim])
            ids[dim] = b.binary("add", first, own)
            self.inputs[f"slot{dim}"] = b.binary("mul", own, plan.slot_run(dim))
        return [ids[dim] for dim in range(3)]

    def _ragged(self, step: Triple) -> list[int]:
        """The dimensions whose end can fall inside a block of `step` work-items."""
        if self.grid.cooperative or not self.plan.regroups:
            return []
        return [d for d, size in enumerate(self.sizes) if not size or size % step[d]]

    @contextmanager
    def _rounds(self, extent: Extent | None) -> Iterator[Value]:
        """Yields how far to move the ids, as often as it takes to cover a run-time extent."""
        b = self.b
        if extent is None or extent[1] is None:
            yield const(I32, 0)
            return
        count = b.binary("add", b.resize(self.inputs[extent[1]], I64), extent[0])
        self.inputs["size0"] = size = b.resize(b.call("llvm.smax", I64, count, const(I64, 0)), I32)
        covered = self.grid.sizes((self.grid.span,))[0][0] * self.grid.covers[0]
        with b.repeat(b.binary("udiv", b.binary("add", size, covered - 1), covered)) as turn:
            yield b.binary("mul", turn, covered)

    def build(self, choices: Sequence[Bodies], extent: Extent | None) -> Function:
        b, grid, tile, box = self.b, self.grid, self.plan.tile, self.grid.box(self.plan)
        with ExitStack() as loops:
            starts = loops.enter_context(self._rounds(extent)), const(I32, 0), const(I32, 0)
            ids = [] if grid.cooperative else self._ids()
            if layout := choices[-1].layout:
                self.inputs["tiles"] = local_array(layout)
            corner = dict(self.inputs)
            for dim in (2, 1, 0):
                group = self._query("get_group_id", dim)
                if not grid.cooperative:
                    first = self._first(ids[dim], dim, grid.covers[dim])
                    turn = loops.enter_context(b.repeat(grid.serial[dim]))
                    item = b.binary("add", first, b.binary("mul", turn, tile[dim]))
                    lowest = item if box == tile else b.binary("mul", group, box[dim])
                elif self.plan.regroups and not self.target.gpu:  # `serialize` supplies the loops
                    self.function.params.append(Param(I32, f"turn{dim}", limit=grid.serial[dim]))
                    item, lowest = b.binary("mul", self.function.params[-1], tile[dim]), starts[1]
                else:
                    item = self._first(self._query("get_local_id", dim), dim, tile[dim])
                    lowest = starts[1]
                self.inputs[f"item{dim}"] = b.binary("add", item, starts[dim])
                corner[f"item{dim}"] = b.binary("add", lowest, starts[dim])
                self.inputs[f"group{dim}"] = corner[f"group{dim}"] = group
            self.moved = self._move_back(layout.last if layout else {}, corner)
            self._choose(choices, corner)
        b.emit("ret", VOID)
        sort_blocks(self.function)
        if layout:
            expand_loading(self.function, layout, self.plan, self.thread, corner)
        return self.function

    def _move_back(self, last: Mapping[int, int], corner: dict[str, Value]) -> dict[str, Value]:
        """Moves `corner` if its box crosses the interior's end. Returns the ids that go with it."""
        b, ids = self.b, {}
        for dim, start in last.items():
            name, box = f"item{dim}", self.grid.box(self.plan)[dim]
            ids[f"first{dim}"] = first = corner[name]
            back = b.select(
                b.compare("eq", first, start + -start % box),
                const(I32, -start % box),
                const(I32, 0),
            )
            corner[name], ids[name] = (b.binary("sub", v, back) for v in (first, self.inputs[name]))
        return ids

    def _choose(self, choices: Sequence[Bodies], corner: Mapping[str, Value]) -> None:
        first, *others = choices
        matching = all_match(self.b, first.cells, self.inputs)
        otherwise = partial(self._choose, others, corner)
        self.b.either(matching, partial(self._either_body, first, corner), otherwise)

    def _either_body(self, bodies: Bodies, corner: Mapping[str, Value]) -> None:
        b, plan, grid = self.b, self.plan, self.grid
        ragged = self._ragged(times(grid.box(plan), grid.serial))
        conditions = list(bodies.conditions)
        # Where a group loads tiles, all of it must take the same way.
        cut = ragged if bodies.layout else self._ragged(self._reach(plan))
        if bodies.interior is None or not (conditions or cut or bodies.rows):
            self._if_in_range(bodies.interior or bodies.general, plan, ragged)
            return
        conditions += [(((f"item{d}", -1), (f"size{d}", 1)), -grid.box(plan)[d]) for d in ragged]
        rows = {
            name: b.binary("udiv", b.resize(self._sum(ids, corner), I32), length)
            for (ids, length), name in bodies.rows.items()
        }
        inside: Value = TRUE
        for condition in conditions:
            total = self._sum(condition, {**corner, **rows})
            inside = b.binary("and", inside, b.compare("sge", total, 0))
        last = bodies.layout.last if bodies.layout else {}
        skew = last.get(plan.lane_dim, 0)
        fast = partial(self._run, bodies.interior, plan, self.moved | rows, skew)
        general = _guarded(bodies.general, "sge", "edge", list(last), "or")
        border = partial(self._border, general, ragged)
        if grid.helpers > 1:
            border = partial(b.either, b.compare("ne", self.inputs["working"], 0), border)
        if not last:
            b.either(inside, fast, border)
            return
        b.either(inside, fast)
        left = b.binary("xor", inside, TRUE)  # a box that moved back has left its end undone
        for dim, start in last.items():
            end = const(I32, start + grid.box(plan)[dim])
            self.inputs[f"edge{dim}"] = b.select(inside, end, const(I32, 0))
            left = b.binary("or", left, b.compare("sgt", self.moved[f"first{dim}"], start))
        b.either(left, border)

    def _sum(self, condition: Condition, values: Mapping[str, Value]) -> Value:
        b, (terms, constant) = self.b, condition
        total: Value = const(I64, constant)
        for name, factor in terms:
            total = b.binary("add", total, b.binary("mul", b.resize(values[name], I64), factor))
        return total

    def _border(self, body: Function, ragged: list[int]) -> None:
        """On a CPU the border takes one vector at a time, which keeps its code small."""
        b, plan, name = self.b, self.plan, f"item{self.plan.lane_dim}"
        turns = 1 if self.target.gpu or self.grid.cooperative else plan.copies[plan.lane_dim]
        x, y, z = (n // turns if d == plan.lane_dim else n for d, n in enumerate(plan.copies))
        first = self.inputs[name]
        with b.repeat(turns) as turn:
            self.inputs[name] = b.binary("add", first, b.binary("mul", turn, plan.lanes))
            self._if_in_range(body, replace(plan, copies=(x, y, z)), ragged)
        self.inputs[name] = first

    def _if_in_range(self, body: Function, plan: Plan, ragged: list[int]) -> None:
        b = self.b
        begun: Value = TRUE
        for dim in ragged:
            within = b.compare("slt", self.inputs[f"item{dim}"], self.inputs[f"size{dim}"])
            begun = b.binary("and", begun, within)
        cut = [dim for dim in self._ragged(self._reach(plan)) if plan.tile[dim] > 1]
        b.either(begun, partial(self._run, _guarded(body, "slt", "size", cut, "and"), plan, {}))

    def _shared_arrays(self, body: Function) -> Iterator[tuple[Value, Value]]:
        """A work-group runs only one body, so they all use the same local memory."""
        seen: Counter[int] = Counter()
        for own in (each for each in body.globals() if each.data is None):
            seen[own.size] += 1
            shared = self.arrays.setdefault((own.size, seen[own.size]), replace(own))
            shared.align = max(shared.align, own.align)
            yield own, shared

    def _run(self, body: Function, plan: Plan, moved: Mapping[str, Value], skew: int = 0) -> None:
        inputs, body = {**self.inputs, **moved}, body.clone()
        body.substitute(dict(self._shared_arrays(body)))
        if self.plan.regroups:
            shapes = spread_private_arrays(body, plan, replace(self.seating, skew=skew))
            merge(self.b, shapes, {p: inputs[p.name] for p in body.params}, self.target)
            return
        copies = clone_blocks(body.blocks, {p: inputs[p.name] for p in body.params})
        self.b.jump(copies[body.blocks[0]])
        self.b.enter(self.b.new_block())
        for block in copies.values():
            self.function.blocks[0].insts[:0] = [i for i in block.insts if i.op == "alloca"]
            block.insts = [inst for inst in block.insts if inst.op != "alloca"]
            if block.end.op == "ret":
                block.insts[-1] = Inst(VOID, "br", [], blocks=[self.b.block])
        self.function.blocks += copies.values()


def _guarded(body: Function, predicate: str, bound: str, dims: list[int], join: str) -> Function:
    """`body`, for the work-items whose ids compare so with the parameters named after `bound`."""
    if not dims:
        return body
    body = body.clone()
    known = {param.name for param in body.params}
    body.params += [Param(I32, f"{bound}{dim}") for dim in dims if f"{bound}{dim}" not in known]
    first, b, done = body.blocks[0], Builder(body), Block([Inst(VOID, "ret", [])])
    tests = (b.compare(predicate, body.param(f"item{d}"), body.param(f"{bound}{d}")) for d in dims)
    b.branch(reduce(partial(b.binary, join), tests), first, done)
    for block in body.blocks:
        if block.end.op == "ret":
            block.insts[-1] = Inst(VOID, "br", [], blocks=[done])
    body.blocks = [b.block, *body.blocks[:-1], done]
    return body
