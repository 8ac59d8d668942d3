"""Finds serial loops around work-sharing loops that can be shorter than their barriers.

While those are short, the first thread takes every iteration and the barriers between them are
left out. The other threads run ahead, so they must touch nothing that the loops write.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from .loops import Found
from .module import Module, Point, Routine, arguments, callee

BARRIER = "@__kmpc_barrier"
_UNCHUNKED = "i32 34"  # the runtime's code for a static schedule
_QUICK = re.compile(r"@llvm\.(lifetime|fmuladd|fabs|sqrt|minnum|maxnum|abs)\.|$")
_ACCESS = re.compile(
    r"  (?:\S+ = )?(load|store) ([^\s,]+).*?, ptr (.*), align \d+(?:, !tbaa (!\d+))?"
)
_ORDERED = re.compile(r"\b(atomic|atomicrmw|cmpxchg|fence|volatile|va_arg)\b")


@dataclass(frozen=True)
class Round:
    """An outermost serial loop."""

    routine: Routine
    loops: list[Found]
    barriers: list[Point]
    exits: list[Point]


def find_rounds(module: Module, kernels: Collection[Found]) -> Iterator[Round]:
    """Only a kernel is known to leave nothing behind in its threads."""
    seen: set[Found] = set()
    typed = _typed_tags(module)
    for loop in kernels:
        if loop in seen:
            continue
        routine, blocks = loop.routine, _cycle(loop.routine, loop.start.block)
        loops = [each for each in loop.siblings if each.start.block in blocks]
        seen.update(loops)
        if not (loops and all(each in kernels and _is_simple(each) for each in loops)):
            continue
        if _is_quiet(loops, blocks, typed):
            barriers = [point for point, line in routine.lines(blocks) if callee(line) == BARRIER]
            after = sorted({to for block in blocks for to in routine.targets[block]} - {*blocks})
            exits = [Point(b, sum(" = phi " in line for line in routine.blocks[b])) for b in after]
            yield Round(routine, loops, barriers, exits)


def _cycle(routine: Routine, start: str) -> list[str]:
    """The blocks on any path from `start` back to itself."""
    ahead = routine.reaching(start)
    return [block for block in routine.reachable(routine.targets[start]) if block in ahead]


def _is_simple(loop: Found) -> bool:
    """Whether the length of its body bounds the time of an iteration."""
    routine, start = loop.routine, loop.routine.at(loop.start)
    if not (loop.static and arguments(start)[2] == _UNCHUNKED):
        return False
    if not all(_QUICK.match(callee(line)) for _, line in routine.lines(loop.blocks)):
        return False
    return not any(b in routine.reachable(routine.targets[b], [loop.test]) for b in loop.blocks)


def _typed_tags(module: Module) -> set[str]:
    """The tags of accesses that C lets overlap only those of the same type."""
    text = "\n".join(module.others)
    any_type = re.findall(r'^(!\d+) = !{!"omnipotent char"', text, re.M)
    tags = re.findall(r"^(!\d+) = !{!\d+, (!\d+), i64", text, re.M)
    return {tag for tag, type_ in tags if type_ not in any_type}


def _is_quiet(loops: list[Found], blocks: list[str], typed: set[str]) -> bool:
    inside = {block for loop in loops for block in loop.blocks}
    read: set[str] = set()
    written: set[str] = set()
    for point, line in loops[0].routine.lines(blocks):
        name, access = callee(line), _ACCESS.match(line)
        if _ORDERED.search(line):
            return False
        if not (_QUICK.match(name) or name == BARRIER or name.startswith("@__kmpc_for_static")):
            return False
        if access and not loops[0].allocation(access[3]):
            type_ = access[2] if access[4] in typed else "any"
            if point.block in inside:
                written |= {type_} if access[1] == "store" else set()
            elif access[1] == "store":
                return False
            else:
                read.add(type_)
    return not (read & written or (read and "any" in read | written))
