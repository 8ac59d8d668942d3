"""Drops the tasks that nobody can observe, and gathers the rest into groups."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

from ..errors import Declined
from .footprint import HOST, MAP, OPAQUE, Span, Task, contains, hull
from .layout import Layout

MOST_MEMBERS = 32
_MOST_HOSTS = 6  # each brings its own local memory


class Step(NamedTuple):
    """Tasks that run as one. Without a layout, there is only one."""

    tasks: Sequence[Task]
    layout: Layout | None = None
    stored: frozenset[int] = frozenset()  # the outputs that anybody can see


def schedule(
    tasks: Sequence[Task], dead: Collection[int], has_lost: Callable[[Step], bool]
) -> tuple[list[Task], Iterator[Step]]:
    """The tasks that have to run, and how. Nobody looks at the `dead` buffers afterwards.

    A group that recomputes or has a host gives way to a smaller one, once it `has_lost`.
    """
    needed: list[Task] = []
    for task in reversed(tasks):
        if _stored([task], needed, dead):
            needed.insert(0, task)

    def steps(remaining: list[Task]) -> Iterator[Step]:
        while remaining:
            step = _next_step(remaining, dead, has_lost)
            remaining = [task for task in remaining if task not in step.tasks]
            yield step

    return needed, steps(needed)


def _stored(group: Sequence[Task], later: Sequence[Task], dead: Collection[int]) -> frozenset[int]:
    def is_seen(buffer: int, span: Span) -> bool:
        for use in (task.uses[buffer] for task in later if buffer in task.uses):
            if use.reads or contains(use.fills, span):
                return bool(use.reads)
        return buffer not in dead

    writes: dict[int, list[Span]] = {}
    for task in group:
        for buffer, use in task.uses.items():
            if use.writes:
                writes.setdefault(buffer, []).append(use.writes)
    return frozenset(buffer for buffer, spans in writes.items() if is_seen(buffer, hull(spans)))


def _grow(remaining: Sequence[Task]) -> list[Layout]:
    """Ever larger groups that start with the first task. A task may pass independent ones."""
    members, passed = [remaining[0]], list[Task]()
    layouts: list[Layout] = []
    for task in remaining[1:] if members[0].kind != OPAQUE else ():
        # A loop's next turn starts a group of its own, so that the same group serves every turn.
        if any(task.identity == member.identity for member in members):
            break
        if not any(map(task.conflicts, passed)) and (layout := _joined(members, task)):
            members.append(task)
            layouts.append(layout)
            if len(members) == (MOST_MEMBERS if layout.maps else _MOST_HOSTS):
                break
            if task.kind == HOST and layout.maps:
                break
        else:
            passed.append(task)
    return layouts


def _joined(members: Sequence[Task], task: Task) -> Layout | None:
    def is_related(member: Task) -> bool:
        shares = not member.uses.keys().isdisjoint(task.uses)
        return shares or (member.kind == MAP and member.footprint.box == task.footprint.box)

    if task.options == members[0].options and any(map(is_related, members)):
        with suppress(Declined):
            layout = Layout([*members, task])
            layout.require_cheap()
            return layout
    return None


def _next_step(
    remaining: Sequence[Task], dead: Collection[int], has_lost: Callable[[Step], bool]
) -> Step:
    layouts, steps = _grow(remaining), list[Step]()
    capped = len(layouts) + 1 == MOST_MEMBERS
    risk = inf  # of the least daring group that has lost
    for layout in reversed(layouts):
        daring = layout.hosted + len({task for (task, _), r in layout.recipes.items() if r})
        if daring >= risk or (steps and len(layout.tasks) < MOST_MEMBERS // 2):
            continue
        later = [task for task in remaining if task not in layout.tasks]
        step = Step(layout.tasks, layout, _stored(layout.tasks, later, dead))
        with suppress(Declined):
            layout.require_safe(step.stored)
            if daring and has_lost(step):
                risk = daring
            elif capped:
                steps.append(step)
            elif not _ends_too_late(step, remaining, dead):
                return step
    # A chain that has to be cut is cut where the least data crosses.
    return min(steps, key=lambda step: len(step.stored), default=Step(remaining[:1]))


def _ends_too_late(step: Step, remaining: Sequence[Task], dead: Collection[int]) -> bool:
    """Whether its last task stores a temporary that the next group could keep in registers."""
    *others, last = step.tasks
    later = [task for task in remaining if task not in others]
    if later[0] is not last or not _stored(others, later, dead) < step.stored:
        return False
    for layout in _grow(later)[-1:]:
        rest = [task for task in later if task not in layout.tasks]
        return last.written.isdisjoint(_stored(layout.tasks, rest, dead))
    return False


def reuse(steps: Sequence[Step], free: Collection[int], sizes: Sequence[int]) -> list[int]:
    """For each buffer, the one to use for it. Nobody looks at the `free` ones after `steps`.

    Held temporaries all have memory of their own, where a program that frees each in time keeps
    reusing a few blocks in the cache.
    """
    first: dict[int, int] = {}
    last: dict[int, int] = {}
    filled: dict[int, Span | None] = {}
    temporaries = set(free)
    for number, step in enumerate(steps):
        untouched = step.layout.scratch(step.stored) if step.layout else ()
        for buffer, use in (pair for task in step.tasks for pair in task.uses.items()):
            if use.reads and not contains(filled.get(buffer), use.reads):
                temporaries.discard(buffer)  # what it held before may matter
            filled[buffer] = filled.get(buffer) or use.fills
            if buffer in untouched:
                temporaries.discard(buffer)
            first.setdefault(buffer, number)
            last[buffer] = number
    chosen, busy_until = list(range(len(sizes))), dict[int, int]()
    for buffer in (each for each in first if each in temporaries):
        fitting = (
            b for b, end in busy_until.items() if end < first[buffer] and sizes[b] >= sizes[buffer]
        )
        chosen[buffer] = max(fitting, key=busy_until.__getitem__, default=buffer)
        busy_until[chosen[buffer]] = last[buffer]
    return chosen
