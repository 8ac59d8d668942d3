"""In the worker: the features of a pyopencl launch, from its bound IR."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

from ..codec import decode, encode
from ..compiler.pipeline import Specializer
from ..compiler.summary import describe_parameters
from ..devices import DeviceId
from ..passes.addresses import address_of
from ..passes.analysis.memory import accesses
from ..passes.analysis.shapes import LANES, Shapes
from ..passes.errors import Declined, Postponed
from ..passes.facts import Plan
from ..passes.ir.types import LOCAL, PRIVATE
from ..tuning.driver import Driver
from ..tuning.job import Progress, Survey
from .features import UNKNOWN_TRIPS, Features, operations


def _features(driver: Driver, job: Survey) -> Features:
    kernel, target = driver.load(job.program, job.name)
    parameters = describe_parameters(kernel)
    scalars = tuple(each for each in job.facts.scalars if parameters[each[0]].binds)
    specializer = Specializer(kernel, job.name, replace(job.facts, scalars=scalars), target)
    shapes = Shapes(specializer.flat, Plan(lanes=16))
    items = specializer.work.span or prod(size or 1 for size in job.facts.global_size)
    work = far = near = local = contended = 0.0
    for block in specializer.flat.blocks:
        trips = (shapes.integers.trips(loop) or UNKNOWN_TRIPS for loop in shapes.cfg.nest(block))
        runs = float(items * prod(trips))
        work += runs * sum(map(operations, block.insts))
        for access in (each for inst in block.insts for each in accesses(inst) if each.size):
            if access.address.type.space == LOCAL:
                local += runs
            elif access.address.type.space != PRIVATE:
                step = shapes[address_of(access.address).index][LANES]
                far += runs
                near += runs * (step is not None and abs(step) <= access.size)
                contended += runs * (access.writes and (access.reads or step is None))
    return Features(work, far, near / (far or 1), local, items, 0, contended)


def answer(
    open_driver: Callable[[DeviceId, int], Driver | None],
    message: Any,
    blobs: Sequence[bytes],
    tell: Callable[[Progress, Sequence[bytes]], None],
) -> None:
    job = decode(Survey, message)
    if driver := open_driver(job.device, job.position):
        with suppress(Declined, Postponed):
            tell(Progress(answer=encode(_features(driver, job))), ())
