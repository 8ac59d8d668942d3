"""Finds the inner loops that work-items can share out, and the order that coalesces best.

Such a loop starts at the work-item's id and steps by the size of its dimension. So the proof can
wait for the launch's numbers: where it fails, that dimension has size 1 and the loop is as before.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import log2

from ..passes.analysis.cfg import Loop
from ..passes.analysis.memory import Access, all_accesses, element_size
from ..passes.ir.builder import Builder
from ..passes.ir.model import Function, Inst, Param, Value
from ..passes.ir.rewrite import backward_slice, sort_blocks
from ..passes.ir.types import I32
from ..placement.features import operations
from .body import tops
from .calls import users_of
from .extents import Extents
from .plan import FIRST, Axis, Body, Cost, Form, Nest, Overlap, Polynomial, Row
from .subscripts import CHANGING, Subscripts, add, symbols

_TYPICAL = 10  # stands for each word while choosing; the launch checks the real ones
_SHORT = 8  # a loop of so few iterations is better unrolled
_MOST_PAIRS = 4000
_NSW = frozenset({"nsw"})
_OFFSETS = 4
_LONGEST_ROW = 512  # bytes


@dataclass(frozen=True)
class _Group:
    """Accesses that differ only by a constant."""

    levels: tuple[Polynomial, ...]
    counter: int | None  # of the axis's loop around them
    writes: bool


def _typical(name: str) -> int:
    return 1 << 30 if name[0] == "d" else _TYPICAL * (name != f"w{FIRST}")


def _windows(
    left: set[tuple[int, int]], right: set[tuple[int, int]]
) -> tuple[tuple[int, int], ...]:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(
        {(b - a - m + 1, b - a + n - 1) for (a, m), (b, n) in product(left, right)}
    ):
        if merged and low <= merged[-1][1] + 1:
            low, high = merged[-1][0], max(merged.pop()[1], high)
        merged.append((low, high))
    return tuple(merged)


class _Planner:
    def __init__(self, function: Function, body: Body) -> None:
        self.function, self.subscripts = function, Subscripts(function)
        self.cfg, self.users = self.subscripts.cfg, users_of(function)
        self.accesses = all_accesses(function)
        self.results: dict[Value, str] = {
            function.param(f"r{i}"): each.op for i, each in enumerate(body.results)
        }
        self.by_top: dict[tuple[Value, int], list[Access]] = defaultdict(list)
        for access in self.accesses:
            for top in tops(access.address):
                self.by_top[top].append(access)
        self.writes = [
            a for a in self.accesses if a.writes and self.results.get(a.address) != "exit"
        ]
        counters, quotients = self.subscripts.counters, self.subscripts.quotients
        self.typical = Extents(counters, quotients, _typical)

    def _around(self, access: Access) -> list[Loop]:
        return list(self.cfg.nest(self.cfg.homes[access.inst]))[::-1]

    def _can_stride(self, loop: Loop) -> bool:
        """Whether it has a count, and passes no value to its next iteration or out of itself."""
        counter, homes = self.subscripts.counted.get(loop), self.cfg.homes
        if (
            not counter
            or loop.header in loop.latches
            or not all(map(self.subscripts.induction, loop.header.phis))
        ):
            return False
        if (
            not symbols(counter.span)
            and self.typical.trips(self.subscripts.numbers[loop]) <= _SHORT
        ):
            return False
        for block in loop.blocks:
            for target in block.end.blocks if block is not loop.header else ():
                ending = any(self.results.get(i.args[-1]) == "exit" for i in target.insts if i.args)
                if target not in loop.blocks and not ending:
                    return False
            if any(homes[user] not in loop.blocks for i in block.insts for user in self.users[i]):
                return False
        return not any(access.inst in loop.header.insts for access in self.writes)

    def _candidates(self) -> Iterator[tuple[Loop, ...]]:
        """Sets of loops that hold every write between them: alike in bounds, or else in depth."""
        counted = self.subscripts.counted
        usable = set(filter(self._can_stride, self.cfg.loops))
        nests = list(dict.fromkeys(tuple(self._around(access)) for access in self.writes))
        for depth, leader in enumerate(nests[0] if nests else ()):
            alike = [
                [each for each in nest if counted.get(each) == counted.get(leader)]
                for nest in nests
            ]
            for choices in (
                [each[-1:] for each in alike],
                [nest[depth : depth + 1] for nest in nests],
            ):
                loops = tuple(dict.fromkeys(loop for each in choices for loop in each))
                apart = not any(
                    a is not b and a.header in b.blocks for a, b in product(loops, loops)
                )
                if all(choices) and usable.issuperset(loops) and apart:
                    yield loops

    def _is_refilled(self, accesses: Sequence[Access], loops: Sequence[Loop]) -> bool:
        """Whether each iteration of one loop uses a private array in exactly the same way.

        If one read what it had not written, so would the first, which would find nothing there.
        """
        homes = self.cfg.homes
        loop = next(
            (each for each in loops if all(homes[a.inst] in each.blocks for a in accesses)), None
        )
        if loop is None:
            return False
        choices = (i for b in loop.blocks for i in b.insts if i.op in ("br", "switch", "select"))
        deciding = [i.args[0] for i in choices if i.args and i is not loop.header.end]
        inputs = backward_slice([*deciding, *(access.address for access in accesses)])
        counters = {phi for each in self.cfg.nest(loop.header) for phi in each.header.phis}
        loads = (i for i in inputs if isinstance(i, Inst) and i.op == "load")
        return not inputs & counters and not any(
            tops(i.args[0]) & self.subscripts.written for i in loads
        )

    def _second(self, polynomial: Polynomial, outer: bool) -> Polynomial:
        """As another work-item sees it. Unless `outer`, that one has the same outer iteration."""

        def rename(name: str) -> str:
            free = self.subscripts.dependence((((name,), 1),)) - (set() if outer else {0})
            return {"t": "u", "x": "y"}[name[0]] + name[1:] if free else name

        return add((), tuple((tuple(map(rename, names)), factor) for names, factor in polynomial))

    def axis(self, loops: Sequence[Loop]) -> Axis:
        """With no loops, that of the work-sharing loop itself."""
        numbers = tuple(self.subscripts.numbers[loop] for loop in loops) or (0,)
        pairs: dict[tuple[Overlap, ...], None] = {}
        for top in self.subscripts.written:
            accesses, root = self.by_top[top], top[0]
            private = not isinstance(root, Param) or root.name[0] == "s"
            if root in self.results or (
                private and (not loops or self._is_refilled(accesses, loops))
            ):
                continue
            groups: dict[_Group, set[tuple[int, int]]] = defaultdict(set)
            for access in accesses:
                path = self.subscripts.path(access.address)
                if path is None or not access.size:
                    return Axis(numbers, None)
                running = {f"t{self.subscripts.numbers[each]}" for each in self._around(access)}
                if any(n[0] == "t" for level in path[1] for n in symbols(level) - running - {"t0"}):
                    return Axis(numbers, None)  # a finished loop's counter is past its range
                around = [
                    self.subscripts.numbers[each] for each in self._around(access) if each in loops
                ]
                last = dict(path[1][-1])
                constant = last.pop((), 0)
                levels = (*path[1][:-1], tuple(last.items()))
                counter = next(iter(around), None) if loops else 0
                groups[_Group(levels, counter, access.writes)].add((constant, access.size))
            for mine, theirs in product([group for group in groups if group.writes], groups):
                pair = () if theirs.counter is None else (f"t{mine.counter}", f"u{theirs.counter}")
                windows = [((-7, 7),)] * (len(mine.levels) - 1) + [
                    _windows(groups[mine], groups[theirs])
                ]
                overlaps = (
                    Overlap(add(left, self._second(right, not loops), -1), window, pair)
                    for left, right, window in zip(mine.levels, theirs.levels, windows, strict=True)
                )
                known = tuple(
                    o for o in overlaps if not any(n[0] in "xy" for n in symbols(o.difference))
                )
                if not known or len(pairs) > _MOST_PAIRS:
                    return Axis(numbers, None)
                pairs[known] = None
        return Axis(numbers, tuple(pairs))

    def _stride(self, access: Access, axis: Axis) -> int:
        """About how many bytes lie between the addresses of neighbours along `axis`."""
        path, moving = self.subscripts.path(access.address), {CHANGING, *axis.counters}
        if path is None or any(
            self.subscripts.dependence(level) & moving for level in path[1][:-1]
        ):
            return 1 << 20
        stride = 0
        for names, factor in path[1][-1]:
            if self.subscripts.dependence(((names, 1),)) & moving:
                sizes = sum(name[0] != "t" for name in names)
                stride += abs(factor) * 1000**sizes
        return stride

    def _is_contended(self, access: Access) -> bool:
        path = self.subscripts.path(access.address)
        unknown = (name for name in symbols(path[1][-1]) if name[0] == "x") if path else ()
        return access.reads or any(self.subscripts.depends[name] for name in unknown)

    def _shared(self) -> list[Access]:
        tops_of = ((access, tops(access.address)) for access in self.accesses)
        return [
            a
            for a, found in tops_of
            if any(isinstance(t, Param) and t.name[0] == "w" for t, _ in found)
        ]

    def _spread(self, axis: Axis) -> float:
        return sum(log2(1 + self._stride(access, axis)) for access in self._shared())

    def axes(self, join: bool) -> dict[Axis, tuple[Loop, ...]]:
        candidates = dict.fromkeys(self._candidates()) if join and self.cfg.reducible else {}
        found = {self.axis(loops): loops for loops in candidates}
        outer = self.axis(()) if self.cfg.reducible else Axis((0,), None)
        chosen: dict[Axis, tuple[Loop, ...]] = {outer: ()}
        for axis in sorted(filter(self.typical.is_parallel, found), key=self._spread):
            taken = {loop for loops in chosen.values() for loop in loops}
            if len(chosen) < 3 and not taken.intersection(found[axis]):
                chosen[axis] = found[axis]
        return {axis: chosen[axis] for axis in sorted(chosen, key=self._spread)}

    def costs(self, fastest: Axis) -> tuple[Cost, ...]:
        totals: dict[tuple[int, ...], list[int]] = defaultdict(lambda: [0, 0, 0, 0])
        shared = {access.inst: access for access in self._shared()}
        for block in self.function.blocks:
            total = totals[0, *(self.subscripts.numbers[loop] for loop in self.cfg.nest(block))]
            for inst in block.insts:
                total[0] += operations(inst)
                if access := shared.get(inst):
                    total[1] += 1
                    total[2] += self._stride(access, fastest) <= access.size
                    total[3] += access.writes and self._is_contended(access)
        return tuple(Cost(counters, *total) for counters, total in totals.items())

    def offsets(self, body: Body) -> Iterator[tuple[int, tuple[Polynomial, ...]]]:
        paths = list(filter(None, (self.subscripts.path(each.address) for each in self.accesses)))
        for memory in body.memory:
            param = self.function.param(f"w{memory.word}")
            own = dict.fromkeys(levels[0] for root, levels in paths if root is param)
            known = [each for each in own if not any(name[0] == "x" for name in symbols(each))]
            if known and not memory.size:
                yield memory.word, tuple(known[:_OFFSETS])

    def rows(self, body: Body, fastest: Axis) -> Iterator[tuple[int, Row]]:
        if any(memory.depth for memory in body.memory):
            return  # a pointer that it loads could lead anywhere
        for memory in body.memory:
            accesses = self.by_top[self.function.param(f"w{memory.word}"), 0]
            strides = {self._stride(access, fastest) for access in accesses} - {0}
            plain = all(a.inst.op != "call" and self.subscripts.path(a.address) for a in accesses)
            if plain and (unit := element_size(accesses)) in (4, 8) and len(strides) == 1:
                row = Row(strides.pop(), unit)
                if row.unit < row.size <= _LONGEST_ROW and not row.size % row.unit:
                    yield memory.word, row

    def stride(self, loops: Sequence[Loop], dim: int) -> None:
        place, size = Param(I32, f"id{dim}"), Param(I32, f"size{dim}")
        self.function.params += place, size
        for phi, loop in [(p, each) for each in loops for p in each.header.phis]:
            induction = self.subscripts.induction(phi)
            assert induction
            for index, source in enumerate(phi.blocks):
                base, times = (phi, size) if source in loop.blocks else (induction.start, place)
                end, b = source.insts.pop(), Builder(self.function, source)
                distance = b.emit(
                    "mul", phi.type, induction.step, b.resize(times, phi.type), flags=_NSW
                )
                op = "add" if induction.sign > 0 else "sub"
                phi.args[index] = b.emit(op, phi.type, base, distance, flags=_NSW)
                source.insts.append(end)


def _run_once(loop: Loop) -> None:
    """With no loop left, a sum over an enclosing serial loop can stay in a register."""
    header, (latch,) = loop.header, loop.latches
    after = next(target for target in header.end.blocks if target not in loop.blocks)
    latch.end.blocks = [after if target is header else target for target in latch.end.blocks]
    for phi in after.phis:
        phi.args.append(phi.args[phi.blocks.index(header)])
        phi.blocks.append(latch)


def share_out(function: Function, body: Body, form: Form) -> Nest:
    """For a GPU, `function` gains the parameters `id0`, `size0` and so on for its inner axes."""
    planner = _Planner(function, body)
    axes = planner.axes(form.gpu)
    costs, subscripts = planner.costs(next(iter(axes))), planner.subscripts
    offsets = tuple(planner.offsets(body))
    rows = tuple(planner.rows(body, next(iter(axes)))) if form.gpu else ()
    for dim, loops in enumerate(axes.values()):
        if loops:
            planner.stride(loops, dim)
    for loop in (loop for loops in axes.values() for loop in loops if form.once):
        _run_once(loop)
    sort_blocks(function)
    return Nest(
        tuple(subscripts.counters), tuple(subscripts.quotients), tuple(axes), costs, offsets, rows
    )
