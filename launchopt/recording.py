"""One launch with its data, complete enough to run in another process."""

import operator
from dataclasses import dataclass
from typing import Any

from .passes.facts import ITEM_LIMIT
from .program import Program

_SIZES, _OFFSETS = ("size0", "size1", "size2"), ("offset0", "offset1", "offset2")


@dataclass(frozen=True)
class Geometry:
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    offset: tuple[int, ...]

    @staticmethod
    def parse(sizes: Any, local: Any, offset: Any, g_times_l: Any) -> Geometry | None:
        """From pyopencl's arguments. None if they are invalid, empty, uneven or huge."""
        sizes = tuple(map(operator.index, sizes))
        local = None if local is None else tuple(map(operator.index, local))
        if g_times_l and local:  # pyopencl then fills the shorter one with ones
            sizes, local = (
                sizes + (1,) * len(local[len(sizes) :]),
                local + (1,) * len(sizes[len(local) :]),
            )
        offset = (0,) * len(sizes) if offset is None else tuple(map(operator.index, offset))
        groups = (1,) * len(sizes) if local is None else local
        if not 0 < len(sizes) == len(offset) == len(groups) <= 3 or min(groups) < 1:
            return None
        if g_times_l:
            sizes, offset = (
                tuple(map(operator.mul, each, groups, strict=True)) for each in (sizes, offset)
            )
        for size, start, group in zip(sizes, offset, groups, strict=True):
            if not (0 < size < ITEM_LIMIT and 0 <= start < ITEM_LIMIT) or size % group:
                return None
        return Geometry(sizes, local, offset) if isinstance(g_times_l, bool) else None

    def split(self, tail: int) -> tuple[Geometry, Geometry]:
        """The work-items ahead of the last `tail` of dimension 0, and those."""
        (size, *sizes), (start, *starts) = self.global_size, self.offset
        head = Geometry((size - tail, *sizes), self.local_size, self.offset)
        return head, Geometry((tail, *sizes), self.local_size, (start + size - tail, *starts))

    @property
    def sizes(self) -> tuple[Any, ...]:
        """As `enqueue_nd_range_kernel` takes them."""
        return self.global_size, self.local_size, self.offset

    def named(self) -> dict[str, int]:
        """The sizes and offsets, under the names of the parameters that can stand for them."""
        return dict(zip(_SIZES, self.global_size, strict=False)) | dict(
            zip(_OFFSETS, self.offset, strict=False)
        )


@dataclass(frozen=True)
class Argument:
    """Buffers and images lie in segments of data. Buffers that overlap share one."""

    kind: str  # as in `Parameter`, or null
    value: bytes = b""  # of a scalar
    segment: int = 0
    start: int = 0
    size: int = 0  # of a buffer or of local memory
    # An image's channel order and type, then its shape; or a sampler's three properties.
    details: tuple[int, ...] = ()


@dataclass(frozen=True)
class Recording:
    program: Program
    name: str
    geometry: Geometry
    arguments: tuple[Argument, ...]
