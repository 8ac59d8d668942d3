"""The whole program's IR as lines, with enough structure to find loops and to add calls.

Host code uses all of LLVM, so it stays text. Only the bodies of loops enter the IR model.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain

import llvmlite.binding as llvm

from ..compiler.llvm import run_passes
from ..passes.ir.parse import parse_type
from ..passes.ir.types import Type
from .plan import CompileError

NAME = r'(?:[-\w.$]+|"[^"]*")'
LOCAL, GLOBAL = re.compile(f"%{NAME}"), re.compile(f"@{NAME}")
_LABEL = re.compile(rf"label (%{NAME})")
_VARIABLE = re.compile(rf"(@{NAME}) = (.*?)\b(global|constant) (.*)")


def names(line: str) -> list[str]:
    return LOCAL.findall(line) + GLOBAL.findall(line)


@cache
def callee(line: str) -> str:
    """Its name with the `@`, a local's for an indirect call, or nothing."""
    if not re.match(rf"  (%{NAME} = )?(\w*tail )?call ", line):
        return ""
    found = re.search(rf"([@%]{NAME})\(", line)
    return found[1] if found else "%asm"


def arguments(line: str) -> list[str]:
    """Those of a call or a definition, each with its type."""
    found = re.search(rf"[@%]{NAME}\(", line)
    parts, depth = [""], 0
    for token in re.findall(r'"[^"]*"|.', line[found.end() :] if found else ""):
        depth += (token in "([{<") - (token in ")]}>")
        if depth < 0:
            break
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts if part]


def operand(argument: str) -> str:
    return argument.rsplit(" ", 1)[-1]


@dataclass(frozen=True)
class Point:
    block: str
    index: int


def _closure(
    start: Iterable[str], edges: Mapping[str, list[str]], avoiding: Collection[str] = ()
) -> list[str]:
    found, pending = {}, list(start)
    while pending:
        if (name := pending.pop(0)) not in found and name not in avoiding:
            found[name] = True
            pending += edges[name]
    return list(found)


class Routine:
    def __init__(self, lines: Sequence[str]) -> None:
        self.head = lines[0]
        self.name = GLOBAL.findall(self.head)[0]
        self.blocks: dict[str, list[str]] = {}
        for line in filter(None, lines[1:]):
            if line[0] != " ":
                block = self.blocks["%" + re.findall(NAME, line)[0]] = []
            else:
                block.append(line)
        self.entry = Point(next(iter(self.blocks)), -1)
        self.targets = {name: _LABEL.findall(block[-1]) for name, block in self.blocks.items()}

    @property
    def outlined(self) -> bool:
        return ".omp_outlined" in self.name

    def lines(self, blocks: Iterable[str] | None = None) -> Iterator[tuple[Point, str]]:
        for name in self.blocks if blocks is None else blocks:
            yield from ((Point(name, i), line) for i, line in enumerate(self.blocks[name]))

    def at(self, point: Point) -> str:
        return self.blocks[point.block][point.index]

    @cached_property
    def definitions(self) -> dict[str, Point]:
        return {names(line)[0]: point for point, line in self.lines() if line[2] == "%"}

    @cached_property
    def mentions(self) -> dict[str, list[Point]]:
        found = defaultdict(list)
        for point, line in self.lines():
            for name in dict.fromkeys(names(line)[line[2] == "%" :]):
                found[name].append(point)
        return dict(found)

    def reachable(self, start: Iterable[str], avoiding: Collection[str] = ()) -> list[str]:
        return _closure(start, self.targets, avoiding)

    def reaching(self, block: str) -> set[str]:
        """`block`, and those from which it can be reached."""
        return set(_closure([block], self._sources))

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        sources = defaultdict(list)
        for name, targets in self.targets.items():
            for target in targets:
                sources[target].append(name)
        return sources

    def following(
        self, start: Point, name: str, stops: Callable[[str], bool] = lambda line: False
    ) -> Iterator[Point]:
        """The mentions of `name` that can run after `start`, with none that `stops` between."""
        within = defaultdict(list)
        for point in self.mentions.get(name, ()):
            within[point.block].append(point)
        seen, pending = set(), [start]
        while pending:
            here = pending.pop()
            for point in within[here.block]:
                if point.index > here.index:
                    if stops(self.at(point)):
                        break
                    yield point
            else:
                pending += [Point(b, -1) for b in self.targets[here.block] if b not in seen]
                seen.update(self.targets[here.block])

    def text(self) -> str:
        parts = (line for name, block in self.blocks.items() for line in (f"{name[1:]}:", *block))
        return "\n".join([self.head, *parts, "}"])


