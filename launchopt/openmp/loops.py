"""Finds the work-sharing loops in clang's output, and what each variable is to them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ..passes.errors import Declined
from .module import GLOBAL, LOCAL, Module, Point, Routine, arguments, callee, names, operand

_START = re.compile(r"@__kmpc_(for_static|dispatch)_init_([48])(u?)$")
ENDS = ("@__kmpc_for_static_fini", "@__kmpc_dispatch_deinit")
_HARMLESS = ("@llvm.lifetime", "@llvm.mem")
_COMBINERS = {
    r"label %land\.": "land", r"label %lor\.": "lor", r"= f?add ": "add", r"= f?mul ": "mul",
    r"cmp [os]lt ": "min", r"cmp [os]gt ": "max", r"cmp ult ": "umin", r"cmp ugt ": "umax",
    r"= and ": "and", r"= or ": "or", r"= xor ": "xor",
}  # fmt: skip


@dataclass(eq=False)
class Found:
    module: Module
    routine: Routine
    start: Point  # the call that asks the runtime for a share of the iterations
    file: str
    line: int
    static: bool
    type: str  # of its counter
    unsigned: bool
    siblings: list[Found] = field(default_factory=list)  # the routine's loops, and this one

    @cached_property
    def test(self) -> str:
        later = self.routine.reachable(self.routine.targets[self.start.block])
        return next(name for name in later if name.startswith("%omp.inner.for.cond"))

    @cached_property
    def blocks(self) -> list[str]:
        return self.routine.reachable(self.routine.targets[self.test][:1], [self.test])

    @cached_property
    def end(self) -> Point:
        later = self.routine.reachable([self.test], self.blocks)
        return next(point for point, line in self.routine.lines(later) if callee(line) in ENDS)

    @property
    def counter(self) -> str:
        return names(self.routine.blocks[self.test][0])[1]

    @cached_property
    def used(self) -> list[str]:
        """The values that the body takes from the rest of its routine."""
        routine, inside = self.routine, set(self.blocks)
        params = set(map(operand, arguments(routine.head)))
        mentioned = (name for _, line in routine.lines(self.blocks) for name in LOCAL.findall(line))
        return [
            name
            for name in dict.fromkeys(mentioned)
            if name in params
            or (name in routine.definitions and routine.definitions[name].block not in inside)
        ]

    def allocation(self, name: str) -> str | None:
        """What follows `alloca`, if `name` is a variable of a fixed size."""
        point = self.routine.definitions.get(name)
        text = self.routine.at(point).partition(" = alloca ")[2] if point else ""
        return text if text and not re.search(r", i\d+ ", text) else None

    def is_inner(self, name: str) -> bool:
        """Whether the variable lives for one iteration only."""
        points = self.routine.mentions[name]
        inside = [point for point in points if point.block in self.blocks]
        starts = any(callee(self.routine.at(p)).startswith("@llvm.lifetime.start") for p in inside)
        return starts or name == self.counter or name.startswith("%cleanup.dest")

    def captured_size(self, name: str) -> int:
        """The size of the shared variable that `name` points to, or 0."""
        point = self.routine.definitions.get(name)
        source = (
            re.search(r"= load ptr, ptr (%\S+)\.addr\d*,", self.routine.at(point))
            if point
            else None
        )
        if source and self.routine.outlined:
            for param in arguments(self.routine.head):
                if operand(param) == source[1] and (size := re.search(r"able\((\d+)", param)):
                    return int(size[1])
        return 0

    def _elsewhere(self, points: Iterator[Point]) -> list[Point]:
        lines = ((point, self.routine.at(point)) for point in points)
        return [
            point
            for point, line in lines
            if point.block not in self.blocks and not callee(line).startswith("@llvm.lifetime")
        ]

    def readers(self, name: str, scalar: bool) -> list[Point]:
        """Where the routine may read what the loop leaves in the variable."""
        after = self.routine.following(self.end, name, lambda line: _kills(line, name, scalar))
        return self._elsewhere(after)

    def earlier(self, name: str) -> list[Point]:
        """The mentions outside any loop that can come ahead of this one."""
        points = (
            point for point in self.routine.mentions.get(name, ()) if point.block in self._ahead
        )
        return self._elsewhere(points)

    @cached_property
    def _ahead(self) -> set[str]:
        found = self.routine.reaching(self.start.block)
        return found.difference(*(loop.blocks for loop in self.siblings))

    def loop_at(self, point: Point) -> Found | None:
        return next((loop for loop in self.siblings if point.block in loop.blocks), None)

    def escapes(self, name: str) -> bool:
        """Whether a pointer to the variable may be stored somewhere when the loop starts."""
        return any(_keeps(self.routine, point, name) for point in self.earlier(name))

    @cached_property
    def reductions(self) -> dict[str, str]:
        """The operator of each variable that a `reduction` clause of the routine names."""
        found: dict[str, str] = {}
        for point, line in self.routine.lines():
            if callee(line).startswith("@__kmpc_reduce"):
                listed, combiner = map(operand, arguments(line)[4:6])
                block = self.routine.blocks[point.block]
                cells = {names(each)[0] for each in block if f"ptr {listed}, i64 0" in each}
                stores = (re.match(r"  store ptr (\S+), ptr (\S+),", each) for each in block)
                variables = [store[1] for store in stores if store and store[2] in cells]
                operators = _operators(self.module.routines[combiner])
                if len(operators) == len(variables):
                    found.update(zip(variables, operators, strict=True))
        return found

    def global_is_read_later(self, name: str, whole: bool) -> bool:
        """Whether anything may read what the loop leaves in a global."""
        module, variable = self.module, self.module.variables[name]
        if any(name in GLOBAL.findall(each.rest) for each in module.variables.values()):
            return True
        users = [routine for routine in module.routines.values() if name in routine.mentions]
        if variable.threadprivate:
            exported = not whole and any(routine is not self.routine for routine in users)
            return exported or _mentioned_later(module, self.routine, self.end, name, self.blocks)
        if not (whole or "internal" in variable.linkage) or self.readers(name, scalar=True):
            return True
        for routine in users:  # each must set it before it reads it, with no call between
            calls = [p for p, line in routine.lines() if self._reaches(callee(line), line)]
            for start in (routine.entry, *calls):
                if any(routine.following(start, name, lambda line: _kills(line, name, True))):
                    return True
            if any(_keeps(routine, point, name) for point in routine.mentions[name]):
                return True
        return False

    def _reaches(self, called: str, line: str) -> bool:
        return bool(called) and (
            called[0] == "%" or self.routine in self.module.called_from(GLOBAL.findall(line))
        )


def _kills(line: str, name: str, scalar: bool) -> bool:
    stored = scalar and line.startswith("  store ") and f", ptr {name}," in line
    return stored or callee(line).startswith("@llvm.lifetime")


def _keeps(routine: Routine, point: Point, name: str, seen: tuple[str, ...] = ()) -> bool:
    line = routine.at(point)
    if " = getelementptr " in line or " = phi " in line:
        derived = names(line)[0]
        uses = () if derived in seen else routine.mentions.get(derived, ())
        return any(_keeps(routine, each, derived, (*seen, derived)) for each in uses)
    if " = icmp " in line:
        return False
    if line.startswith(f"  store ptr {name},"):
        place = routine.definitions.get(names(line)[1])
        return not (place and ".omp.reduction.red_list" in routine.at(place))
    return not (
        " = load " in line or line.startswith("  store ") or callee(line).startswith(_HARMLESS)
    )


def _mentioned_later(
    module: Module, routine: Routine, start: Point, name: str, skipped: list[str], depth: int = 0
) -> bool:
    later = routine.reachable(routine.targets[start.block])
    lines = routine.blocks[start.block][start.index + 1 :]
    lines += [line for point, line in routine.lines(later) if point.block not in skipped]
    mentioned = {each for line in lines for each in GLOBAL.findall(line)}
    if name in mentioned or any(name in each.mentions for each in module.called_from(mentioned)):
        return True
    return depth > len(module.routines) or any(
        _mentioned_later(module, caller, point, name, [], depth + 1)
        for caller in module.routines.values()
        for point in caller.mentions.get(routine.name, ())
    )


def _operators(combiner: Routine) -> list[str]:
    """One for each variable that the runtime's combining function updates. Empty if unknown."""
    text = combiner.text()
    if "arraycpy" in text or " call " in text:
        return []
    updates = re.split(r"\n  store (?!ptr).*", text)[:-1]
    found = [
        next((op for sign, op in _COMBINERS.items() if re.search(sign, u)), "") for u in updates
    ]
    return found if all(found) else []


