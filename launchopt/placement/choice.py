"""The faster device for one launch of a pyopencl kernel."""

import math
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl

from .. import storage
from ..codec import decode, encode
from ..devices import identify
from ..passes.facts import Facts, Pointer
from ..program import Program
from ..recording import Geometry
from ..runtime import stock
from ..runtime.builds import program_of
from ..runtime.sources import build_program
from ..settings import log
from ..tuning.client import Worker, WorkerLost
from ..tuning.job import Survey
from .features import Features
from .model import current_model

_RUNS, _LONG = 3, 0.2  # a launch that takes this many seconds is not repeated
_TURN = 5.0  # seconds to wait for the worker


def candidates(kernel: cl.Kernel) -> list[cl.Device]:
    """A CPU device and then a GPU, where there are both. The kernel's own come first."""
    others = [device for each in cl.get_platforms() for device in each.get_devices()]
    ranked = [*kernel.context.devices, *sorted(others, key=lambda d: -d.max_compute_units)]
    kinds = {bool(device.type & cl.device_type.CPU): device for device in reversed(ranked)}
    return [kinds[cpu] for cpu in (True, False) if cpu in kinds]


def _describe(value: Any) -> tuple[str, int]:
    """The kind of an argument, and its size or a scalar's bits."""
    if isinstance(value, np.ndarray):
        return "array", value.nbytes
    if isinstance(value, cl.Buffer | cl.LocalMemory):
        return "buffer" if isinstance(value, cl.Buffer) else "local", value.size
    if isinstance(value, np.generic):  # floats decide nothing that is worth a new measurement
        integer = isinstance(value, np.integer)
        return ("int", int.from_bytes(value.tobytes(), "little")) if integer else ("float", 0)
    if value is None:
        return "null", 0
    raise TypeError(
        "best_device takes numpy arrays and scalars, buffers and local memory,"
        f" not {type(value).__name__}"
    )


def _features(program: Program, name: str, device: cl.Device, facts: Facts) -> Features | None:
    identity = identify(device)
    key = storage.key("features", identity, program.digest, name, repr(facts))
    if (found := storage.store().get(key)) is None:
        job = Survey(identity, identity.position(device), program, name, facts)
        with closing(Worker()) as worker, suppress(WorkerLost):
            if worker.take_turn(f"{identity} {job.position}", _TURN):
                for progress, _ in worker.run((f"{__package__}.survey", encode(job)), ()):
                    storage.store().put(key, found := progress.answer)
    return decode(Features, found) if found else None


def _host_copy(buffer: cl.Buffer | np.ndarray) -> np.ndarray:
    if isinstance(buffer, np.ndarray):
        return np.ascontiguousarray(buffer)
    copy = np.empty(buffer.size, np.uint8)
    cl.enqueue_copy(cl.CommandQueue(buffer.context), copy, buffer)
    return copy


def _seconds(
    program: Program, name: str, device: cl.Device, geometry: Geometry, args: Sequence[Any]
) -> float:
    """On copies of the data. A GPU also has to receive the numpy arrays, and to send them back."""
    context = cl.Context([device])
    queue, kernel = cl.CommandQueue(context), cl.Kernel(build_program(context, program), name)
    data = []
    for index, value in enumerate(args):
        if isinstance(value, np.ndarray | cl.Buffer):
            on_host = isinstance(value, np.ndarray)
            array = _host_copy(value)
            value = cl.Buffer(context, cl.mem_flags.READ_WRITE, array.nbytes)
            data.append((value, array, on_host and not device.type & cl.device_type.CPU))
        kernel.set_arg(index, value)
    crossing = [(buffer, array, array.copy()) for buffer, array, moves in data if moves]
    times: list[float] = []
    while len(times) < 2 or (len(times) <= _RUNS and times[-1] < _LONG):  # the first compiles
        for buffer, array, _ in data:
            cl.enqueue_copy(queue, buffer, array)
        started = time.perf_counter()
        for buffer, array, _ in crossing:
            cl.enqueue_copy(queue, buffer, array)
        stock.enqueue(queue, kernel, *geometry.sizes).wait()
        for buffer, _, result in crossing:
            cl.enqueue_copy(queue, result, buffer)
        times.append(time.perf_counter() - started)
    return min(times)


def best_device(
    kernel: cl.Kernel,
    global_size: Sequence[int],
    local_size: Sequence[int] | None,
    *args: Any,
    measure: bool = False,
) -> cl.Device:
    """The CPU device or the GPU, whichever runs this launch sooner. No argument is changed.

    A numpy array stands for data that has to reach the device and come back, and a buffer for
    data that is there already. Measured times decide if there are any, and else the model. With
    no model, or with `measure`, it times both devices now and remembers the result.
    """
    geometry, described = (
        Geometry.parse(global_size, local_size, None, False),
        [*map(_describe, args)],
    )
    if geometry is None:
        raise ValueError(f"{global_size} in groups of {local_size} is not a valid NDRange")
    if len(args) != kernel.num_args:
        raise TypeError(
            f"{kernel.function_name} takes {kernel.num_args} arguments, not {len(args)}"
        )
    devices, program, name = candidates(kernel), program_of(kernel), kernel.function_name
    if len(devices) == 1:
        return devices[0]
    if program is None:
        raise ValueError("best_device needs a program built from source after `import launchopt`")
    launch = repr((geometry, described, identify(devices[0])))
    key = storage.key("best-device", identify(devices[1]), program.digest, name, launch)
    times, model = None if measure else storage.store().get(key), current_model()
    if times is None and model and not measure:
        scalars = tuple((i, bits) for i, (kind, bits) in enumerate(described) if kind == "int")
        buffers = (i for i, (kind, _) in enumerate(described) if kind in ("array", "buffer"))
        pointers = tuple(Pointer(index, index) for index in buffers)
        facts = Facts(geometry.global_size, geometry.local_size, geometry.offset, scalars, pointers)
        if features := _features(program, name, kernel.context.devices[0], facts):
            moved = sum(size for kind, size in described if kind == "array")
            return devices[model.prefers_gpu(replace(features, moved=moved))]
    if times is None:
        times = []
        for device in devices:
            try:
                times.append(_seconds(program, name, device, geometry, args))
            except cl.Error as error:
                log.info("%s cannot run %s: %s", device.name, name, error)
                times.append(math.inf)
        if min(times) == math.inf:
            raise ValueError(
                f"neither device can run {name} like this; LAUNCHOPT_LOG=info says why"
            )
        storage.store().put(key, times)
    return devices[bool(times[1] < times[0])]
