"""Sizes the `LocalMemory` arguments and the NDRange of kernels that use launchopt/local.h."""

from collections.abc import Sequence
from math import prod
from operator import index
from typing import SupportsIndex

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike

Sizes = SupportsIndex | Sequence[SupportsIndex]
_BANKS = 32
_MOST_ELEMENTS = 2**31 - 2**24  # the header's indices are ints, and halos reach past the end


class LocalMemoryError(ValueError):
    """A work-group needs more local memory than its device has."""


class WorkGroup:
    """A local size on a device. Sizes are in OpenCL's order: x, which is contiguous, first."""

    def __init__(self, device: cl.Device | cl.CommandQueue, local_size: Sizes) -> None:
        self.device = device.device if isinstance(device, cl.CommandQueue) else device
        self.local_size = _sizes("local_size", local_size)
        self.items = prod(self.local_size)
        most, each = self.device.max_work_group_size, tuple(self.device.max_work_item_sizes)
        if self.items > most or any(a > b for a, b in zip(self.local_size, each, strict=False)):
            raise ValueError(
                f"a local size of {self.local_size} is too large for {self.device.name.strip()}, "
                f"which allows {most:,} work-items, and at most {each} along the axes"
            )

    def global_size(self, extent: Sizes, cells: Sizes = 1) -> tuple[int, ...]:
        """The NDRange whose tiles cover an array of (width, height, depth)."""
        sizes = self._per_axis("extent", extent)
        if prod(sizes) > _MOST_ELEMENTS:
            raise ValueError(f"{sizes} is more than the limit of {_MOST_ELEMENTS:,} elements")
        axes = zip(sizes, self.local_size, self._cells(cells), strict=True)
        return tuple(-(-size // (local * count)) * local for size, local, count in axes)

    def tile(self, dtype: DTypeLike, radius: Sizes = 0, cells: Sizes = 1) -> cl.LocalMemory:
        """For `lo_tile_1d` to `lo_tile_3d`, or with a value for each axis for `lo_tile_of`."""
        if not np.iterable(radius):
            radius = _sizes("radius", radius, least=0) * len(self.local_size)
        radii, counts = self._per_axis("radius", radius, least=0), self._cells(cells)
        axes = zip(self.local_size, counts, radii, strict=True)
        width, *others = spans = [local * count + 2 * halo for local, count, halo in axes]
        if others:
            folded = self.local_size[0] % _BANKS and counts[1] == 1 and radii[0]
            width = width + (self.local_size[0] - width) % _BANKS if folded else width | 1
        what = f"a tile of {' x '.join(map(str, spans))} (halo included)"
        return self._memory(what, dtype, width * prod(others), "the local size, cells or radius")

    def scratch(self, dtype: DTypeLike) -> cl.LocalMemory:
        """For `lo_stream`, `lo_reduce` and the scans."""
        return self._memory(
            f"{self.items} work-items' scratch", dtype, self.items, "the local size"
        )

    def array(self, dtype: DTypeLike, count: int) -> cl.LocalMemory:
        """For `lo_fill`, `lo_copy`, `lo_histogram` and `lo_merge_bins`."""
        (count,) = _sizes("count", count)
        return self._memory(f"an array of {count:,}", dtype, count, "the count")

    def padded(self, dtype: DTypeLike, rows: int, width: int) -> cl.LocalMemory:
        """For `lo_padded`."""
        rows, width = _sizes("rows and width", (rows, width))
        what = f"a matrix of {rows:,} rows of {width:,}"
        return self._memory(what, dtype, rows * (width | 1), "the rows or the width")

    def blocked(self, dtype: DTypeLike, count: int) -> cl.LocalMemory:
        """For `lo_blocked`, with `count` elements for each work-item."""
        (count,) = _sizes("count", count)
        return self._per_item(dtype, count, self.items * (count | 1))

    def cyclic(self, dtype: DTypeLike, count: int) -> cl.LocalMemory:
        """For `lo_cyclic` and `lo_reduce_bins`, with `count` elements for each work-item."""
        (count,) = _sizes("count", count)
        return self._per_item(dtype, count, count * (self.items + -self.items % _BANKS))

    def check(self, *memories: cl.LocalMemory) -> None:
        """Raise unless a kernel's arguments also fit together."""
        what = f"a kernel with {len(memories)} local arrays"
        self._require(what, sum(memory.size for memory in memories), "the local size or the arrays")

    def _per_axis(self, name: str, sizes: Sizes, least: int = 1) -> tuple[int, ...]:
        found = _sizes(name, sizes, least)
        if len(found) != len(self.local_size):
            raise ValueError(f"{name} is {found}, but the local size is {self.local_size}")
        return found

    def _cells(self, cells: Sizes) -> tuple[int, ...]:
        if not np.iterable(cells):
            cells = (1,) * (len(self.local_size) - 1) + _sizes("cells", cells)
        return self._per_axis("cells", cells)

    def _per_item(self, dtype: DTypeLike, count: int, total: int) -> cl.LocalMemory:
        what = f"{count:,} elements for each of {self.items} work-items"
        return self._memory(f"a layout of {what}", dtype, total, "the local size or the count")

    def _memory(self, what: str, dtype: DTypeLike, count: int, remedy: str) -> cl.LocalMemory:
        itemsize = np.dtype(dtype).itemsize
        self._require(f"{what}, at {itemsize} bytes an element,", count * itemsize, remedy)
        return cl.LocalMemory(count * itemsize)

    def _require(self, what: str, size: int, remedy: str) -> None:
        if size > self.device.local_mem_size:
            raise LocalMemoryError(
                f"{what} needs {size:,} bytes of local memory, but {self.device.name.strip()} "
                f"has {self.device.local_mem_size:,}: reduce {remedy}"
            )


def _sizes(name: str, sizes: Sizes, least: int = 1) -> tuple[int, ...]:
    found = tuple(map(index, np.atleast_1d(np.asarray(sizes))))
    if not 1 <= len(found) <= 3 or min(found) < least:
        raise ValueError(f"{name} must be one to three integers of at least {least}, not {sizes}")
    return found
