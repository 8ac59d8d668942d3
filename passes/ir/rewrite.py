"""Whole-function edits that passes share."""

from collections.abc import Callable, Iterable

from .builder import Builder
from .builtins import Effect, effect
from .model import Block, Const, Function, Inst, Value


def reverse_postorder(entry: Block) -> list[Block]:
    order, seen, stack = [], {entry}, [(entry, reversed(entry.end.blocks))]
    while stack:
        block, successors = stack[-1]
        following = next((each for each in successors if each not in seen), None)
        if following is None:
            order.append(block)
            stack.pop()
        else:
            seen.add(following)
            stack.append((following, reversed(following.end.blocks)))
    return order[::-1]


def sort_blocks(function: Function) -> None:
    """Drop unreachable blocks, and order the rest so that definitions precede their uses."""
    function.blocks = reverse_postorder(function.blocks[0])
    edges = {(block, target) for block in function.blocks for target in block.end.blocks}
    for block in function.blocks:
        for phi in block.phis:
            kept = [i for i, source in enumerate(phi.blocks) if (source, block) in edges]
            phi.args, phi.blocks = [phi.args[i] for i in kept], [phi.blocks[i] for i in kept]


def redirect_phis(old: Block, new: Block) -> None:
    """Tell the successors of `new` that it has taken over the terminator of `old`."""
    for target in new.end.blocks:
        for phi in target.phis:
            phi.blocks = [new if source is old else source for source in phi.blocks]


def rewrite(function: Function, visit: Callable[[Builder, Inst], Value | None]) -> None:
    """Replace each instruction with what `visit` builds in its place. None keeps it."""
    sort_blocks(function)
    replaced: dict[Value, Value] = {}
    moved = []
    for block in list(function.blocks):
        insts, block.insts = block.insts, []
        builder = Builder(function, block)
        for inst in insts:
            inst.args = [replaced.get(arg, arg) for arg in inst.args]
            result = visit(builder, inst)
            if result is None:
                builder.block.insts.append(inst)
            elif result is not inst:
                replaced[inst] = result
        if builder.block is not block:
            moved.append((block, builder.block))
    for old, new in moved:
        redirect_phis(old, new)
    function.substitute(replaced)
    sort_blocks(function)


def backward_slice(roots: Iterable[Value]) -> set[Value]:
    """`roots` and every value that they are computed from."""
    found, pending = set(), list(roots)
    while pending:
        value = pending.pop()
        if value not in found:
            found.add(value)
            pending += value.args if isinstance(value, Inst) else ()
    return found


def roots(address: Value) -> set[Value]:
    """The arguments, arrays and unknown pointers that `address` may be derived from."""
    found, seen, pending = set(), set(), [address]
    while pending:
        value = pending.pop()
        if value in seen or isinstance(value, Const):
            continue
        seen.add(value)
        if isinstance(value, Inst) and value.op in ("offset", "addrspacecast", "freeze"):
            pending.append(value.args[0])
        elif isinstance(value, Inst) and value.op in ("phi", "select"):
            pending += value.args[value.op == "select" :]
        else:
            found.add(value)
    return found


def remove_unused(function: Function) -> None:
    silent = (Effect.NONE, Effect.READS)
    ends = [block.end for block in function.blocks]
    live = backward_slice([*ends, *(i for i in function.insts() if effect(i) not in silent)])
    for block in function.blocks:
        block.insts = [inst for inst in block.insts if inst in live]
