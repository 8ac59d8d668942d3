"""Where a staged loop's data lies in local memory, and how a work-group brings it there."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from math import gcd, prod

from .analysis.feeds import Feed
from .errors import Declined
from .facts import ONES, Plan
from .ir.builder import Builder
from .ir.builtins import FETCH, STAGE
from .ir.model import Function, Global, Inst, Value, const
from .ir.rewrite import rewrite
from .ir.types import I32, LOCAL, Type, pointer, vector
from .threads import barrier

_ACCESS = 16  # bytes that one instruction moves, and the padding that keeps rows in other banks
_MOST_HELD = 256  # bytes that a thread holds in registers, on their way to local memory


@dataclass(frozen=True)
class Tile:
    """One feed's elements for a box of work-items and `Plan.stage` turns. Strides are in bytes."""

    feed: Feed
    dim: int | None
    items: int
    start: int
    item_stride: int
    turn_stride: int


@dataclass(frozen=True)
class Layout:
    tiles: Mapping[Feed, Tile]
    size: int
    buffers: int  # with two, the next tiles are written while others still read the last
    last: Mapping[int, int] = field(default_factory=dict)  # as `staging.stage` takes it


def lay_out(feeds: Iterable[Feed], plan: Plan, room: int) -> Layout:
    group, tiles, size = plan.group or ONES, {}, 0
    if any(count.bit_count() != 1 for count in (*group, *plan.tile, plan.stage, plan.helpers)):
        raise Declined("tiles must have sides that are powers of two")
    for feed in dict.fromkeys(feeds):
        (dim,), unit = feed.dims or (None,), feed.type.size
        items = 1 if dim is None else plan.tile[dim] * group[dim]
        along_turns = feed.step == unit
        # A thread's wide reads take several of its work-items, or else several turns.
        if dim is None or (along_turns and plan.tile[dim] * unit < _ACCESS):
            strides = plan.stage * unit + _ACCESS, unit
        else:
            strides = unit, items * unit + _ACCESS * along_turns
        tiles[feed] = Tile(feed, dim, items, size, *strides)
        size += max(items * strides[0], plan.stage * strides[1])
        size += -size % _ACCESS
    if size > min(room, _MOST_HELD * prod(group) * plan.helpers):
        raise Declined("its tiles would not fit in local memory")
    return Layout(tiles, size, 2 if 2 * size <= room else 1)


def local_array(layout: Layout) -> Global:
    return Global(pointer(LOCAL), "tiles", layout.size * layout.buffers, _ACCESS)


def expand_loading(
    function: Function, layout: Layout, plan: Plan, thread: Value, corner: Mapping[str, Value]
) -> None:
    """Replace the calls that staging left. `corner` has the parameters of the box's first item."""
    loaders = [_Loader(tile, layout, plan, thread, corner) for tile in layout.tiles.values()]

    def visit(b: Builder, inst: Inst) -> Value | None:
        if inst.callee == FETCH:
            for loader in loaders:
                loader.fetch(b, inst.args[0])
        elif inst.callee == STAGE:
            if layout.buffers == 1:
                barrier(b)
            for loader in loaders:
                loader.store(b, inst.args[0])
            # The next chunk travels while this one is worked on. Ahead of the barrier, its loads
            # are not moved down to their uses.
            for loader in loaders:
                loader.fetch(b, inst.args[1])
            barrier(b)
        else:
            return None
        return inst

    rewrite(function, visit)


