"""Which arguments reach an address, a branch or a division."""

from ..ir.builtins import builtin
from ..ir.model import DIVISIONS, Function, Inst, Param, Value
from ..ir.rewrite import backward_slice, roots
from .cfg import Cfg
from .memory import all_accesses


def binding_pays(function: Function) -> set[Param]:
    """The integer arguments that are worth making constant.

    Floats never are: a constant saves one register, and invites a compiler to round differently.
    """
    found = deciding(function)
    return {each for each in found if isinstance(each, Param) and each.type.kind == "int"}


def deciding(function: Function) -> set[Value]:
    seeds: list[Value] = []
    for inst in function.insts():
        if inst.op in ("br", "switch", "offset"):
            seeds += inst.args
        elif inst.op in DIVISIONS:
            seeds.append(inst.args[1])
        elif inst.op == "select" or builtin(inst.callee).name.startswith("vload"):
            seeds.append(inst.args[0])
    found, pending = set(), seeds
    while pending:
        value = pending.pop()
        # What is mixed with floats is data, even where it ends in a branch.
        if value not in found and value.type.scalar.kind != "float":
            found.add(value)
            pending += value.args if isinstance(value, Inst) else ()
    return found


def steering(function: Function) -> set[Value]:
    """The memory whose contents can decide an address or when a loop ends."""
    cfg, touched = Cfg(function), all_accesses(function)
    seeds = [access.address for access in touched]
    for loop in cfg.loops:
        exiting = (each.end for each in loop.blocks if set(each.end.blocks) - loop.blocks)
        seeds += [arg for end in exiting for arg in end.args]
    steers: set[Value] = set()
    while seeds:
        reached = backward_slice(seeds)
        read = {r for a in touched if a.reads and a.inst in reached for r in roots(a.address)}
        stores = (a for a in touched if a.writes and roots(a.address) & (read - steers))
        seeds = [arg for store in stores for arg in store.inst.args]
        steers |= read
    return steers
