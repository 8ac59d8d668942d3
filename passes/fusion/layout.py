"""How the tasks of one group lie over each other, and whether one kernel can stand for them.

The group has a row of cells. Each buffer that a map writes has one element in each cell, and each
map does one position there. A task finds its own cell's elements in registers. For any other
element, the maps that made it run again for that cell.
"""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import combinations
from math import prod
from typing import NamedTuple

from ..errors import Declined
from .footprint import HOST, MAP, Task, contains, hull

_MOST_RECOMPUTED = 500.0  # instructions run again in one task, for each cell
_MOST_CODE = 2500.0
_ROW = 16  # NDRanges are whole vectors long, since some drivers round a rest differently


class Home(NamedTuple):
    """Cell c holds element `c + shift`."""

    stride: int
    shift: int
    unit: int


class Layout:
    """Raises `Declined` if the tasks do not fit together.

    They are maps with at most one host after them, or else independent hosts of one NDRange.
    """

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.tasks, self.hosted = tasks, tasks[-1].kind == HOST
        self.maps = tasks[: len(tasks) - self.hosted] if tasks[0].kind == MAP else ()
        self.homes: dict[int, Home] = {}
        self.starts: list[int | None] = []  # the cell of each task's first position
        if not self.maps:
            _require(all(_side_by_side(*pair) for pair in combinations(tasks, 2)))
            self.starts += [None] * len(tasks)
            return
        _require(all(task.kind == MAP for task in self.maps))
        self.pitches = max((task.footprint.pitches for task in self.maps), key=len)
        spans = []
        for task in self.maps:
            self.starts.append(start := self._place(task))
            spans.append((start, start + task.footprint.positions))
        self.cells = low, high = hull(spans)
        _require(high - low <= 2 * max(end - start for start, end in spans))
        if self.hosted:
            self.starts.append(self._place_host(tasks[-1]))
        for task in tasks:
            shared = task.uses.keys() & self.homes.keys()
            _require(all(task.uses[each].unit == self.homes[each].unit for each in shared))

    def _start_from(self, task: Task, buffers: Collection[int]) -> int | None:
        for buffer, use in task.uses.items():
            home = self.homes.get(buffer)
            if home and buffer in buffers and use.stride == home.stride:
                return use.first - home.shift
        return None

    def _place(self, task: Task) -> int:
        footprint, outputs = task.footprint, [use for use in task.uses.values() if use.writes]
        start = self._start_from(task, task.written)
        if start is None and not footprint.pitches:
            start = self._start_from(task, task.uses)
        start = outputs[0].first if start is None else start
        if footprint.pitches:
            _require(footprint.pitches == self.pitches and start >= 0)
            corner = zip(self.coordinates(start), footprint.box, self.extents, strict=False)
            _require(all(at + count <= extent for at, count, extent in corner))
        for buffer in task.written:
            use = task.uses[buffer]
            home = Home(use.stride, use.first - start, use.unit)
            _require(self.homes.setdefault(buffer, home) == home)
        return start

    def _place_host(self, host: Task) -> int | None:
        """None unless it comes by every cell exactly once."""
        _require(all(host.written.isdisjoint(task.uses) for task in self.maps))
        _require(not self.homes.keys().isdisjoint(host.uses))
        start = self._start_from(host, host.uses)
        if start is None or not contains((start, start + host.footprint.positions), self.cells):
            return None
        return start

    @property
    def extents(self) -> list[int]:
        """Of each axis but the slowest."""
        return [b // a for a, b in zip((1, *self.pitches), self.pitches, strict=False)]

    def coordinates(self, cell: int) -> list[int]:
        found = []
        for extent in self.extents:
            cell, at = divmod(cell, extent)
            found.append(at)
        return [*found, cell]

    @property
    def shape(self) -> tuple[int, ...]:
        """The work-items that have something to do."""
        if self.hosted:
            return self.tasks[-1].footprint.global_size
        first, last = self.coordinates(self.cells[0]), self.coordinates(self.cells[1] - 1)
        return (*self.extents, last[-1] - first[-1] + 1)

    @property
    def sizes(self) -> tuple[tuple[int, ...], tuple[int, ...] | None]:
        """The global and the local size of the fused kernel."""
        (width, *rest), local = self.shape, self.tasks[-1].footprint.local_size
        return (width if local else width + -width % _ROW, *rest), local

    def is_own(self, number: int, buffer: int) -> bool:
        """Whether a task touches only the element in its own cell."""
        use, home, start = self.tasks[number].uses[buffer], self.homes[buffer], self.starts[number]
        return start is not None and (use.stride, use.first - start) == home[:2]

    def sources(self, number: int, buffer: int) -> tuple[list[int], bool]:
        """The earlier tasks whose stores a task may read, and whether it may read memory too."""
        wanted = self.tasks[number].uses[buffer].reads
        found: list[int] = []
        for earlier in reversed(range(number)) if wanted else ():
            if buffer in self.tasks[earlier].written:
                found.append(earlier)
                if wanted and contains(self.tasks[earlier].uses[buffer].fills, wanted):
                    return found, False
        return found, bool(wanted)

    def _inputs(self, number: int, own: bool) -> list[int]:
        shared = (buffer for buffer in self.tasks[number].uses if buffer in self.homes)
        return [buffer for buffer in shared if self.is_own(number, buffer) == own]

    def recipe(self, number: int, buffer: int) -> list[int]:
        """The tasks that must run in another cell, for a task to read the element there."""
        found, pending = set(), self.sources(number, buffer)[0]
        while pending:
            if (task := pending.pop()) not in found:
                found.add(task)
                for each in self._inputs(task, own=True):
                    pending += self.sources(task, each)[0]
        return sorted(found)

    @cached_property
    def recipes(self) -> dict[tuple[int, int], list[int]]:
        """For each task and buffer that needs one, in the order of the tasks."""
        pairs = ((n, each) for n in range(len(self.tasks)) for each in self._inputs(n, own=False))
        return {pair: self.recipe(*pair) for pair in pairs}

    def require_cheap(self) -> None:
        work = [task.footprint.work for task in self.tasks]
        size = [float(task.footprint.size) for task in self.tasks]
        for (number, buffer), recipe in self.recipes.items():
            task = self.tasks[number]
            taps = task.uses[buffer].taps
            if task.kind == HOST:  # a work-item of a large reduction stands for many cells
                taps *= min(1, prod(task.footprint.global_size) / (self.cells[1] - self.cells[0]))
            work[number] += taps * sum(work[each] for each in recipe)
            size[number] += task.uses[buffer].loads * sum(size[each] for each in recipe)
            _require(work[number] - task.footprint.work <= _MOST_RECOMPUTED)
        _require(sum(size) <= _MOST_CODE)

    def require_safe(self, stored: Collection[int]) -> None:
        """Nothing may be loaded from another cell's memory, if that cell stores to it."""
        changed = self.homes.keys() & stored
        _require(not changed or self.starts[-1] is not None)
        again = {task for recipe in self.recipes.values() for task in recipe}
        loads = {*self.recipes, *((task, each) for task in again for each in self.tasks[task].uses)}
        _require(not any(each in changed and self.sources(task, each)[1] for task, each in loads))

    def scratch(self, stored: Collection[int]) -> set[int]:
        """The buffers that the fused kernel never touches."""
        uses = ((number, each) for number, task in enumerate(self.tasks) for each in task.uses)
        loaded = {each for number, each in uses if self.sources(number, each)[1]}
        return self.homes.keys() - loaded - set(stored)


def _side_by_side(first: Task, second: Task) -> bool:
    sizes = {(task.footprint.global_size, task.footprint.local_size) for task in (first, second)}
    return first.kind == second.kind == HOST and len(sizes) == 1 and not first.conflicts(second)


def _require(condition: bool) -> None:
    if not condition:
        raise Declined("its launches do not fit into one kernel")
