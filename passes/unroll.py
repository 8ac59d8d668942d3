"""Chooses which loops LLVM unrolls."""

from __future__ import annotations

from collections.abc import Mapping

from .analysis.cfg import Cfg, Loop
from .analysis.integers import Integers
from .ir.builtins import STAGE, builtin
from .ir.model import Function, Inst

_LARGEST_STEPPED = 2000  # instructions in a partly unrolled body


def mark_unrolling(
    function: Function, limit: int, steps: int, inlined: Mapping[str, int] = {}
) -> bool:
    """Unroll whole nests that stay within `limit` instructions, and the innermost other loops
    `steps` times. Returns whether there is anything to unroll."""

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
