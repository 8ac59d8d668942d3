"""Runs a whole work-group in one work-item: each stretch between barriers becomes a loop.

The parameters `turn0` to `turn2` say which merged work-item of the group is running. A value
that is needed across a barrier is worked out again if that is cheap, and else kept for each turn.
"""

from collections import defaultdict
from contextlib import ExitStack
from math import prod

from .errors import Declined
from .facts import Triple
from .images import describes_image
from .ir.builder import Builder
from .ir.builtins import Effect, builtin, effect
from .ir.model import DIVISIONS, Block, Function, Inst, Value, clone_blocks, const
from .ir.rewrite import redirect_phis, rewrite, sort_blocks
from .ir.types import I1, I8, I32, LOCAL, VOID, Type

_MOST_RECOMPUTED = 24  # instructions
_LARGEST_STATE = 1 << 19  # bytes; drivers put it on a thread's stack


def serialize(function: Function, turns: Triple) -> None:
    rewrite(function, _plain_atomic)
    _Serializer(function, turns).run()


def _plain_atomic(b: Builder, inst: Inst) -> Value | None:
    """Nothing else runs in the group now, so its local memory needs no atomics."""
    if effect(inst) is not Effect.ATOMIC or inst.args[0].type.space != LOCAL:
        return None
    return plain_update(b, inst)


def plain_update(b: Builder, inst: Inst) -> Value:
    called, old = builtin(inst.callee), b.load(inst.type, inst.args[0])
    op, operand = called.name.split("_")[1], (*inst.args, const(inst.type, 1))[1]
    if op in ("min", "max"):
        new: Value = b.call(
            f"llvm.{'u' if called.params[1][0] == 'u' else 's'}{op}", inst.type, old, operand
        )
    else:
        new = b.binary({"inc": "add", "dec": "sub"}.get(op, op), old, operand)
    b.store(new, inst.args[0])
    return old


def _stored_type(type_: Type) -> Type:
    return type_.like(I8) if type_.scalar is I1 else type_


