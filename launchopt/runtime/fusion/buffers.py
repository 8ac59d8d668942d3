"""The buffers of held commands, and whether anybody else can still see them."""

import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import pyopencl as cl

from .. import stock
from ..arguments import KERNELS
from ..memory import Extent, examine, extent, from_handle, overlapping
from ..stock import handle_of, memory_info

SHARED = "_launchopt_shared"  # on a memory object that is not the only way to its bytes
_CONTEXT = "_launchopt_context"
_SOLE_OWNERS = (cl.Buffer, stock.core.PooledBuffer)  # a subclass may have a finalizer
mapped_through_parts: set[int] = set()  # a buffer's map count leaves out its sub-buffers'


def share(*objects: object) -> None:
    for each in objects:
        if isinstance(each, cl.MemoryObjectHolder):
            vars(each)[SHARED] = True


class Outlook(NamedTuple):
    """All that a plan knows of a window's buffers."""

    sizes: tuple[int, ...]
    dead: tuple[int, ...]  # those that every owner has let go
    fresh: tuple[int, ...]  # the dead ones that are from no pool


class Buffers:
    """Numbered as they come. Holding the Python objects keeps a pool from reusing them."""

    def __init__(self, context: cl.Context) -> None:
        self.context = context
        self.numbers: dict[int, int] = {}  # by handle
        self.objects: list[Any] = []
        self.sizes: list[int] = []
        self.total = 0
        self._extents: dict[int, Extent] = {}  # only shared buffers can overlap

    def add(self, handle: int, given: Iterable[Any]) -> int | None:
        """Its number, or None if commands on it must not wait. `given` may hold its object."""
        for memory in given:
            if getattr(memory, "_launchopt_handle", None) == handle:
                break
        else:
            if type(handle) is not int or not handle:
                return None
            share(memory := from_handle(handle))
            examine(memory)
        notes = vars(memory)
        if notes.get(_CONTEXT) is not self.context:
            if memory_info(memory, cl.mem_info.CONTEXT) != self.context:
                return None
            notes[_CONTEXT] = self.context
        if not (size := memory._launchopt_size):
            return None
        plain = type(memory) in _SOLE_OWNERS and SHARED not in notes
        if not (plain or self._is_apart(handle, memory)):
            return None
        return self._enter(handle, memory, size)

    def take(self, other: Buffers, handle: int) -> int:
        """Its number here, for a buffer that `other` has accepted."""
        if handle not in self.numbers:
            self._enter(handle, other.objects[number := other.numbers[handle]], other.sizes[number])
            self._extents |= {handle: other._extents[handle]} if handle in other._extents else {}
        return self.numbers[handle]

    def _enter(self, handle: int, memory: Any, size: int) -> int:
        self.numbers[handle] = number = len(self.objects)
        self.objects.append(memory)
        self.sizes.append(size)
        self.total += size
        return number

    def _is_apart(self, handle: int, memory: Any) -> bool:
        if memory.type != cl.mem_object_type.BUFFER:
            return False
        place = extent(handle)
        if place.owner in mapped_through_parts or from_handle(place.owner).map_count:
            return False
        if any(len(group) > 1 for group in overlapping({**self._extents, handle: place})):
            return False
        if place.owner in self.numbers:  # it may have been whole and unshared when it came
            return False
        self._extents[handle] = place
        return True

    def let_go(self) -> None:
        """Oldest first. In the other order, a loop's result would tour all of a pool's blocks."""
        while self.objects:
            del self.objects[0]

    def outlook(self) -> Outlook:
        """OpenCL's own counts cannot tell which are dead."""
        ours, *counts = map(sys.getrefcount, [object(), *self.objects])
        lonely = (number for number, count in enumerate(counts) if count == ours + 1)
        dead = [number for number in lonely if _is_unreachable(self.objects[number])]
        fresh = [number for number in dead if type(self.objects[number]) is cl.Buffer]
        return Outlook(tuple(self.sizes), tuple(dead), tuple(fresh))


def _is_unreachable(memory: Any) -> bool:
    notes = vars(memory)
    if type(memory) not in _SOLE_OWNERS or SHARED in notes:
        return False
    # A pooled block outlives its object, so a kernel that still names it can be launched again.
    for reference in [*notes.get(KERNELS, ())]:
        if (state := reference()) and (state.cloned or handle_of(memory) in state.values.values()):
            return False
    return True
