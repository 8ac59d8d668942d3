"""What each parallel region holds, and whether it needs a team around its kernels."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from .calls import libm_name
from .loops import Found
from .module import Module, Point, Routine, arguments, callee, operand

FORK = "@__kmpc_fork_call"
_INDIRECT_IO = re.compile(r"@(p?(read|write)v(2|64)?|(send|recv)m?msg|aio_\w+|lio_listio|ioctl)")
_INDIFFERENT = re.compile(
    r"@(llvm\.(?!threadlocal)|__kmpc_(global_thread_num|barrier|(end_)?(single|master|masked)$"
    r"|(end_)?reduce|for_static|dispatch|copyprivate))"
)


@dataclass(frozen=True)
class Region:
    routine: Routine
    fork: Point
    file: str
    line: int
    routines: list[Routine]
    loops: list[Found]


def find_regions(module: Module, loops: Sequence[Found]) -> list[Region]:
    found = []
    for routine in module.routines.values():
        for point, line in routine.lines():
            if callee(line) == FORK:
                ident, _, outlined = map(operand, arguments(line)[:3])
                routines = module.called_from([outlined])
                inside = [loop for loop in loops if loop.routine in routines]
                found.append(Region(routine, point, *module.place(ident), routines, inside))
    return found


def obstacle(module: Module) -> str | None:
    """What keeps every loop of the program on the host."""
    if module.declared & {"@pthread_create", "@thrd_create", "@__kmpc_fork_teams"}:
        return "the program starts threads or teams of its own"
    if module.declared & {"@fork", "@daemon"}:
        return "the program forks, which OpenCL does not survive"
    if module.declared & {"@setjmp", "@_setjmp", "@__sigsetjmp"}:
        return "the program uses setjmp"
    # Data comes back from a GPU through page faults, which these would miss.
    if module.declared & {"@signal", "@__sysv_signal", "@sigaction"}:
        return "the program handles signals"
    if any(_INDIRECT_IO.fullmatch(name) for name in module.declared):
        return "the program hands the system pointers inside structures"
    return None


def waits(region: Region) -> bool:
    """Whether threads signal each other by hand. A kernel's barriers could then hang them."""
    for routine in region.routines:
        for point, line in routine.lines():
            signals = callee(line) == "@__kmpc_flush" or re.search("= load (volatile|atomic)", line)
            if signals and _polls(routine, point, region.loops):
                return True
    return False


def _polls(routine: Routine, point: Point, loops: Sequence[Found]) -> bool:
    """Whether `point` is in a loop of its own, and is not the start of an atomic update."""
    tests = [loop.test for loop in loops if loop.routine is routine]
    again = routine.reachable(routine.targets[point.block], tests)
    return point.block in again and "%atomic_cont" not in routine.blocks[point.block][-1]


def is_solo(module: Module, region: Region, kernels: Collection[Found]) -> bool:
    """Whether a team of one gives the same result: outside its kernels, threads only repeat."""
    if any(loop not in kernels for loop in region.loops):
        return False
    for routine in region.routines:
        loops = [loop for loop in region.loops if loop.routine is routine]
        if any(
            module.variables[n].threadprivate for n in routine.mentions if n in module.variables
        ):
            return False
        if "@omp_get_num_threads" in routine.mentions or "@omp_in_parallel" in routine.mentions:
            return False
        outside = list(_outside(routine, loops))
        for name in loops[0].reductions if loops else ():
            # Apart from setting it to the identity, only kernels may touch it.
            if sum(line.startswith("  store") and f", ptr {name}," in line for line in outside) > 1:
                return False
        reduces = any(callee(line).startswith("@__kmpc_reduce") for line in outside)
        if reduces and not (loops and loops[0].reductions):
            return False
        for line in outside:
            name = callee(line)
            if ".omp.sections." in line or re.search(r"atomicrmw|cmpxchg", line):
                return False
            if name and not (
                name in module.routines or _INDIFFERENT.match(name) or libm_name(name[1:])
            ):
                return False
    return True


def _outside(routine: Routine, loops: Sequence[Found]) -> Iterator[str]:
    """The lines that are in no loop, and are not the atomic form of a reduction."""
    inside = {block for loop in loops for block in loop.blocks}
    atomic = [name for name in routine.blocks if name.startswith("%.omp.reduction.case2")]
    for point, line in routine.lines(routine.reachable([routine.entry.block], atomic)):
        if point.block not in inside:
            yield line