class _Serializer:
    def __init__(self, function: Function, turns: Triple) -> None:
        self.function, self.turns = function, turns
        self.counters = [function.param(f"turn{dim}") for dim in range(3)]
        self.starts = [function.blocks[0], *self._split_at_barriers()]
        self.live = self._liveness()
        carried = {value: None for start in self.starts[1:] for value in self.live[start]}
        self.recipes = {value: self._recipe(value) for value in carried}
        self.arrays = [inst for inst in function.insts() if inst.op == "alloca"]
        self.body = list(function.blocks)
        function.blocks[:] = []
        self.b = Builder(function)
        self.slots = {value: self.b.alloca(value.type.size, value.type.align) for value in carried}
        sizes = {
            value: _stored_type(value.type).size for value in carried if not self.recipes[value]
        }
        sizes |= {array: array.detail + -array.detail % array.align for array in self.arrays}
        if sum(sizes.values()) * prod(turns) > _LARGEST_STATE:
            raise Declined("its work-group holds too much private data")
        self.state = {
            v: (self.b.alloca(n * prod(turns), max(128, v.align)), n) for v, n in sizes.items()
        }
        self.following = self.b.alloca(4, 4)

    def _split_at_barriers(self) -> list[Block]:
        starts, pending = [], list(self.function.blocks)
        while pending:
            block = pending.pop()
            cut = next(
                (i for i, inst in enumerate(block.insts) if effect(inst) is Effect.BARRIER), None
            )
            if cut is not None:
                rest = Block(block.insts[cut + 1 :])
                block.insts[cut:] = [Inst(VOID, "br", [], blocks=[rest])]
                redirect_phis(block, rest)
                starts.append(rest)
                pending.append(rest)
        sort_blocks(self.function)
        return [block for block in self.function.blocks if block in starts]

    def _liveness(self) -> dict[Block, dict[Inst, None]]:
        homes, sources = self.function.homes(), defaultdict(list)
        for block in self.function.blocks:
            for target in block.end.blocks:
                sources[target].append(block)
        live: dict[Block, dict[Inst, None]] = defaultdict(dict)
        for inst in self.function.insts():
            for index, arg in enumerate(inst.args):
                if isinstance(arg, Inst) and arg.op != "alloca":
                    pending = [inst.blocks[index] if inst.op == "phi" else homes[inst]]
                    while pending:
                        block = pending.pop()
                        if block is not homes[arg] and arg not in live[block]:
                            live[block][arg] = None
                            pending += sources[block]
        return live

    def _recipe(self, value: Inst) -> list[Inst]:
        """The instructions that give `value` from the parameters alone, if they are few."""
        recipe: dict[Inst, None] = {}

        def add(each: Value, depth: int) -> bool:
            if not isinstance(each, Inst) or each.op == "alloca" or each in recipe:
                return True
            costly = each.op in DIVISIONS or each.op == "fdiv" or not builtin(each.callee).exact
            steady = effect(each) is Effect.NONE or describes_image(each)
            if each.op == "phi" or costly or not steady or depth > _MOST_RECOMPUTED:
                return False
            ready = all(add(arg, depth + 1) for arg in each.args)
            recipe[each] = None
            return ready and len(recipe) <= _MOST_RECOMPUTED

        return list(recipe) if add(value, 0) else []

    def run(self) -> None:
        # Operands change below, so the recipes keep their own.
        self.operands = {
            each: list(each.args) for recipe in self.recipes.values() for each in recipe
        }
        self._demote()
        self.entries = {start: self.b.new_block() for start in self.starts}
        self.done = self.b.new_block()
        self.b.jump(self.entries[self.starts[0]])
        for start in self.starts:
            self.b.enter(self.entries[start])
            self._stretch(start)
        self.b.enter(self.done)
        self.b.emit("ret", VOID)
        self.function.params = [p for p in self.function.params if p not in self.counters]
        sort_blocks(self.function)

    def _demote(self) -> None:
        """Pass the values that cross a barrier through variables, which LLVM promotes again."""

        def read(value: Value, out: list[Inst], at: int) -> Value:
            if value not in self.slots:
                return value
            out.insert(
                at, load := Inst(value.type, "load", [self.slots[value]], align=value.type.align)
            )
            return load

        for block in self.body:
            insts, phis = block.insts, block.phis
            block.insts = out = list(phis)
            for inst in insts:
                if inst.op not in ("phi", "alloca"):
                    inst.args = [read(arg, out, len(out)) for arg in inst.args]
                    out.append(inst)
                if inst in self.slots:
                    out.append(Inst(VOID, "store", [inst, self.slots[inst]], align=inst.type.align))
        for phi in (phi for block in self.body for phi in block.phis):
            phi.args = [
                read(arg, block.insts, -1) for arg, block in zip(phi.args, phi.blocks, strict=True)
            ]

    def _stretch(self, start: Block) -> None:
        b, blocks, pending = self.b, {start: None}, [start]
        while pending:
            for target in pending.pop().end.blocks:
                if target not in blocks and target not in self.starts:
                    blocks[target] = None
                    pending.append(target)
        defined = {inst for block in blocks for inst in block.insts}
        used = {
            arg
            for inst in defined
            if inst.op != "store" or inst.args[0] not in self.slots
            for arg in inst.args
        }
        exits: dict[Block | None, int] = {}
        with ExitStack() as loops:
            values: dict[Value, Value] = {}
            turn: Value = const(I32, 0)
            for dim in (2, 1, 0):
                values[self.counters[dim]] = counter = loops.enter_context(
                    b.repeat(self.turns[dim])
                )
                turn = b.binary("add", b.binary("mul", turn, self.turns[dim]), counter)
            places = {
                value: b.offset(array, turn, size) for value, (array, size) in self.state.items()
            }
            values |= {array: places[array] for array in self.arrays}
            for value in self.live[start]:
                if self.slots[value] in used or value in defined:
                    b.store(self._restore(value, places, dict(values)), self.slots[value])
            copies, after = clone_blocks(list(blocks), values), b.new_block()
            b.jump(copies[start])
            self.function.blocks += copies.values()
            for block, copy in copies.items():
                following = block.end.blocks[0] if block.end.blocks else None
                if following is None or following in self.starts:
                    copy.insts.pop()
                    b.enter(copy)
                    for value in self.live[following] if following else ():
                        if value in defined and not self.recipes[value]:
                            kept = b.load(value.type, self.slots[value])
                            b.store(b.cast("zext", kept, _stored_type(value.type)), places[value])
                    b.store(const(I32, exits.setdefault(following, len(exits))), self.following)
                    b.jump(after)
            b.enter(after)
        # All the work-items of a group reach the same barrier.
        targets = [self.entries[target] if target else self.done for target in exits] or [self.done]
        cases = [const(I32, number) for number in range(1, len(targets))]
        b.emit("switch", VOID, b.load(I32, self.following), *cases, blocks=targets)

    def _restore(self, value: Inst, places: dict[Inst, Value], values: dict[Value, Value]) -> Value:
        if not self.recipes[value]:
            kept = self.b.load(_stored_type(value.type), places[value])
            return self.b.cast("trunc", kept, value.type)
        for each in self.recipes[value]:
            values[each] = self.b.append(
                each.copy(values.get(arg, arg) for arg in self.operands[each])
            )
        return values[value]
