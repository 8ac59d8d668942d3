"""The state of a kernel that is being written, and what is in scope at one point of it."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from . import data
from .case import Buffer, Fill, Local
from .datatypes import INT, Type

# Stands for the kernel's name until the end, so that the name cannot affect any choice.
NAME = "$"


@dataclass(frozen=True)
class Index:
    """An expression of type int, uint or size_t whose value lies in [0, high]."""

    text: str
    high: int
    uniform: bool = False

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Variable:
    name: str
    type: Type


@dataclass(frozen=True)
class Output:
    """The part of a buffer that one work-item owns, and no other reads or writes."""

    type: Type
    load: str
    store: Callable[[str], str]


@dataclass
class Draft:
    rng: random.Random
    scalar_types: Sequence[Type]
    vector_widths: Sequence[int]
    has_barriers: bool
    parameters: dict[str, tuple[str, Buffer | Local | np.generic]] = field(default_factory=dict)
    file_scope: list[str] = field(default_factory=list)
    kernel_scope: list[str] = field(default_factory=list)
    inputs: list[tuple[str, Type, Buffer]] = field(default_factory=list)
    arguments: list[Variable] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def fresh(self, stem: str) -> str:
        self.counts[stem] += 1
        return f"{stem}{self.counts[stem] - 1}"

    def scalar(self, name: str, t: Type, number: float) -> str:
        self.parameters[name] = (f"{t} {name}", t.dtype.type(number))
        return name

    def pointer(self, stem: str, pointee: str, recipe: Buffer | Local) -> str:
        name = self.fresh(stem)
        self.parameters[name] = (f"{pointee} *{name}", recipe)
        return name

    def exact_input(self, t: Type | str, length: int, fill: Fill) -> str:
        """A read-only buffer of its own, so that any stray access falls outside it."""
        return self.pointer("in", f"__global const {t}", Buffer(fill, length))

    def input(self, t: Type, length: int) -> str:
        """A read-only buffer of at least `length` values, often one that is already in use."""
        known = [(name, buffer) for name, kind, buffer in self.inputs if kind == t]
        if known and self.rng.random() < 0.8:
            name, buffer = self.rng.choice(known)
        else:
            twice = known and self.rng.random() < 0.25
            buffer = known[0][1] if twice else Buffer(data.values(t))
            const = self.rng.choice(["const ", "const ", ""])
            name = self.pointer("in", f"__global {const}{t}", buffer)
            self.inputs.append((name, t, buffer))
        buffer.length = max(buffer.length, length)
        return name

    def argument(self, t: Type) -> str:
        """A scalar argument with the kind of value that a buffer would hold."""
        known = [each.name for each in self.arguments if each.type == t]
        if known:
            return known[0]
        number = data.values(t)(np.random.default_rng(self.rng.getrandbits(32)), 1)[0]
        self.arguments.append(Variable(self.scalar(self.fresh("s"), t, number), t))
        return self.arguments[-1].name

    def constant(self, number: int) -> Index:
        """A small number, as a literal or as an argument that a specializer can bind."""
        literal = self.rng.random() < 0.5
        text = str(number) if literal else self.scalar(f"m{number}", INT, number)
        return Index(text, number, uniform=True)


@dataclass(frozen=True)
class Scope:
    """Besides these fields, every kernel has a running hash `uint h`, and `int n` above `i`."""

    draft: Draft
    item: Index  # `i`, which no two work-items share
    indices: tuple[Index, ...] = ()
    axes: tuple[tuple[Index, str], ...] = ()  # each id, with the name of its extent
    variables: tuple[Variable, ...] = ()
    depth: int = 0
    repeats: int = 1  # the most times that this point runs in one work-item
    jumps: tuple[str, ...] = ()  # statements that may leave this point

    @property
    def rng(self) -> random.Random:
        return self.draft.rng

    @property
    def n(self) -> int:
        return self.item.high + 1

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick[T](self, *options: T) -> T:
        return self.rng.choice(options)

    def one_of[T](self, *makers: Callable[[], T]) -> T:
        """Like `pick`, for options that add parameters and so must not all be evaluated."""
        return self.rng.choice(makers)()

    def scalar_type(self) -> Type:
        return self.rng.choice(self.draft.scalar_types)

    def integer_type(self) -> Type:
        return self.rng.choice([t for t in self.draft.scalar_types if not t.is_float])

    def nested(self) -> Scope:
        return replace(self, depth=self.depth + 1)

    def loop(self, counter: Index, trips: int) -> Scope:
        return replace(
            self.nested(),
            indices=(*self.indices, counter),
            repeats=self.repeats * trips,
            jumps=(*self.jumps, "break;", "continue;"),
        )


def indent(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def block(header: str, lines: Iterable[str], footer: str = "}") -> list[str]:
    return [f"{header} {{", *indent(lines), footer]
