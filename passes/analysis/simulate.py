"""Works out the addresses of every work-item, where reasoning about affine forms falls short.

Loaded data and unbound scalars are unknown. A branch on them goes both ways, and an address that
depends on them counts as a collision, so the answer holds for every launch that the facts admit.
"""

import operator
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from math import gcd, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..addresses import address_of
from ..ir.builtins import Effect, effect
from ..ir.model import FALSE, TRUE, Block, Function, Inst, Value, number
from ..ir.rewrite import backward_slice
from ..ir.types import LOCAL
from .cfg import Cfg, Loop
from .memory import Access, accesses

Numbers = NDArray[np.int64]
Flags = NDArray[np.bool_]
_MOST_ITEMS = 1 << 24
_MOST_CELLS = 1 << 27
_LOCAL_ROOM = 1 << 24  # bytes; more than any device has
_NOBODY, _SEVERAL = -1, -2
_MOST_WORK = 1 << 29  # work-items times instructions
_SIGNED: dict[str, Callable[..., Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "and": operator.and_,
    "or": operator.or_, "xor": operator.xor, "shl": operator.lshift, "ashr": operator.rshift,
    "srem": np.fmod, "sdiv": lambda a, b: (a - np.fmod(a, b)) // b,
    "llvm.smin": np.minimum, "llvm.smax": np.maximum, "select": np.where,
    "sext": np.positive, "trunc": np.positive, "freeze": np.positive,
    "eq": operator.eq, "ne": operator.ne,
    "slt": operator.lt, "sle": operator.le, "sgt": operator.gt, "sge": operator.ge,
}  # fmt: skip
_UNSIGNED: dict[str, Callable[..., Any]] = {
    "lshr": operator.rshift, "udiv": operator.floordiv, "urem": operator.mod, "zext": np.positive,
    "llvm.umin": np.minimum, "llvm.umax": np.maximum,
    "ult": operator.lt, "ule": operator.le, "ugt": operator.gt, "uge": operator.ge,
}  # fmt: skip


class _Doubt(Exception):
    pass


@dataclass(frozen=True, eq=False)
class _Touch:
    access: Access
    base: Value
    places: Numbers
    items: Numbers


@dataclass(frozen=True)
class _Arrival:
    mask: Flags
    phis: dict[Value, Numbers | None]
    touches: frozenset[_Touch]  # since the last barrier


def collide(function: Function, cfg: Cfg, watched: set[Access]) -> bool:
    """False if no work-item reads, through `watched`, what another writes between two barriers."""
    try:
        with np.errstate(all="ignore"):
            _Simulation(function, cfg, watched).run()
    except _Doubt:
        return True
    return False


def sweep(function: Function, cfg: Cfg, load: Inst, stride: int) -> tuple[int, int] | None:
    """The first byte and the count, if `load` reads each of a run of elements exactly once."""
    try:
        with np.errstate(all="ignore"):
            (simulation := _Sweep(function, cfg, load)).run()
    except _Doubt:
        return None
    ids = (p.limit for p in function.params if p.name.startswith(("item", "group")))
    if not simulation.places or simulation.count != prod(ids):
        return None
    places = np.concatenate(simulation.places)
    first, last = int(places.min()), int(places.max())
    if last - first != stride * (places.size - 1):
        return None
    seen = np.zeros(last - first + 1, bool)
    seen[places - first] = True
    return (first, places.size) if seen[::stride].all() else None


class _Simulation:
    def __init__(self, function: Function, cfg: Cfg, watched: set[Access]) -> None:
        self.cfg, self.watched = cfg, {access.inst: access for access in watched}
        addresses = backward_slice(access.address for access in watched)
        self.relevant = addresses | backward_slice(block.end for block in cfg.order)
        groups = [p for p in function.params if p.name.startswith("group") and p in addresses]
        ids = groups + [p for p in function.params if p.name.startswith("item")]
        self.count = prod(param.limit for param in ids)
        if self.count > _MOST_ITEMS or not all(access.size for access in watched):
            raise _Doubt
        grid = np.indices([param.limit for param in ids]).reshape(len(ids), -1)
        self.values: dict[Value, Numbers | None] = dict(zip(ids, grid, strict=True))
        self.group = np.arange(self.count) // (self.count // prod(p.limit for p in groups))
        self.arrivals: dict[Block, list[_Arrival]] = defaultdict(list)
        self.work = 0

    def run(self) -> None:
        self.arrivals[self.cfg.order[0]].append(
            _Arrival(np.ones(self.count, bool), {}, frozenset())
        )
        self._iterate(self.cfg.top, forget=False)

    def _iterate(self, loop: Loop, forget: bool) -> None:
        inner = {child.header: child for child in loop.children}
        for block in self.cfg.order[self.cfg.rank[loop.header] :]:
            if self.cfg.loop_of[block] is loop:
                self._block(block, forget and block is loop.header)
            elif block in inner:
                self._loop(inner[block])

    def _loop(self, loop: Loop) -> None:
        insts = [inst for block in loop.blocks for inst in block.insts]
        unsure = not any(inst in self.watched for inst in insts)
        while self.arrivals[loop.header] and not unsure:
            entered = np.logical_or.reduce([each.mask for each in self.arrivals[loop.header]])
            before = {target: len(self.arrivals[target]) for target in loop.exits}
            self._iterate(loop, forget=False)
            left = [a.mask for to in loop.exits for a in self.arrivals[to][before[to] :]]
            unsure = any(
                (a.mask & m & entered).any() for a in self.arrivals[loop.header] for m in left
            )
        for _ in range(2):  # with its phis unknown, two turns show all that a loop can do
            self._iterate(loop, forget=True)
        self.arrivals[loop.header].clear()

    def _block(self, block: Block, forget: bool) -> None:
        arrivals = self.arrivals.pop(block, [])
        if not arrivals:
            return
        self.work += max(self.count, 1 << 12) * len(block.insts)
        if self.work > _MOST_WORK:
            raise _Doubt
        mask = np.logical_or.reduce([each.mask for each in arrivals])
        touches = frozenset().union(*(each.touches for each in arrivals))
        for inst in block.insts:
            if inst in self.watched:
                touches |= {self._touch(self.watched[inst], mask)}
            elif inst.op == "ret" or effect(inst) is Effect.BARRIER:
                _check(touches)
                touches = frozenset()
            elif inst.op == "phi":
                self.values[inst] = None if forget else self._blend(inst, arrivals)
            elif inst in self.relevant and inst.op != "br":
                self.values[inst] = self._compute(inst)
        for side, target in enumerate(block.end.blocks):
            taken = mask & self._possible(block.end.args[0], not side) if block.end.args else mask
            if taken.any():
                phis = {p: self._get(p.args[p.blocks.index(block)]) for p in target.phis}
                self.arrivals[target].append(_Arrival(taken, dict(phis.items()), touches))

    def _touch(self, access: Access, mask: Flags) -> _Touch:
        address = address_of(access.address)
        if (places := self._get(address.index)) is None:
            raise _Doubt
        places = np.broadcast_to(places, mask.shape)[mask] + address.constant
        if address.base.type.space == LOCAL:  # each group has its own
            places = places + self.group[mask] * _LOCAL_ROOM
        return _Touch(access, address.base, places, np.flatnonzero(mask))

    def _get(self, value: Value) -> Numbers | None:
        known = number(value)
        return self.values.get(value) if known is None else np.array(known)

    def _blend(self, phi: Inst, arrivals: list[_Arrival]) -> Numbers | None:
        result, filled = np.zeros(self.count, np.int64), np.zeros(self.count, bool)
        for arrival in arrivals:
            value = arrival.phis[phi]
            if value is None or (filled & arrival.mask & (result != value)).any():
                return None
            result, filled = np.where(arrival.mask, value, result), filled | arrival.mask
        return result

    def _compute(self, inst: Inst) -> Numbers | None:
        name, bits = inst.detail if inst.op in ("icmp", "call") else inst.op, inst.type.bits
        args: list[Any] = [known for arg in inst.args if (known := self._get(arg)) is not None]
        if len(args) < len(inst.args):
            return None
        if name in _UNSIGNED:
            width = inst.args[0].type.bits
            args = [arg.astype(np.uint64) & np.uint64((1 << width) - 1) for arg in args]
        elif name not in _SIGNED:
            return None
        result = np.asarray((_UNSIGNED.get(name) or _SIGNED[name])(*args)).astype(np.int64)
        wrapped: Numbers = np.asarray(result << 64 - bits >> 64 - bits)
        return wrapped

    def _possible(self, condition: Value, outcome: bool) -> Any:
        if (known := self._get(condition)) is not None:
            return (known != 0) == outcome
        if not isinstance(condition, Inst):
            return True
        op, args = condition.op, condition.args
        if op == "select" and (args[2] == FALSE or args[1] == TRUE):
            op, args = ("and", args[:2]) if args[2] == FALSE else ("or", args[::2])
        if op not in ("and", "or"):
            return True
        left, right = (self._possible(arg, outcome) for arg in args)
        return left & right if (op == "and") == outcome else left | right


class _Sweep(_Simulation):
    """Follows only the ways that lead to one load, and every branch on them must be known."""

    def __init__(self, function: Function, cfg: Cfg, load: Inst) -> None:
        super().__init__(function, cfg, set(accesses(load)))
        self.places: list[Numbers] = []
        self.leading, pending = set[Block](), [cfg.homes[load]]
        while pending:
            if (block := pending.pop()) not in self.leading:
                self.leading.add(block)
                pending += cfg.sources[block]

    def _block(self, block: Block, forget: bool) -> None:
        if block not in self.leading:
            self.arrivals.pop(block, None)
        super()._block(block, forget)

    def _touch(self, access: Access, mask: Flags) -> _Touch:
        self.places.append((touch := super()._touch(access, mask)).places)
        return touch

    def _possible(self, condition: Value, outcome: bool) -> Any:
        if self._get(condition) is None:
            raise _Doubt
        return super()._possible(condition, outcome)


def _check(touches: frozenset[_Touch]) -> None:
    for base in {touch.base for touch in touches if touch.access.writes}:
        mine = sorted((t for t in touches if t.base is base), key=lambda t: not t.access.writes)
        unit = gcd(*(min(touch.access.size, touch.access.inst.align) for touch in mine))
        low = min(int(touch.places.min()) for touch in mine)
        high = max(int(touch.places.max()) + touch.access.size for touch in mine)
        if (high - low) // unit > _MOST_CELLS:
            raise _Doubt
        writer = np.full((high - low) // unit, _NOBODY, np.int32)
        for touch in mine:
            first = (touch.places - low) // unit
            for cells in (first + part for part in range(touch.access.size // unit)):
                before = writer[cells]
                clash = (before != _NOBODY) & (before != touch.items)
                if touch.access.writes:
                    writer[cells] = touch.items
                    writer[cells[clash | (writer[cells] != touch.items)]] = _SEVERAL
                elif clash.any():
                    raise _Doubt
