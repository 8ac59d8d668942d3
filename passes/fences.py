"""Removes memory fences, which order nothing where work-items pass no data to each other."""

from .ir.builtins import builtin
from .ir.model import Function
from .ir.rewrite import rewrite

_FENCES = "mem_fence", "read_mem_fence", "write_mem_fence", "atomic_work_item_fence"


def without_fences(function: Function) -> Function | None:
    """None if it has none. The caller must prove that the result's work-items are independent."""
    if not any(builtin(inst.callee).name in _FENCES for inst in function.insts()):
        return None
    function = function.clone()
    rewrite(function, lambda _, inst: inst if builtin(inst.callee).name in _FENCES else None)
    return function