class _Loader:
    """Neighbouring threads take neighbouring pieces of a tile, as it lies in global memory."""

    def __init__(
        self, tile: Tile, layout: Layout, plan: Plan, thread: Value, corner: Mapping[str, Value]
    ) -> None:
        self.tile, self.plan, self.thread, self.corner = tile, plan, thread, corner
        feed, size = tile.feed, tile.feed.type.size
        self.stride = 0 if tile.dim is None else feed.stride(tile.dim)
        self.along_turns = not self.stride or abs(feed.step) < abs(self.stride)
        near, far = (feed.step, self.stride) if self.along_turns else (self.stride, feed.step)
        length = plan.stage if self.along_turns else tile.items
        apart = gcd(tile.items, layout.last.get(tile.dim or 0, 0))
        starts = (f * (apart if name.startswith("item") else 1) for name, f in feed.terms)
        base = getattr(corner[feed.base], "align", 1)
        aligned = gcd(_ACCESS, base, feed.constant, far, length * size, *starts)
        if not self.along_turns and tile.dim == plan.lane_dim and plan.lanes > 1:
            aligned = gcd(aligned, plan.lanes * size)
        self.width = max(1, min(aligned // size, 4)) if near == size else 1
        self.type: Type = vector(feed.type, self.width) if self.width > 1 else feed.type
        self.columns = length // self.width
        self.pieces = tile.items * plan.stage // self.width
        self.threads = prod(plan.group or ONES) * plan.helpers
        self.held: list[Value] = []

    def _rounds(self, b: Builder) -> Iterator[list[tuple[Value, Value]]]:
        """Items and turns that add up to each piece's. They share no bit, so slots add too."""
        own = b.binary("and", self.thread, self.pieces - 1)
        for first in range(0, self.pieces, self.threads):
            parts = []
            for number in (own, const(I32, first)):
                row = b.binary("udiv", number, self.columns)
                column = b.binary("mul", b.binary("urem", number, self.columns), self.width)
                parts.append((row, column) if self.along_turns else (column, row))
            yield parts

    def fetch(self, b: Builder, chunk: Value) -> None:
        feed = self.tile.feed

        def total(*pairs: tuple[Value, int]) -> Value:
            result: Value = const(feed.index_type, 0)
            for value, factor in pairs:
                term = b.binary("mul", b.resize(value, feed.index_type), factor)
                result = b.binary("add", result, term)
            return result

        origin = total(*((self.corner[name], factor) for name, factor in feed.terms))
        origin = b.binary("add", origin, feed.constant)
        origin = b.binary("add", origin, total((chunk, self.plan.stage * feed.step)))
        for index, parts in enumerate(self._rounds(b)):
            own, further = (total((item, self.stride), (turn, feed.step)) for item, turn in parts)
            place = b.offset(
                b.offset(self.corner[feed.base], b.binary("add", origin, own)), further
            )
            if index == len(self.held):
                self.held.append(b.alloca(self.type.size, self.type.align))
            align = self.type.size if self.width > 1 else feed.align
            b.store(b.load(self.type, place, align), self.held[index])

    def _slot(self, b: Builder, item: Value) -> Value:
        plan, dim = self.plan, self.tile.dim
        if dim is None or plan.slot_step(dim) == 1:
            return item
        thread, within = (b.binary(op, item, plan.tile[dim]) for op in ("udiv", "urem"))
        copy, lane = (b.binary(op, within, plan.lanes) for op in ("udiv", "urem"))
        first = b.binary("add", b.binary("mul", thread, plan.lanes), lane)
        return b.binary("add", first, b.binary("mul", copy, plan.slot_step(dim)))

    def store(self, b: Builder, buffer: Value) -> None:
        tile = self.tile
        apart = tile.turn_stride if self.along_turns else tile.item_stride

        def store_all() -> None:
            for held, parts in zip(self.held, self._rounds(b), strict=True):
                place = b.offset(b.offset(self.corner["tiles"], buffer), tile.start)
                for item, turn in parts:
                    place = b.offset(place, self._slot(b, item), tile.item_stride)
                    place = b.offset(place, turn, tile.turn_stride)
                value = b.load(self.type, held)
                whole = apart == tile.feed.type.size
                for index, part in enumerate([value] if whole else b.split(value)):
                    b.store(part, b.offset(place, index * apart))

        if self.pieces < self.threads:
            b.either(b.compare("ult", self.thread, self.pieces), store_all)
        else:
            store_all()
