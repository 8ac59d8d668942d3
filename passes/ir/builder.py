"""Appends instructions to a function, folding the trivial ones and reusing equal ones."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .model import (
    CASTS,
    FALSE,
    INT_BINARY,
    TRUE,
    Block,
    Const,
    Function,
    Inst,
    Value,
    const,
    number,
)
from .types import I1, I32, PRIVATE, VOID, Type, pointer, vector

Action = Callable[[], object]
_FOLD = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "and": -1, "or": 0, "xor": 0, "shl": 0, "lshr": 0}
_SHARED = (
    INT_BINARY | CASTS | {"icmp", "offset", "extractelement", "insertelement", "shufflevector"}
)


class Builder:
    def __init__(self, function: Function, block: Block | None = None) -> None:
        self.function = function
        self.enter(block or self.new_block())

    def new_block(self) -> Block:
        self.function.blocks.append(Block())
        return self.function.blocks[-1]

    def enter(self, block: Block) -> None:
        self.block = block
        self._known: dict[object, Inst] = {}

    def append(self, inst: Inst) -> Inst:
        if inst.op in _SHARED:
            key = (inst.op, inst.type, inst.detail, inst.flags, *inst.args)
            if self._known.setdefault(key, inst) is not inst:
                return self._known[key]
        self.block.insts.append(inst)
        return inst

    def emit(self, op: str, type_: Type, *args: Value, **fields: Any) -> Inst:
        return self.append(Inst(type_, op, list(args), **fields))

    def binary(self, op: str, left: Value, right: Value | int) -> Value:
        right = const(left.type, right) if isinstance(right, int) else right
        if op in _FOLD and (a := number(left)) is not None and (b := number(right)) is not None:
            return const(left.type, _FOLD[op](a, b))
        if op in _NEUTRAL and right == const(left.type, _NEUTRAL[op]):
            return left
        if op in _FOLD and op != "sub" and left == const(left.type, _NEUTRAL[op]):
            return right
        return self.emit(op, left.type, left, right)

    def compare(self, predicate: str, left: Value, right: Value | int) -> Value:
        right = const(left.type, right) if isinstance(right, int) else right
        return self.emit("icmp", left.type.like(I1), left, right, detail=predicate)

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        if condition in (TRUE, FALSE) or yes == no:
            return yes if condition == TRUE else no
        return self.emit("select", yes.type, condition, yes, no)

    def cast(self, op: str, value: Value, type_: Type) -> Value:
        return value if value.type is type_ else self.emit(op, type_, value)

    def resize(self, value: Value, type_: Type, signed: bool = True) -> Value:
        if value.type is type_:
            return value
        if signed and (known := number(value)) is not None:
            return const(type_, known)
        widen = "sext" if signed else "zext"
        return self.cast("trunc" if type_.bits < value.type.bits else widen, value, type_)

    def call(self, callee: str, type_: Type, *args: Value) -> Inst:
        return self.emit("call", type_, *args, detail=callee)

    def offset(self, base: Value, index: Value | int, scale: int = 1) -> Value:
        index = const(I32, index) if isinstance(index, int) else index
        if number(index) == 0:
            return base
        return self.emit("offset", base.type, base, index, detail=scale)

    def alloca(self, size: int, align: int) -> Inst:
        inst = Inst(pointer(PRIVATE), "alloca", [], size, align=align)
        self.function.blocks[0].insts.insert(0, inst)
        return inst

    def load(self, type_: Type, address: Value, align: int = 0) -> Inst:
        return self.emit("load", type_, address, align=align or type_.align)

    def store(self, value: Value, address: Value, align: int = 0) -> Inst:
        return self.emit("store", VOID, value, address, align=align or value.type.align)

    def extract(self, value: Value, index: Value | int) -> Value:
        if isinstance(index, int) and isinstance(value, Const):
            member: Value = value.value[index] if value.value else const(value.type.scalar, 0)
            return member
        index = const(I32, index) if isinstance(index, int) else index
        return self.emit("extractelement", value.type.scalar, value, index)

    def split(self, value: Value) -> list[Value]:
        if value.type.kind != "vector":
            return [value]
        return [self.extract(value, index) for index in range(value.type.count)]

    def pack(self, parts: Sequence[Value]) -> Value:
        if len(parts) == 1:
            return parts[0]
        type_ = vector(parts[0].type, len(parts))
        if all(isinstance(part, Const) for part in parts):
            return Const(type_, tuple(parts))
        result: Value = Const(type_, None)
        for index, part in enumerate(parts):
            result = self.emit("insertelement", type_, result, part, const(I32, index))
        return result

    def shuffle(self, left: Value, right: Value, picks: Iterable[int]) -> Value:
        mask = self.pack([const(I32, pick) for pick in picks])
        return self.emit("shufflevector", mask.type.like(left.type.scalar), left, right, mask)

    def splat(self, value: Value, count: int) -> Value:
        if isinstance(value, Const) or count == 1:
            return self.pack([value] * count)
        empty = Const(vector(value.type, count), None)
        first = self.emit("insertelement", empty.type, empty, value, const(I32, 0))
        return self.shuffle(first, empty, [0] * count)

    def phi(self, incoming: Sequence[tuple[Value, Block]]) -> Inst:
        values, blocks = zip(*incoming, strict=True)
        return self.emit("phi", values[0].type, *values, blocks=list(blocks))

    def jump(self, target: Block) -> Inst:
        return self.emit("br", VOID, blocks=[target])

    def branch(self, condition: Value, yes: Block, no: Block) -> Inst:
        return self.emit("br", VOID, condition, blocks=[yes, no])

    def choose(
        self,
        condition: Value,
        yes: Callable[[], Sequence[Value]],
        no: Callable[[], Sequence[Value]],
    ) -> Sequence[Value]:
        """Emit an if-else, and return the values of whichever side ran."""
        if condition in (TRUE, FALSE):
            return yes() if condition == TRUE else no()
        sides, join = [self.new_block(), self.new_block()], self.new_block()
        self.branch(condition, *sides)
        known, results = self._known, []
        for side, body in zip(sides, (yes, no), strict=True):
            self.enter(side)
            results.append([(value, self.block) for value in body()])
            self.jump(join)
        self.enter(join)
        self._known = known  # what came before the branch dominates the join
        return [self.phi(pair) for pair in zip(*results, strict=True)]

    def either(self, condition: Value, yes: Action, no: Action = lambda: None) -> None:
        """`choose`, for sides that give no values."""
        self.choose(condition, lambda: (yes(), ())[1], lambda: (no(), ())[1])

    @contextmanager
    def repeat(self, count: Value | int) -> Iterator[Value]:
        """Emit a loop that runs at least once, and yield its counter."""
        if count == 1:
            yield const(I32, 0)
            return
        before, body = self.block, self.new_block()
        self.jump(body)
        self.enter(body)
        counter = self.phi([(const(I32, 0), before)])
        yield counter
        counter.args.append(self.binary("add", counter, 1))
        counter.blocks.append(self.block)
        after = self.new_block()
        self.branch(self.compare("slt", counter.args[1], count), body, after)
        self.enter(after)
