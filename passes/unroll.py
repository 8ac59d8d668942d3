"""Chooses which loops LLVM unrolls."""

from collections.abc import Mapping

from .analysis.cfg import Cfg, Loop
from .analysis.integers import Integers
from .ir.builtins import STAGE, builtin
from .ir.model import Function, Inst, number

_LARGEST_STEPPED = 2000  # instructions in a partly unrolled body
_HALVING = {("lshr", 1), ("ashr", 1), ("sdiv", 2), ("udiv", 2)}


def mark_unrolling(
    function: Function, limit: int, steps: int, inlined: Mapping[str, int] = {}, trees: bool = False
) -> bool:
    """Unroll whole nests that stay within `limit` instructions, and the innermost other loops
    `steps` times. With `trees`, loops that halve or double a counter can be unrolled whole too.
    Returns whether there is anything to unroll."""

    def weight(inst: Inst) -> int:
        """A driver that inlines its built-ins takes minutes over dozens of long ones."""
        return 1 + (inlined.get(builtin(inst.callee).symbol, 0) // 4 if inst.callee else 0)

    cfg = Cfg(function)
    integers = Integers(cfg)
    size: dict[Loop, int] = {}
    count: dict[Loop, int] = {}
    whole: set[Loop] = set()
    for loop in reversed(cfg.loops):
        own = sum(weight(i) for b in loop.blocks if cfg.loop_of[b] is loop for i in b.insts)
        body, trips = own + sum(size[child] for child in loop.children), integers.trips(loop)
        trips = trips or (_levels(integers, loop) if trees else None)
        count[loop] = 1
        stages = any(inst.callee == STAGE for inst in loop.header.insts)
        if whole.issuperset(loop.children) and not stages:
            if trips and trips * body <= limit:
                count[loop] = trips
                whole.add(loop)
            elif body * steps <= _LARGEST_STEPPED:
                count[loop] = steps
        size[loop] = body * count[loop]
        for latch in loop.latches:
            latch.end.detail = count[loop]
    return any(each > 1 for each in count.values())


def _levels(integers: Integers, loop: Loop) -> int | None:
    """About how often a loop halves or doubles its counter. LLVM keeps the exits that it needs."""
    for _, tested, bound in integers.continuation(loop):
        for phi in loop.header.phis:
            back = phi.blocks.index(loop.latches[0])
            step, start, end = phi.args[back], number(phi.args[back - 1]), number(bound)
            if tested not in (phi, step) or not start or end is None:
                continue
            scaling = (
                isinstance(step, Inst)
                and step.args[:1] == [phi]
                and (step.op, number(step.args[-1]))
            )
            if scaling in _HALVING:
                return start.bit_length()
            if scaling == ("shl", 1):
                return (end // start).bit_length() + (tested is phi)
    return None
