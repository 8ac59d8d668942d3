"""The worker's part in fusion: surveying launches, and loading and replaying chains."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pyopencl as cl

from ..codec import decode, encode
from ..compiler.chains import body_of, fuse_chain, joint_target
from ..compiler.pipeline import Specializer
from ..compiler.summary import describe_parameters
from ..devices import DeviceId
from ..history import Parameter, Signature
from ..passes.errors import Declined, Postponed
from ..passes.facts import Facts, Target
from ..passes.fusion.footprint import EVERYTHING, OPAQUE, Footprint, Use
from ..passes.fusion.survey import Body
from ..passes.ir.builtins import Effect, effect
from ..passes.ir.model import Function
from ..program import Program
from .job import Progress, Survey
lazy from .driver import Driver


@lru_cache(maxsize=256)
def _body(
    driver: Driver, program: Program, name: str, facts: Facts, exact: bool
) -> tuple[Body, Target]:
    kernel, target = driver.load(program, name, exact)
    return body_of(Specializer(kernel, name, facts, target)), target


def load_chain(driver: Driver, program: Program, exact: bool) -> tuple[Function, Target]:
    assert program.chain
    links = program.chain.links
    loaded = [_body(driver, program.part(link), link.name, link.facts, exact) for link in links]
    bodies, targets = zip(*loaded, strict=True)
    return fuse_chain(program.chain, bodies), joint_target(targets)


def separate_launches(
    driver: Driver, program: Program, arguments: Sequence[Any]
) -> Iterator[tuple[cl.Kernel, Any]]:
    """The original kernels and their sizes, on the arguments of the fused one.

    Each kernel keeps the buffers alive that it needs besides.
    """
    chain, built = program.chain, dict[Program, cl.Program]()
    assert chain
    memory = dict(zip(chain.kept, arguments, strict=False))
    for buffer in chain.scratch:
        memory[buffer] = cl.Buffer(driver.context, cl.mem_flags.READ_WRITE, chain.sizes[buffer])
    passed = iter(arguments[len(chain.kept) :])
    for link in chain.links:
        if (part := program.part(link)) not in built:
            built[part] = driver.build_original(part)
        kernel, facts, widths = cl.Kernel(built[part], link.name), link.facts, dict(link.widths)
        values = {index: n.to_bytes(widths[index], "little") for index, n in facts.scalars}
        values |= {index: memory[buffer] for index, buffer in link.buffers}
        values |= {index: next(passed) for index in link.passed}
        for index, value in values.items():
            kernel.set_arg(index, value)
        vars(kernel)["buffers"] = memory
        yield kernel, (facts.global_size, facts.local_size, facts.offset)


def with_outputs(program: Program, parameters: Sequence[Parameter]) -> Sequence[Parameter]:
    """A replay compares what the chain must store, even if the fused kernel has lost a store."""
    if not (chain := program.chain):
        return parameters
    stored = {chain.kept.index(buffer) for buffer in chain.stored}
    return [replace(p, written=p.written or i in stored) for i, p in enumerate(parameters)]


def answer(
    open_driver: Callable[[DeviceId, int], Driver | None],
    message: Any,
    blobs: Sequence[bytes],
    tell: Callable[[Progress, Sequence[bytes]], None],
) -> None:
    """Tells the kernel's parameters, and the launch's footprint unless it must not be delayed."""
    job = decode(Survey, message)
    if not (driver := open_driver(job.device, job.position)):
        return
    with suppress(Declined, Postponed):
        kernel, _ = driver.load(job.program, job.name)
        parameters = describe_parameters(kernel, driver.parameter_names(job.program, job.name))
        ordered = any(effect(inst) is Effect.ORDERED for inst in kernel.insts())
        footprint = None
        if not ordered and all(each.kind in ("buffer", "local", "scalar") for each in parameters):
            facts = Signature(job.facts, 0).restricted(parameters).facts
            try:
                footprint = _body(driver, job.program, job.name, facts, False)[0].footprint
            except Declined, RecursionError:
                footprint = _opaque(parameters)
        tell(Progress(parameters=parameters, answer=encode(footprint)), ())


def _opaque(parameters: Sequence[Parameter]) -> Footprint:
    uses = (
        Use(index, EVERYTHING if each.read else None, EVERYTHING if each.written else None)
        for index, each in enumerate(parameters)
        if each.kind == "buffer"
    )
    return Footprint(OPAQUE, tuple(uses))