@dataclass(frozen=True)
class Variable:
    name: str
    linkage: str
    constant: bool
    rest: str  # its type, its value and what follows them

    @property
    def threadprivate(self) -> bool:
        return "thread_local" in self.linkage


class Module:
    def __init__(self, units: Sequence[str]) -> None:
        context = llvm.create_context()
        bare = (re.sub(r",? !dbg !\d+", "", unit) for unit in units)
        try:
            linked, *others = (llvm.parse_assembly(unit, context) for unit in bare)
            for other in others:
                linked.link_in(other)
        except RuntimeError as error:
            raise CompileError(str(error).strip()) from None
        run_passes(linked, ["instruction_namer"])
        self._linked = linked
        self.routines: dict[str, Routine] = {}
        self.variables: dict[str, Variable] = {}
        self.others: list[str] = []  # types, declarations, attributes and metadata
        lines = iter(re.sub(r"\n(?:    | +(?=\]))", " ", str(linked)).split("\n"))
        for line in lines:
            if line.startswith("define "):
                routine = Routine([line, *iter(lines.__next__, "}")])
                self.routines[routine.name] = routine
            elif found := _VARIABLE.match(line):
                self.variables[found[1]] = Variable(
                    found[1], found[2], found[3] == "constant", found[4]
                )
            else:
                self.others.append(line)
        self.declared = {
            GLOBAL.findall(line)[0] for line in self.others if line.startswith("declare ")
        }
        self._types = [line for line in self.others if line.startswith("%")]

    def type(self, text: str) -> Type:
        """The type that `text` starts with."""
        return parse_type(text, self._types)

    def type_of(self, routine: Routine, name: str) -> str:
        point = routine.definitions.get(name)
        if point and re.search(r" = (alloca|load ptr,|getelementptr) ", routine.at(point)):
            return "ptr"
        function = self._linked.get_function(routine.name[1:].strip('"'))
        insts = (inst for block in function.blocks for inst in block.instructions)
        return next(str(v.type) for v in chain(function.arguments, insts) if v.name == name[1:])

    def place(self, ident: str) -> tuple[str, int]:
        """The file and line that one of the runtime's `ident_t` gives."""
        text = self.variables[GLOBAL.findall(self.variables[ident].rest)[0]].rest
        escaped = re.findall(r'c";(.*);[^;]*;(\d+);\d+;;', text)[0]
        raw = re.sub(rb"\\(\\|..)", _unescape, escaped[0].encode())
        return raw.decode(errors="replace"), int(escaped[1])

    def called_from(self, start: Iterable[str]) -> list[Routine]:
        """Those routines, and all whose names they can come to mention."""
        found: dict[str, Routine] = {}
        pending = list(start)
        while pending:
            if (name := pending.pop()) in self.routines and name not in found:
                found[name] = self.routines[name]
                pending += found[name].mentions
        return list(found.values())

    def text(self, extra: Iterable[str] = (), variables: Iterable[str] | None = None) -> str:
        if variables is None:
            variables = map(definition, self.variables.values())
        routines = (routine.text() for routine in self.routines.values())
        return "\n".join([*self.others, *variables, *routines, *extra, ""])


def definition(variable: Variable) -> str:
    kind = "constant" if variable.constant else "global"
    return f"{variable.name} = {variable.linkage}{kind} {variable.rest}"


def _unescape(match: re.Match[bytes]) -> bytes:
    return b"\\" if match[1] == b"\\" else bytes([int(match[1], 16)])
