"""Copies a launch's data in queue order, without waiting and without holding its buffers."""

from math import prod
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
lazy import psutil
lazy from numpy.typing import NDArray

from ..passes.errors import Declined
from ..recording import Argument
from . import stock
from .arguments import SamplerHandle, Values
from .events import is_pending
from .memory import extent, from_handle, overlapping

_COPIES = 6  # of its data that a recording and its replay hold, all told
_SMALL = 16 << 20
_SHAPES = {
    cl.mem_object_type.IMAGE2D: (cl.image_info.WIDTH, cl.image_info.HEIGHT),
    cl.mem_object_type.IMAGE3D: (cl.image_info.WIDTH, cl.image_info.HEIGHT, cl.image_info.DEPTH),
    cl.mem_object_type.IMAGE1D: (cl.image_info.WIDTH,),
}


class Snapshot(NamedTuple):
    context: cl.Context
    device: cl.Device
    arguments: tuple[Argument, ...]
    segments: list[cl.Buffer]
    size: int
    events: list[cl.Event]  # the launch must wait for these

    @property
    def ready(self) -> bool:
        return not any(map(is_pending, self.events))

    def read(self) -> list[NDArray[np.uint8]]:
        arrays = [np.empty(segment.size, np.uint8) for segment in self.segments]
        queue = cl.CommandQueue(self.context, self.device)
        for array, segment in zip(arrays, self.segments, strict=True):
            stock.read(
                queue, segment, array, wait_for=self.events
            )  # the hooks may be waiting for us
        return arrays


class Layout:
    """What a snapshot of one launch would hold."""

    def __init__(self, values: Values, device: cl.Device) -> None:
        self.values, self.device = values, device
        self.sizes: list[int] = []
        arguments = {index: self._describe(values[index]) for index in range(len(values))}
        extents = {i: extent(values[i]) for i, each in arguments.items() if each.kind == "buffer"}
        for group in overlapping(extents):
            first = extents[group[0]].start
            for index in group:
                start, size = extents[index].start - first, extents[index].size
                if start % (device.mem_base_addr_align // 8):
                    raise Declined("its buffers overlap in a way that cannot be replayed")
                arguments[index] = Argument("buffer", b"", len(self.sizes), start, size)
            self.sizes.append(max(arguments[i].start + arguments[i].size for i in group))
        self.arguments = tuple(arguments.values())

    def _describe(self, value: Any) -> Argument:
        if isinstance(value, bytes):
            return Argument("scalar", value)
        if isinstance(value, cl.LocalMemory):
            return Argument("local", size=value.size)
        if isinstance(value, SamplerHandle):
            sampler = cl.Sampler.from_int_ptr(value)
            modes = sampler.normalized_coords, sampler.addressing_mode, sampler.filter_mode
            return Argument("sampler", details=tuple(map(int, modes)))
        image: Any = value and from_handle(value)
        if not value or image.type == cl.mem_object_type.BUFFER:
            return Argument("buffer" if value else "null")
        if (
            image.type not in _SHAPES
            or image.associated_memobject
            or not isinstance(image, cl.Image)
        ):
            raise Declined("it takes an image array or an image of a buffer")
        shape: Any = tuple(map(image.get_image_info, _SHAPES[image.type]))
        self.sizes.append(prod(shape) * image.element_size)
        details = image.format.channel_order, image.format.channel_data_type, *shape
        return Argument("image", segment=len(self.sizes) - 1, details=details)

    def require_room(self) -> None:
        """A search takes at most a quarter of the free memory, on the host and on the device."""
        total = sum(self.sizes)
        if total > _SMALL:
            room = min(psutil.virtual_memory().available / _COPIES, self.device.global_mem_size / 4)
            if total > room / 4:
                raise Declined(
                    f"its {total >> 20} MiB of data would not fit in a quarter of the free memory"
                )

    def take(self, queue: cl.CommandQueue, wait_for: Any) -> Snapshot:
        segments = [cl.Buffer(queue.context, cl.mem_flags.ALLOC_HOST_PTR, n) for n in self.sizes]
        events = []
        pairs = ((self.values[index], each) for index, each in enumerate(self.arguments))
        memories = {handle: each for handle, each in pairs if each.kind in ("buffer", "image")}
        for handle, argument in memories.items():
            shape = argument.details[2:]
            place: dict[str, Any] = {"dst_offset": argument.start}
            if shape:
                place = {"offset": 0, "origin": (0,) * len(shape), "region": shape}
            source: Any = from_handle(handle)
            events.append(
                cl.enqueue_copy(
                    queue, segments[argument.segment], source, wait_for=wait_for, **place
                )
            )
        queue.flush()
        return Snapshot(
            queue.context, self.device, self.arguments, segments, sum(self.sizes), events
        )
