"""The program's memory, as buffers of a device."""

import ctypes
import mmap
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..passes.errors import Declined
from ..settings import log
from .native import Fault, Native, Object, Span, view
from .plan import PAGE, Row
from .planes import Planes

# Where a page is up to date, and so what the host may do with it: anything, read, or nothing.
NEW, ON_HOST, ON_BOTH, ON_DEVICE = range(4)
_STALE, _UNOWNED = re.compile(b"[\0\1]+"), re.compile(b"[\0-\2]+")
_SHARED, _AWAY = re.compile(b"\2+"), re.compile(b"\3+")
_LEAST_FETCH, _MOST_FETCH = 16, 4096  # pages
_KEPT_BUFFERS = 256
_FLAGS = cl.mem_flags
Charge = Callable[[int, float], None]  # takes a site, and seconds spent fetching what it wrote


def page_span(span: Span) -> Span:
    start = span[0] - span[0] % PAGE
    return start, (sum(span) - start + PAGE - 1) // PAGE * PAGE


class SharedMemory:
    """For a device that works in the host's memory, and so copies nothing."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        self.buffer = lru_cache(_KEPT_BUFFERS)(self._buffer)

    def _buffer(self, pages: Span) -> cl.Buffer:
        return cl.Buffer(self.queue.context, _FLAGS.USE_HOST_PTR, hostbuf=view(*pages))

    def works(self) -> bool:
        """OpenCL lets a driver keep a copy until the buffer is mapped. CPU drivers do not."""
        page = np.frombuffer(mmap.mmap(-1, PAGE), np.uint8)
        cl.enqueue_fill_buffer(
            self.queue, self._buffer((page.ctypes.data, PAGE)), np.ones(1, np.uint8), 0, PAGE
        ).wait()
        return bool(page.all())


@dataclass(eq=False)
class Copy:
    """Memory that cannot be protected, such as the stack. It is compared at each launch."""

    span: Span
    buffer: cl.Buffer
    sent: NDArray[np.uint8] | None = None


@dataclass(eq=False)
class _Mirror:
    start: int
    buffer: cl.Buffer
    states: bytearray
    tables: bytearray  # which pages hold pointers that have been followed
    parts: dict[Span, cl.Buffer] = field(default_factory=dict)

    def pages(self, span: Span) -> tuple[int, int]:
        first = (span[0] - self.start) // PAGE
        return first, min(first + span[1] // PAGE, len(self.states))


class MirroredMemory:
    """Data stays on the device until the host touches it, which page protection reveals."""

    def __init__(self, native: Native, queue: cl.CommandQueue, charge: Charge) -> None:
        self.native, self.queue, self._charge = native, queue, charge
        self.epoch = 0  # grows when the host takes pages back, or an array is transposed
        self.layout = 0  # grows when buffers, tables of pointers or the arrays to transpose change
        self.sent = self.fetched = 0  # bytes
        self.first_seconds = 0.0  # spent on sending pages for the first time
        self.copy = lru_cache(_KEPT_BUFFERS)(self._copy)
        self.planes = Planes(queue, self._locate, self._rearranged)
        self._mirrors: dict[int, _Mirror] = {}
        self._writers: dict[_Mirror, int] = {}
        self._next, self._window = 0, _LEAST_FETCH
        self._lock = threading.RLock()
        _watched.append(self)
        ctypes.c_void_p.in_dll(native.library, "lo_on_fault").value = ctypes.cast(
            _on_fault, ctypes.c_void_p
        ).value
        watch()

    def _new(self, size: int) -> cl.Buffer:
        if size > self.queue.device.max_mem_alloc_size:
            raise Declined("its data is larger than a buffer of the device")
        return cl.Buffer(self.queue.context, _FLAGS.READ_WRITE, size)

    def _copy(self, span: Span) -> Copy:
        return Copy(span, self._new(span[1]))

    def _base(self, address: int) -> int:
        start, size = self.native.heap
        return int(start) if start <= address < start + size else address

    def _locate(self, address: int) -> tuple[cl.Buffer, int]:
        mirror = self._mirrors[self._base(page_span((address, 1))[0])]
        return mirror.buffer, address - mirror.start

    def _rearranged(self, choice: bool) -> None:
        self.epoch += 1
        self.layout += choice

    def _add(self, start: int, size: int) -> _Mirror:
        states = bytearray(size // PAGE), bytearray(size // PAGE)
        self._mirrors[start] = mirror = _Mirror(start, self._new(size), *states)
        return mirror

    def heap(self) -> cl.Buffer:
        """One buffer for the whole heap. A larger one takes its place when the heap grows."""
        start, size = self.native.heap
        old = self._mirrors.get(start)
        if old is None or old.buffer.size < size:
            room = min(size + size // 2, self.queue.device.max_mem_alloc_size)
            new = self._add(start, page_span((0, max(size, room - PAGE, PAGE)))[1])
            if old:
                cl.enqueue_copy(self.queue, new.buffer, old.buffer, byte_count=old.buffer.size)
                new.states[: len(old.states)] = old.states
                self.layout += 1
        return self._mirrors[start].buffer

    def buffer(self, pages: Span) -> cl.Buffer:
        base = self._base(pages[0])
        if base != self.native.heap[0]:
            return (self._mirrors.get(base) or self._add(*pages)).buffer
        whole, parts = self.heap(), self._mirrors[base].parts
        if pages not in parts:
            parts[pages] = whole.get_sub_region(pages[0] - base, pages[1])
        return parts[pages]

    def _set(self, mirror: _Mirror, first: int, end: int, state: int) -> None:
        access = {ON_HOST: mmap.PROT_READ | mmap.PROT_WRITE, ON_BOTH: mmap.PROT_READ, ON_DEVICE: 0}
        if self.native.library.lo_protect(
            mirror.start + first * PAGE, (end - first) * PAGE, access[state]
        ):
            raise MemoryError("the system cannot protect more pages")
        mirror.states[first:end] = bytes([state]) * (end - first)
        if state != ON_BOTH and mirror.tables.find(1, first, end) >= 0:
            mirror.tables[:] = bytes(len(mirror.tables))
            self.layout += 1

    def mark_tables(self, spans: Iterable[Span]) -> None:
        for span in spans:
            mirror = self._mirrors[self._base(span[0])]
            first, end = mirror.pages(span)
            mirror.tables[first:end] = b"\1" * (end - first)

    def acquire(
        self,
        read: Sequence[Span],
        written: Iterable[Span],
        transposed: Mapping[Span, Row],
        site: int,
    ) -> None:
        """Bring the device's copy up to date, and give it the pages that it will write."""
        for span in read:
            mirror = self._mirrors[self._base(span[0])]
            for first, end in [
                run.span() for run in _STALE.finditer(mirror.states, *mirror.pages(span))
            ]:
                started, new = time.perf_counter(), mirror.states.count(NEW, first, end)
                data = view(mirror.start + first * PAGE, (end - first) * PAGE)
                self.planes.restore((mirror.start + first * PAGE, data.size))
                cl.enqueue_copy(self.queue, mirror.buffer, data, dst_offset=first * PAGE)
                self._set(mirror, first, end, ON_BOTH)
                self.sent += data.size
                self.first_seconds += (time.perf_counter() - started) * new / (end - first)
        self.planes.arrange(read, transposed)
        for span in written:
            mirror = self._mirrors[self._base(span[0])]
            for first, end in [
                run.span() for run in _UNOWNED.finditer(mirror.states, *mirror.pages(span))
            ]:
                self._set(mirror, first, end, ON_DEVICE)
                self._writers[mirror] = site

    def send(self, copy: Copy) -> None:
        data = view(*copy.span)
        if copy.sent is None or not np.array_equal(data, copy.sent):
            copy.sent = data.copy()
            cl.enqueue_copy(self.queue, copy.buffer, copy.sent)
            self.sent += data.size

    def receive(self, copy: Copy) -> None:
        """Only the bytes that the kernel changed, since the rest of a stack is in use."""
        before, copy.sent = copy.sent, np.empty(copy.span[1], np.uint8)
        cl.enqueue_copy(self.queue, copy.sent, copy.buffer)
        if (changed := copy.sent != before).any():
            np.copyto(view(*copy.span), copy.sent, where=changed)
        self.fetched += copy.span[1]

    def release(self, address: int, whole: bool) -> bool:
        """Let the host touch `address`. Returns whether it is this program's."""
        found = self.native.find(address)
        if found and found.pages:
            with self._lock:
                self._release(found, address, whole)
        return bool(found and found.pages)

    def _release(self, found: Object, address: int, whole: bool) -> None:
        assert found.pages
        mirror = self._mirrors.get(self._base(found.pages[0]))
        if mirror is None:
            return
        (low, high), page = mirror.pages(found.pages), (address - mirror.start) // PAGE
        if page >= high or (not whole and mirror.states[page] < ON_BOTH):
            return  # another thread was first
        started, reading = time.perf_counter(), mirror.states[page] == ON_DEVICE
        if not whole:  # a host that keeps asking gets more each time
            self._window = (
                min(2 * self._window, _MOST_FETCH) if self._next == self.epoch else _LEAST_FETCH
            )
            low, high = (
                max(low, page - page % self._window),
                min(high, page - page % self._window + self._window),
            )
        if whole or reading:
            for first, end in [run.span() for run in _AWAY.finditer(mirror.states, low, high)]:
                self._fetch(mirror, first, end)
        if whole or not reading:
            for first, end in [run.span() for run in _SHARED.finditer(mirror.states, low, high)]:
                self._set(mirror, first, end, ON_HOST)
        self._next = self.epoch = self.epoch + 1
        self._charge(self._writers.get(mirror, -1), time.perf_counter() - started)

    def launched(self) -> None:
        self._next = -1

    def _fetch(self, mirror: _Mirror, first: int, end: int) -> None:
        library, size = self.native.library, (end - first) * PAGE
        if not (pages := library.lo_new_pages(size)):
            raise MemoryError("the host is out of memory")
        self.planes.restore((mirror.start + first * PAGE, size))
        cl.enqueue_copy(self.queue, view(pages, size), mirror.buffer, src_offset=first * PAGE)
        if library.lo_move_pages(pages, size, mirror.start + first * PAGE):
            raise MemoryError("the system cannot map more pages")
        mirror.states[first:end] = bytes([ON_BOTH]) * (end - first)
        self.fetched += size


_watched: list[MirroredMemory] = []


def _fault(address: int, whole: int) -> int:
    try:
        return any(each.release(address, bool(whole)) for each in _watched)
    except BaseException as error:
        log.error("launchopt: cannot bring data back from the device: %s", error)
        os._exit(1)


_on_fault = Fault(_fault)


def watch() -> None:
    """One signal handler serves all programs. A driver's compiler may replace it with its own."""
    if _watched:
        _watched[0].native.library.lo_watch()
