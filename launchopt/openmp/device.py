"""The device that a program's loops run on."""

import mmap
import os
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..passes.errors import Declined
from ..settings import settings
from . import builds
from .memory import Charge, MirroredMemory, SharedMemory, page_span, watch
from .native import Native, Span
from .plan import Loop
from .rows import Level, follow


def _choose() -> cl.Device:
    """The one that PYOPENCL_CTX names, or else the largest GPU, or else any."""
    if os.environ.get("PYOPENCL_CTX"):
        return cl.choose_devices(interactive=False)[0]
    found = [device for each in cl.get_platforms() for device in each.get_devices()]
    return max(found, key=lambda d: (not d.type & cl.device_type.CPU, d.max_compute_units))


def _is_gpu(device: cl.Device) -> bool:
    return settings().discrete or not device.type & cl.device_type.CPU


def open_device(native: Native, timed: bool, charge: Charge, only_gpu: bool) -> Device:
    try:
        if not _is_gpu(device := _choose()) and only_gpu:
            raise Declined("the only OpenCL device is the host's own processor")
        return Device(device, native, timed, charge)
    except (cl.Error, RuntimeError, ValueError) as error:
        raise Declined(f"no OpenCL device opens ({error}); see `launchopt doctor`") from None


class Device:
    def __init__(self, device: cl.Device, native: Native, timed: bool, charge: Charge) -> None:
        self.native, self.device, self.timed = native, device, timed
        self.context = cl.Context([self.device])
        profiling: Any = cl.command_queue_properties.PROFILING_ENABLE if timed else 0
        self.queue = cl.CommandQueue(self.context, properties=profiling)
        self.gpu, self.units = _is_gpu(self.device), self.device.max_compute_units
        self.shared = SharedMemory(self.queue)
        in_place = not self.gpu and self.shared.works()
        self.mirrored = None if in_place else MirroredMemory(native, self.queue, charge)
        self.scratch_limit = min(self.device.global_mem_size // 8, self.device.max_mem_alloc_size)
        self.preparing = 0.0  # seconds that no later launch will spend again
        self._programs: dict[str, cl.Program] = {}
        self._results: tuple[cl.Buffer, NDArray[np.uint8]] | None = None
        self._spare: dict[str, cl.Buffer] = {}
        self._levels: dict[tuple[Span, int], list[Level]] = {}
        self._layout = 0

    def prepare(self, loops: Sequence[Loop], build: bool) -> None:
        """Write the usual form of each loop's kernel, all at once."""
        for kernel in builds.kernels([(loop, builds.plain_form(loop, self.gpu)) for loop in loops]):
            if build and not isinstance(kernel, str):
                with suppress(Declined, cl.Error):  # its launch gives the reason
                    self.build(kernel.source)

    def build(self, source: str) -> cl.Program:
        if source in self._programs:
            return self._programs[source]
        if "double" in source and not self.device.double_fp_config:
            raise Declined("the device has no double precision")
        rounds = self.device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        options = ["-cl-fp32-correctly-rounded-divide-sqrt"] if rounds else []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            self._programs[source] = cl.Program(self.context, source).build(options)
        watch()
        return self._programs[source]

    def spare(self, purpose: str, size: int) -> cl.Buffer:
        """A buffer that kernels share, since they run one at a time."""
        if purpose not in self._spare or self._spare[purpose].size < size:
            self._spare[purpose] = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)
        return self._spare[purpose]

    def results(self, size: int) -> tuple[cl.Buffer, NDArray[np.uint8]]:
        """Where kernels leave their groups' values, and where the host reads them."""
        if self._results is None or self._results[1].size < size:
            array = np.frombuffer(mmap.mmap(-1, page_span((0, size))[1]), np.uint8)
            span = array.ctypes.data, array.size
            buffer = (
                self.spare("results", array.size) if self.mirrored else self.shared.buffer(span)
            )
            self._results = buffer, array
        return self._results

    def levels(self, table: Span, steady: bool, depth: int, name: str) -> list[Level]:
        """What a table of pointers leads to. If it is `steady`, a change to it would be noticed."""
        assert self.mirrored
        if self._layout != self.mirrored.layout:
            self._levels.clear()
            self._layout = self.mirrored.layout
        if not steady or (table, depth) not in self._levels:
            started = time.perf_counter()
            self._levels[table, depth] = follow(self.native, table, depth, name)
            self.preparing += (time.perf_counter() - started) * (steady and not self._layout)
        return self._levels[table, depth]

    def totals(self) -> dict[str, Any]:
        moved = (self.mirrored.sent, self.mirrored.fetched) if self.mirrored else (0, 0)
        return {
            "device": self.device.name.strip(),
            "bytes_sent": moved[0],
            "bytes_fetched": moved[1],
        }
