"""Values, blocks and the function that holds them.

Operations are LLVM's, with two simplifications. `offset` is a getelementptr with one index,
scaled by `detail` bytes. An intrinsic's name drops its type suffixes, as in `llvm.fma`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from .types import I1, Type

INT_BINARY = frozenset("add sub mul udiv sdiv urem srem shl lshr ashr and or xor".split())
FLOAT_BINARY = frozenset(["fadd", "fsub", "fmul", "fdiv", "frem"])
DIVISIONS = frozenset(["udiv", "sdiv", "urem", "srem"])
CASTS = frozenset(
    """trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp bitcast
    addrspacecast ptrtoint inttoptr""".split()
)


@dataclass(eq=False, repr=False)
class Value:
    type: Type


@dataclass(eq=False, repr=False)
class Const(Value):
    """`value` is a scalar's bits, the members of an aggregate, or None for undefined."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and (self.type, self.value) == (other.type, other.value)

    def __hash__(self) -> int:
        return hash((self.type, self.value))


@dataclass(eq=False, repr=False)
class Param(Value):
    name: str
    noalias: bool = False
    align: int = 1
    byval: int = 0  # the size of a struct passed by value
    limit: int = 0  # if set, the value lies in range(limit)
    apart: bool = False  # no other argument reaches its memory, though other work-items may


@dataclass(eq=False, repr=False)
class Global(Value):
    """A `__local` array, or a `__constant` one with its `data`."""

    name: str
    size: int
    align: int
    data: bytes | None = None


@dataclass(eq=False, repr=False)
class Inst(Value):
    op: str
    args: list[Value]
    # A comparison's predicate, a callee, a scale, an alloca's bytes or a branch's unroll count.
    detail: Any = None
    flags: frozenset[str] = frozenset()
    align: int = 0
    blocks: list[Block] = field(default_factory=list)  # branch targets, or a phi's sources

    @property
    def callee(self) -> str:
        return str(self.detail) if self.op == "call" else ""

    def copy(self, args: Iterable[Value]) -> Inst:
        args, blocks = list(args), list(self.blocks)
        return Inst(self.type, self.op, args, self.detail, self.flags, self.align, blocks)


@dataclass(eq=False, repr=False)
class Block:
    insts: list[Inst] = field(default_factory=list)

    @property
    def end(self) -> Inst:
        return self.insts[-1]

    @property
    def phis(self) -> list[Inst]:
        return [inst for inst in self.insts if inst.op == "phi"]


@dataclass(eq=False, repr=False)
class Function:
    params: list[Param]
    blocks: list[Block]

    def insts(self) -> Iterator[Inst]:
        for block in self.blocks:
            yield from block.insts

    @property
    def size(self) -> int:
        return sum(len(block.insts) for block in self.blocks)

    def param(self, name: str) -> Param:
        return next(param for param in self.params if param.name == name)

    def globals(self) -> list[Global]:
        used = (arg for inst in self.insts() for arg in inst.args if isinstance(arg, Global))
        return list(dict.fromkeys(used))

    def homes(self) -> dict[Value, Block]:
        return {inst: block for block in self.blocks for inst in block.insts}

    def substitute(self, mapping: Mapping[Value, Value]) -> None:
        for inst in self.insts():
            inst.args = [mapping.get(arg, arg) for arg in inst.args]

    def clone(self) -> Function:
        params = [replace(param) for param in self.params]
        values: dict[Value, Value] = dict(zip(self.params, params, strict=True))
        blocks = clone_blocks(self.blocks, values)
        return Function(params, list(blocks.values()))


def clone_blocks(blocks: Sequence[Block], values: dict[Value, Value]) -> dict[Block, Block]:
    """Copy `blocks`, reading operands through `values`, which gains the copies."""
    copies = {block: Block([inst.copy(inst.args) for inst in block.insts]) for block in blocks}
    for block, copy in copies.items():
        values.update(zip(block.insts, copy.insts, strict=True))
    for copy in copies.values():
        for inst in copy.insts:
            inst.args = [values.get(arg, arg) for arg in inst.args]
            inst.blocks = [copies.get(block, block) for block in inst.blocks]
    return copies


@lru_cache(maxsize=1 << 14)
def const(type_: Type, value: int) -> Const:
    """An integer, a float's bits, or a vector filled with one of those."""
    if type_.kind == "vector":
        return Const(type_, (const(type_.scalar, value),) * type_.count)
    return Const(type_, value % (1 << type_.bits))


def wrap(number: int, bits: int) -> int:
    """`number` as a signed integer of that width."""
    half = 1 << (bits - 1)
    return (number + half) % (2 * half) - half


def number(value: Value) -> int | None:
    """The signed value of a constant scalar integer."""
    if isinstance(value, Const) and value.type.kind == "int" and value.value is not None:
        return wrap(value.value, value.type.bits)
    return None


TRUE, FALSE = const(I1, 1), const(I1, 0)
