"""Spares the driver's build where a program builds the same source again and again.

Some libraries do so on every call, which can take longer than their kernels.
"""

import re
from typing import Any

import pyopencl as cl

from ..program import Program
from . import stock

_MOST_KEPT = 64
# Program-scope variables would be shared, and the time of day would stand still.
_STATEFUL = re.compile(r"-cl-std=CL[23c]|__TIME|__DATE__", re.I)
# By digest: None after one build, and from the second on the driver's program. One context only.
_built: dict[cl.Context, dict[str, Any]] = {}


def reuse(target: cl.Program, program: Program) -> bool:
    """Give the unbuilt `target` an earlier build of `program`, if one was kept."""
    built = _built.get(stock.context_of(target), {}).get(program.digest)
    if built is None or stock.driver_program(target) is not None:
        return False
    stock.adopt(target, built)
    vars(target)["_launchopt_shared"] = True
    return True


def keep(target: cl.Program, program: Program) -> None:
    (unit,), context = program.units, stock.context_of(target)
    if any(map(_STATEFUL.search, (unit.text, *unit.headers, *unit.options))):
        return
    if context not in _built:
        _built.clear()
    kept = _built.setdefault(context, {})
    vars(target)["_launchopt_shared"] = again = program.digest in kept
    kept[program.digest] = stock.driver_program(target) if again else None
    for oldest in list(kept)[:-_MOST_KEPT]:
        kept.pop(oldest, None)


def detach(target: cl.Program) -> None:
    """Building `target` once more must not change the programs that share its build."""
    if vars(target).pop("_launchopt_shared", False):
        stock.adopt(target, None)
