"""The stages that turn a chain into one kernel, ahead of the usual ones."""

from collections.abc import Sequence
from dataclasses import replace

from ..chain import Chain
from ..passes import floats
from ..passes.addresses import flatten
from ..passes.analysis.memory import written
from ..passes.errors import Declined
from ..passes.facts import Plan, Target
from ..passes.fusion.footprint import Task
from ..passes.fusion.fuse import fuse
from ..passes.fusion.layout import Layout
from ..passes.fusion.survey import Body, narrow, survey
from ..passes.ir.model import Const, Function, Param, Value
from ..passes.ir.types import I32
from ..passes.scalarize import scalarize
from . import llvm
from .pipeline import Specializer


def body_of(specializer: Specializer) -> Body:
    """Its roundings are already fixed, so no FMA can form between it and another."""
    work, target = specializer.work, specializer.target
    if specializer.obstacle or None in work.facts.global_size:
        raise Declined(specializer.obstacle or "its length changes")
    if target.vector_math - target.scalar_math:
        floats.require_stock_width(specializer.flat, specializer.facts, Plan(lanes=16), target)
    function, sizes = work.function.clone(), tuple(n or 0 for n in work.facts.global_size)
    if any(isinstance(each, Param) and each.byval for each in written(function)):
        raise Declined("it changes a struct that it was passed")
    if not specializer.cooperative:
        sizes = narrow(function, sizes)
    function = llvm.optimize(function, llvm.SIMPLIFY + llvm.NORMALIZE)
    scalarize(function)
    flatten(function, I32)
    return survey(function, work.facts, sizes)


def fuse_chain(chain: Chain, bodies: Sequence[Body]) -> Function:
    """The chain was planned in another process, so its claims are proven again."""
    pairs = list(zip(chain.links, bodies, strict=True))
    layout = Layout([Task(body.footprint, dict(link.buffers), chain.sizes) for link, body in pairs])
    layout.require_safe(chain.stored)
    if not layout.scratch(chain.stored).issuperset(chain.scratch):
        raise Declined("it needs a buffer that it is not given")
    memory: dict[int, Param] = {}
    for link, body in pairs:
        for index, buffer in link.buffers:
            type_ = body.function.params[index].type
            if memory.setdefault(buffer, Param(type_, "")).type is not type_:
                raise Declined("one buffer is constant memory to only some of its launches")
    passed = {(n, i): replace(bodies[n].function.params[i], noalias=False) for n, i in chain.passed}
    params = [*(memory[buffer] for buffer in chain.kept), *passed.values(), Param(I32, "zero")]
    for index, param in enumerate(params[:-1]):
        param.name = f"a{index}"
    pointers = {n: Const(p.type, None) if n in chain.scratch else p for n, p in memory.items()}
    inputs: list[dict[Value, Value]] = [
        {body.function.params[index]: pointers[buffer] for index, buffer in link.buffers}
        | {body.function.params[index]: passed[number, index] for index in link.passed}
        for number, (link, body) in enumerate(pairs)
    ]
    function = fuse(layout, bodies, params, inputs, pointers, chain.stored)
    function = llvm.optimize(function, llvm.SIMPLIFY * 2)
    floats.unpin(function)  # two pins on one constant would cancel
    return llvm.optimize(function, llvm.CLEAN)


def joint_target(targets: Sequence[Target]) -> Target:
    return replace(
        targets[0],
        scalar_math=frozenset().union(*(target.scalar_math for target in targets)),
        vector_math=frozenset().union(*(target.vector_math for target in targets)),
        inlined={name: size for target in targets for name, size in target.inlined.items()},
        routines={name: text for target in targets for name, text in target.routines.items()},
    )
