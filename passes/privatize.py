"""Gathers a work-group's integer atomics in counters of its own, and adds those in once.

It applies to buffers that the kernel touches with one kind of atomic and in no other way. Only
counters that were changed are written back, so nothing is touched that the original left alone.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import prod

from .analysis.memory import all_accesses
from .errors import Declined
from .facts import Triple
from .ir.builder import Builder
from .ir.builtins import Builtin, Effect, builtin, effect
from .ir.model import Function, Global, Inst, Param, Value, const
from .ir.rewrite import rewrite, roots
from .ir.types import GLOBAL, I32, LOCAL, pointer
from .serialize import plain_update
from .threads import barrier, thread_number

_NEUTRAL = {
    ("min", "int"): (1 << 31) - 1, ("max", "int"): 1 << 31, ("min", "uint"): -1,
    ("and", "int"): -1, ("and", "uint"): -1,
}  # fmt: skip
_SUMS = ("add", "sub", "inc", "dec")
Kind = tuple[str, str]  # the operation that combines two counters, and their type in OpenCL C


def counted_buffers(function: Function) -> dict[Param, Kind]:
    kinds: dict[Value, set[Kind | None]] = defaultdict(set)
    for access in all_accesses(function):
        kind, inst = None, access.inst
        if effect(inst) is Effect.ATOMIC and inst.type is I32:
            called = builtin(inst.callee)
            op, type_ = called.name.split("_")[1], called.params[0].split()[-1][:-1]
            kind = "add" if op in _SUMS else op, type_
        for root in roots(access.address):
            kinds[root].add(kind)
    return {
        root: kind
        for root, (kind, *others) in kinds.items()
        if isinstance(root, Param) and root.noalias and root.type.space == GLOBAL
        if kind and not others
    }


@dataclass(frozen=True)
class _Counters:
    buffer: Param
    kind: Kind
    count: int
    array: Value

    def update(self, b: Builder, name: str, place: Value, *operands: Value) -> None:
        space = "__local" if place.type.space == LOCAL else "__global"
        types = (f"{space} volatile {self.kind[1]}*", *[self.kind[1]] * len(operands))
        b.call(Builtin(name, types).symbol, I32, place, *operands)


def privatize(function: Function, sizes: Mapping[str, int], room: int, group: Triple) -> None:
    """The function is a whole kernel with one return, which every thread reaches.

    `sizes` are typical. An update beyond the counters goes to its buffer, as before.
    """
    if not (buffers := counted_buffers(function)):
        raise Declined("it has no atomics to gather")
    alone, first = prod(group) == 1, function.blocks[0]
    b = Builder(function)
    function.blocks.insert(0, function.blocks.pop())
    arrays = [inst for inst in first.insts if inst.op == "alloca"]
    b.block.insts, first.insts = arrays, [inst for inst in first.insts if inst.op != "alloca"]
    counters: dict[Value, _Counters] = {}
    for buffer, kind in buffers.items():
        count = max(min(sizes.get(f"bytes{buffer.name[1:]}", room), room // len(buffers)) // 4, 1)
        array = b.alloca(4 * count, 64) if alone else Global(pointer(LOCAL), "", 4 * count, 16)
        counters[buffer] = _Counters(buffer, kind, count, array)

    def each_counter(b: Builder, flush: bool) -> None:
        thread = thread_number(b, group)
        for each in counters.values():
            with b.repeat(-(-each.count // prod(group))) as turn:
                index = b.binary("add", b.binary("mul", turn, prod(group)), thread)
                b.either(
                    b.compare("ult", index, each.count), partial(_visit, b, each, index, flush)
                )

    def visit(b: Builder, inst: Inst) -> Value | None:
        if inst.op == "ret":
            if not alone:
                barrier(b)
            each_counter(b, flush=True)
        place = inst.args[0] if effect(inst) is Effect.ATOMIC else None
        if not (isinstance(place, Inst) and place.op == "offset" and place.args[0] in counters):
            return None
        each, byte = counters[place.args[0]], place.args[1]
        if place.detail != 1:
            return None

        def gather() -> None:
            own = b.offset(each.array, byte)
            if alone:
                plain_update(b, inst.copy([own, *inst.args[1:]]))
            else:
                each.update(b, builtin(inst.callee).name, own, *inst.args[1:])

        b.either(b.compare("ult", byte, 4 * each.count), gather, lambda: b.append(inst))
        return const(I32, 0)  # nothing that matters uses it

    each_counter(b, flush=False)
    if not alone:
        barrier(b)
    b.jump(first)
    rewrite(function, visit)


def _visit(b: Builder, counters: _Counters, index: Value, flush: bool) -> None:
    place, neutral = b.offset(counters.array, index, 4), const(I32, _NEUTRAL.get(counters.kind, 0))
    if not flush:
        b.store(neutral, place)
        return
    value, target = b.load(I32, place), b.offset(counters.buffer, index, 4)
    name = f"atomic_{counters.kind[0]}"
    b.either(b.compare("ne", value, neutral), lambda: counters.update(b, name, target, value))
