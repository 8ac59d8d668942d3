"""Facts, plans and figures in words."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from math import prod

from ..history import Entry, History, Parameter
from ..passes.facts import BUFFER_ALIGN, Facts, Plan


def seconds(amount: float) -> str:
    for unit, size in (("h", 3600), ("s", 1), ("ms", 1e-3)):
        if amount >= size:
            return f"{amount / size:.{1 if amount >= 10 * size else 2}f} {unit}"
    return f"{amount * 1e6:.0f} us" if amount else "-"


def shape(sizes: Sequence[int | None]) -> str:
    return "x".join("any" if size is None else str(size) for size in sizes)


def facts(known: Facts, parameters: Sequence[Parameter]) -> Iterator[str]:
    def name(index: int) -> str:
        return parameters[index].name or f"argument {index}"

    yield f"global size {shape(known.global_size)}"
    if known.local_size:
        yield f"local size {shape(known.local_size)}"
    if set(known.offset) != {0}:
        yield f"offset {shape(known.offset)}"
    for index, value in known.scalars:
        bits = 8 * parameters[index].size
        signed = f" (or {value - (1 << bits)})" if value >> bits - 1 else ""
        yield f"{name(index)} = {value}{signed}"
    for index in sorted({i for i, p in enumerate(parameters) if p.binds} - {*dict(known.scalars)}):
        yield f"{name(index)} keeps changing, so it stays an argument"
    ordered = sorted(known.pointers, key=lambda pointer: pointer.group)
    groups = [list(group) for _, group in groupby(ordered, lambda pointer: pointer.group)]
    if apart := [name(group[0].index) for group in groups if len(group) == 1]:
        yield f"{', '.join(apart)}: no overlap"
    for group in (group for group in groups if len(group) > 1):
        names = ", ".join(name(pointer.index) for pointer in group)
        yield f"{names}: {'the same buffer' if group[0].whole else 'overlapping'}"
    if aligned := [name(pointer.index) for pointer in known.pointers if pointer.aligned]:
        yield f"{', '.join(aligned)}: aligned to {BUFFER_ALIGN} bytes"


def plan(chosen: Plan, dims: int) -> list[str]:
    parts = {
        f"{chosen.lanes} lanes along {'xyz'[chosen.lane_dim]}": chosen.lanes > 1,
        f"{shape(chosen.copies[:dims])} copies": prod(chosen.copies) > 1,
        f"groups of {shape((chosen.group or ())[:dims])}": chosen.group,
        f"loops of up to {chosen.unroll} instructions unrolled": chosen.unroll,
        f"{chosen.steps} turns a trip": chosen.steps > 1,
        "interior split off": chosen.interior,
        f"{chosen.stage} turns staged in local memory": chosen.stage,
        f"{chosen.helpers} threads load for each": chosen.helpers > 1,
        "atomics gathered per group": chosen.counters,
        "tables bound": chosen.tables,
        f"the last {chosen.tail} left to the original": chosen.tail,
    }
    return [text for text, used in parts.items() if used] or ["binding alone"]


def applied(entry: Entry) -> Iterator[str]:
    if variant := entry.variant:
        yield from plan(variant.plan, len(entry.signature.facts.global_size))
        if variant.grid.span:
            yield "a work-item for each turn of its grid-stride loop"
        if variant.grid.cooperative and variant.grid.covers != variant.plan.tile:
            yield "one work-item runs a whole work-group"
    if entry.tables:
        yield "small tables bound, in each process that searches"


def refused(entry: Entry, history: History) -> Iterator[str]:
    if entry.obstacle:
        yield f"merging work-items: {entry.obstacle}"
    yield from (f"{name}: it once gave other results" for name in history.banned)


def candidates(entry: Entry) -> Iterator[tuple[str, str, str]]:
    """The time, the speed-up and the description of each."""
    for trial in entry.trials:
        text = ", ".join(plan(trial.plan, len(entry.signature.facts.global_size)))
        if trial.speedup:
            yield seconds(entry.seconds / trial.speedup), f"{trial.speedup:.2f}x", text
        else:
            yield "-", "-", f"{text}: {trial.problem}"
