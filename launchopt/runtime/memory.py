"""Where buffers really lie, and how those of one launch overlap."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pyopencl as cl

from ..passes.facts import BUFFER_ALIGN, SMALL_BUFFER, Pointer
from .stock import core, handle_of, memory_info

_HOST = -1
_PAGE = 4096  # a lesser alignment of host memory is chance, and would differ in the next run
_PARENT, _OFFSET = cl.mem_info.ASSOCIATED_MEMOBJECT, cl.mem_info.OFFSET
_SIZE, _FLAGS, _BORROWED = cl.mem_info.SIZE, cl.mem_info.FLAGS, cl.mem_flags.USE_HOST_PTR
from_handle: Any = cl.MemoryObject.from_int_ptr
# Handles of all but small, whole allocations. A reused one is judged again, with its new object.
_unusual = {0}


def examine(memory: Any) -> int:
    """Returns its handle. That and its size stay on the object, which spares later launches."""
    handle: int = handle_of(memory)
    size, whole = memory_info(memory, _SIZE), True
    fit = size < SMALL_BUFFER
    if type(memory) is not core.PooledBuffer:
        fit = fit and not memory_info(memory, _FLAGS) & _BORROWED
        whole = memory_info(memory, _PARENT) is None
    (_unusual.discard if fit and whole else _unusual.add)(handle)
    memory._launchopt_handle = handle
    memory._launchopt_size = size * fit  # 0 if it is large, or the program lent it
    return handle


class Extent(NamedTuple):
    owner: int  # the handle of an allocation, or _HOST for memory that the program lent
    start: int
    size: int


def extent(handle: int) -> Extent:
    """Handles are reused, so this is asked afresh at each launch."""
    if not handle:
        return Extent(0, 0, 0)
    memory = from_handle(handle)
    size, parent = memory_info(memory, _SIZE), memory_info(memory, _PARENT)
    if parent is not None:
        owner, start, _ = extent(parent.int_ptr)
        return Extent(owner, start + memory_info(memory, _OFFSET), size)
    if memory_info(memory, _FLAGS) & _BORROWED:
        return Extent(_HOST, memory.get_host_array((1,), "u1").ctypes.data, size)
    return Extent(handle, 0, size)


def overlapping(extents: Mapping[int, Extent]) -> list[list[int]]:
    """Argument indices, gathered into runs of memory that overlaps."""
    groups: list[list[int]] = []
    last, end = None, 0
    for index, (owner, start, size) in sorted(extents.items(), key=lambda item: item[1]):
        if owner != last or start >= end:
            groups.append([])
            last, end = owner, start
        groups[-1].append(index)
        end = max(end, start + size)
    return groups


def pointer_facts(extents: Mapping[int, Extent]) -> tuple[Pointer, ...]:
    facts = []
    for group in overlapping(extents):
        whole = len({extents[index] for index in group}) == 1
        for index in group:
            owner, start, size = extents[index]
            aligned = start % (_PAGE if owner == _HOST else BUFFER_ALIGN) == 0
            facts.append(Pointer(index, min(group), whole, aligned, size < SMALL_BUFFER))
    return tuple(sorted(facts, key=lambda fact: fact.index))


def layout(handles: Mapping[int, int]) -> object:
    """A key that is equal for launches with equal `pointer_facts`, and is quick to make."""
    if _unusual.isdisjoint(listed := [*handles.values()]):
        return *handles, *map(listed.index, listed)
    return pointer_facts({index: extent(handle) for index, handle in handles.items()})
