"""Chooses which loops LLVM unrolls."""

from __future__ import annotations

from .analysis.cfg import Cfg, Loop
from .analysis.integers import Integers
from .ir.builtins import STAGE
from .ir.model import Function

_LARGEST_STEPPED = 2000  # instructions in a partly unrolled body


def mark_unrolling(function: Function, limit: int, steps: int) -> bool:
    """Unroll whole nests that stay within `limit` instructions, and the innermost other loops
    `steps` times. Returns whether there is anything to unroll."""
    cfg = Cfg(function)
    integers = Integers(cfg)
    size: dict[Loop, int] = {}
    count: dict[Loop, int] = {}
    whole: set[Loop] = set()
    for loop in reversed(cfg.loops):
        own = sum(len(block.insts) for block in loop.blocks if cfg.loop_of[block] is loop)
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
