"""Which objects a function reads and writes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..ir.builtins import Effect, effect
from ..ir.model import Function, Inst, Param, Value
from ..ir.rewrite import roots
from ..ir.types import LOCAL, PRIVATE


@dataclass(frozen=True)
class Access:
    inst: Inst
    address: Value
    size: int  # 0 where a built-in decides
    reads: bool
    writes: bool


def accesses(inst: Inst) -> Iterator[Access]:
    if inst.op in ("load", "store"):
        size = (inst if inst.op == "load" else inst.args[0]).type.size
        yield Access(inst, inst.args[-1], size, inst.op == "load", inst.op == "store")
    elif inst.op == "call" and (kind := effect(inst)) is not Effect.NONE:
        for arg in inst.args:
            if arg.type.kind == "pointer" or "Image" in arg.type.text:
                size = inst.type.size * (kind is Effect.ATOMIC)
                yield Access(inst, arg, size, kind is not Effect.WRITES, kind is not Effect.READS)


def all_accesses(function: Function) -> list[Access]:
    return [access for inst in function.insts() for access in accesses(inst)]


def element_size(touching: Iterable[Access]) -> int:
    """The one size that they all have, if they are aligned to it as well; or else 0."""
    sizes = {size for each in touching for size in (each.size, min(each.size, each.inst.align))}
    return sizes.pop() if len(sizes) == 1 else 0


def written(function: Function) -> set[Value]:
    return {root for each in all_accesses(function) if each.writes for root in roots(each.address)}


def is_known(root: Value) -> bool:
    """False for a pointer that was loaded, or made from an integer."""
    return not isinstance(root, Inst) or root.op == "alloca"


def may_alias(left: Value, right: Value) -> bool:
    """Whether two bases, as `addresses.flatten` leaves them, can share bytes."""
    if left is right:
        return True
    if not (isinstance(left, Param) and isinstance(right, Param)):
        return False
    separate = (
        left.noalias
        or right.noalias
        or left.apart
        or right.apart
        or left.type.space in (LOCAL, PRIVATE)
    )
    return not separate


def cooperative(function: Function) -> bool:
    """Whether work-items depend on how they are grouped."""
    return any(
        effect(inst) in (Effect.BARRIER, Effect.ORDERED)
        or any(arg.type.space == LOCAL for arg in inst.args)
        for inst in function.insts()
    )