def find_loops(module: Module) -> list[Found]:
    found = []
    for routine in module.routines.values():
        loops: list[Found] = []
        for point, line in routine.lines():
            if (start := _START.match(callee(line))) and ".omp.sections." not in line:
                file, number = module.place(operand(arguments(line)[0]))
                kind = start[1] == "for_static", f"i{8 * int(start[2])}", bool(start[3])
                loops.append(Found(module, routine, point, file, number, *kind, loops))
        found += loops
    return found


def outline(loop: Found, name: str) -> tuple[str, list[str]]:
    """One iteration as a function, and the values that it takes after the iteration's number."""
    routine, type_of = loop.routine, loop.module.type_of
    inner = [each for each in loop.used if loop.allocation(each) and loop.is_inner(each)]
    taken = [each for each in loop.used if each not in inner]
    between = routine.reachable(routine.targets[loop.start.block], [loop.test])
    if any(routine.definitions.get(each, routine.entry).block in between[:1] for each in taken):
        raise Declined("clang's code for it has an unknown shape")
    params = ", ".join(f"{type_of(routine, each)} %p{index}.in" for index, each in enumerate(taken))
    renamed = {each: f"%p{index}.in" for index, each in enumerate(taken)}
    lines = [f"{each} = alloca {loop.allocation(each)}" for each in inner]
    lines += [f"store {loop.type} %iteration.in, ptr {loop.counter}", f"br label {loop.blocks[0]}"]
    for block in loop.blocks:
        lines.append(f"{block[1:]}:")
        lines += (
            LOCAL.sub(lambda m: renamed.get(m[0], m[0]), line) for line in routine.blocks[block]
        )
    head = f"define void @{name}({loop.type} %iteration.in{', ' * bool(taken)}{params}) {{"
    return "\n".join([head, *lines, f"{loop.test[1:]}:", "ret void", "}"]), taken
