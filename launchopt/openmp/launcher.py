"""Runs one loop as a kernel."""

import ctypes
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from functools import reduce
from math import prod
from operator import itemgetter
from struct import Struct
from typing import Any

import numpy as np
import pyopencl as cl

from ..passes.errors import Declined
from ..passes.ir.model import wrap
from ..placement.features import UNKNOWN_TRIPS, Features
from ..runtime import dispatch, stock
from . import builds
from .binding import Binding, bind
from .device import Device
from .extents import UNKNOWN, Extents
from .grid import Sizes, cpu_grid, gpu_grid
from .native import DONE, FAILED, Span, view
from .plan import COUNT, FIRST, MISSED, Form, Kernel, Loop, Nest, Row
from .planes import fits

Words = tuple[int, ...]
Operands = tuple[object, ...]  # for a kernel's setters: each value follows its index
_COMBINE: dict[str, np.ufunc] = dict(
    add=np.add, mul=np.multiply, min=np.fmin, max=np.fmax, xor=np.bitwise_xor,
    land=np.logical_and, lor=np.logical_or,
) | {"and": np.bitwise_and, "or": np.bitwise_or}  # fmt: skip
_MOST_ITEMS = 1 << 30
_REDUCING_ITEMS = 1024  # for each compute unit; each group's values come back to the host
_MOST_KEPT, _MOST_CALLS = 1024, 8192
_WORD = Struct("<q").pack
_START, _END = cl.profiling_info.START, cl.profiling_info.END


def _words_in(value: Any) -> set[int]:
    """Those that the polynomials of a nest mention."""
    if isinstance(value, str):
        return {int(value[1:])} if value[0] == "w" else set()
    parts = value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values()
    return reduce(set.union, map(_words_in, parts), set[int]())


def _operands(kernel: Kernel, binding: Binding) -> tuple[Operands, Operands]:
    """The buffers, and the offsets and lengths that go with them."""
    buffers, numbers = list[object](), list[object]()
    for index, value in enumerate(map(binding.arguments.get, kernel.params)):
        if isinstance(value, int):
            numbers += index, _WORD(value)
        elif value is not None:
            buffers += index, value
    return (*buffers,), (*numbers,)


class _Version:
    """The kernel for one way that the pointers alias."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, nest = kernel, kernel.nest
        self.scalars = [
            (i, int(name[1:])) for i, name in enumerate(kernel.params) if name[0] == "w"
        ]
        self.shape = itemgetter(
            FIRST, COUNT, *_words_in((nest.counters, nest.quotients, nest.axes, nest.offsets))
        )
        self.built: cl.Kernel | None = None
        self.last: _Call | None = None  # whose arguments it has


@dataclass(eq=False)
class _Grid:
    version: _Version
    sizes: tuple[Sizes, Sizes]
    buffers: Operands
    offsets: Operands


@dataclass
class _Bound:
    binding: Binding
    form: Form
    version: _Version
    layout: int
    grids: dict[Words, _Grid]
    wishes: dict[Span, Row | None]  # for the order of its arrays
    epoch: int = -1
    launches: int = 0


@dataclass(slots=True)
class _Call:
    """All that follows from one row of words. Short loops repeat their rows."""

    bound: _Bound
    grid: _Grid
    scalars: Operands


class Launcher:
    def __init__(
        self, loop: Loop, device: Device, veto: Callable[[Features], bool], specialized: bool
    ) -> None:
        assert loop.body
        self.loop, self.body, self.device, self._veto = loop, loop.body, device, veto
        self.launches, self.seconds = 0, 0.0
        self.size = 0  # bytes that the last launch could reach
        self.features: Features | None = None
        self.transposed: set[str] = set()  # the names of arrays
        self._events: list[cl.Event] = []
        self._row = ctypes.c_int64 * len(self.body.sizes)
        self._unpack = Struct(f"{len(self.body.sizes)}q").unpack
        self._pointers = itemgetter(MISSED, *(each.word for each in self.body.memory))
        self._slots = sum(result.count for result in self.body.results)
        # A replay in another process could not follow pointers.
        self._direct = not any(each.depth for each in self.body.memory)
        self._specialized = specialized and self._direct
        self._enqueue = dispatch.enqueue_always if self._specialized else stock.enqueue
        noting = getattr(cl.Kernel, str(stock.SETTERS["any"]))
        self._set_buffers = noting if self._specialized else stock.set_many
        self._set_bytes = noting if self._specialized else stock.set_many_bytes
        self._versions: dict[Form, _Version] = {}
        self._bound: dict[object, _Bound] = {}
        self._calls: dict[object, _Call] = {}

    def forget(self) -> None:
        self._bound.clear()
        self._calls.clear()

    def _version(self, form: Form) -> _Version:
        if form not in self._versions:
            started = time.perf_counter()
            (kernel,) = builds.kernels([(self.loop, form)])
            self.device.preparing += time.perf_counter() - started
            if isinstance(kernel, str):
                raise Declined(kernel)
            self._versions[form] = _Version(kernel)
        return self._versions[form]

    def _bind(self, words: Words, address: int, key: object) -> _Bound:
        if words[MISSED]:
            raise Declined("it reads through a pointer to memory of an unknown size")
        binding, mirrored = bind(self.device, self.body, words, address), self.device.mirrored
        form = replace(builds.plain_form(self.loop, self.device.gpu), aliases=binding.aliases)
        version = self._version(form)
        wishes, transposed = self._wishes(version.kernel.nest, binding), []
        for word, span in binding.arrays.items():
            if mirrored and (row := wishes[span]) and mirrored.planes.chosen.get(span) == row:
                transposed.append((word, row))
                binding.transposed[span], binding.arguments[f"n{word}"] = row, span[1] // row.size
                self.transposed.update(each.name for each in self.body.memory if each.word == word)
        form = replace(form, transposed=tuple(transposed))
        bound = _Bound(binding, form, version, mirrored.layout if mirrored else 0, {}, wishes)
        if len(self._bound) >= _MOST_KEPT:
            self.forget()
        if binding.lasting:
            self._bound[key] = bound
        return bound

    def _wishes(self, nest: Nest, binding: Binding) -> dict[Span, Row | None]:
        rows = {word: row for word, row in nest.rows if not binding.room[word][0]}
        return {
            span: rows[word]
            if word in rows and fits(span, rows[word], self.device.scratch_limit)
            else None
            for word, span in binding.arrays.items()
        }

    def _grid(
        self, bound: _Bound, words: Words, alone: bool
    ) -> tuple[_Version, tuple[Sizes, Sizes]]:
        def word(name: str) -> int:
            index = int(name[1:])
            found = bound.binding.arguments.get(name) if name[0] == "d" else None
            return (
                found if isinstance(found, int) else wrap(words[index], 8 * self.body.sizes[index])
            )

        kernel, device = bound.version.kernel, self.device
        extents = Extents(kernel.nest.counters, kernel.nest.quotients, word)
        for pointer, offsets in kernel.nest.offsets:
            start, end = bound.binding.room[pointer]
            if not any(low < end and high >= start for low, high in map(extents.range, offsets)):
                raise Declined("one of its pointers lies outside the array that it is used for")
        sizes, wanted = [], []
        for axis in kernel.nest.axes:
            trips = max(map(extents.trips, axis.counters))
            wanted.append(trips)
            outer, apart = (
                axis.counters == (0,),
                bound.binding.rows_apart and (self._direct or device.mirrored),
            )
            proved = (outer and not alone) or (
                trips < UNKNOWN and apart and extents.is_parallel(axis)
            )
            if outer and alone and (self.body.carries or not proved):
                raise Declined(
                    "it is outside any parallel region, and its iterations may depend on each other"
                )
            sizes.append(max(trips, 1) if proved else 1)
        most = device.units * _REDUCING_ITEMS if self._slots else _MOST_ITEMS
        if kernel.scratch and not (most := min(most, device.scratch_limit // kernel.scratch)):
            raise Declined("its private arrays are too large for the device")
        self.features = self._features(kernel.nest, extents, prod(sizes), bound.binding.size)
        if not device.gpu:
            return bound.version, cpu_grid(sizes[0], device.units, most)
        grid = gpu_grid(sizes, device.units, most)
        covered = all(size >= trips for size, trips in zip(grid[0], wanted, strict=True))
        return self._version(replace(bound.form, once=bound.form.once and covered)), grid

    def _features(self, nest: Nest, extents: Extents, items: int, size: int) -> Features:
        totals = np.zeros(4)
        for cost in nest.costs:
            runs = prod(
                n if n < UNKNOWN else UNKNOWN_TRIPS for n in map(extents.trips, cost.counters)
            )
            totals += float(runs) * np.array(astuple(cost)[1:])
        operations, accesses, near, contended = totals.tolist()
        return Features(operations, accesses, near / (accesses or 1), 0, items, size, contended)

    def _is_stale(self, bound: _Bound) -> bool:
        return bool(self.device.mirrored and bound.layout != self.device.mirrored.layout)

    def _prepare(self, words: Words, address: int, frame: int, alone: bool) -> _Call:
        bound = self._bound.get(key := (self._pointers(words), frame))
        if bound is None or self._is_stale(bound):
            bound = self._bind(words, address, key)
        for word, offset in self.body.peeks:
            for start, size in bound.binding.changed:
                if start <= words[word] + offset < start + size:
                    raise Declined(
                        "it reads a fixed place in an array that it writes by another name"
                    )
        shape = (*bound.version.shape(words), alone)
        if (grid := bound.grids.get(shape)) is None:
            if len(bound.grids) >= _MOST_KEPT:
                bound.grids.clear()
            version, sizes = self._grid(bound, words, alone)
            operands = _operands(version.kernel, bound.binding)
            grid = bound.grids[shape] = _Grid(version, sizes, *operands)
        if grid.version.built is None:
            self._build(grid.version)
        scalars: list[object] = []
        for index, word in grid.version.scalars:
            scalars += index, _WORD(words[word])[: self.body.sizes[word]]
        call = _Call(bound, grid, (*scalars,))
        if len(self._calls) >= _MOST_CALLS:
            self._calls.clear()
        if bound.binding.lasting:
            self._calls[words, frame, alone] = call
        return call

    def _set_arguments(self, call: _Call) -> None:
        grid, version = call.grid, call.grid.version
        kernel, last, version.last = version.built, version.last, call
        if last is None or last.grid is not grid:
            self._set_buffers(kernel, grid.buffers)
            self._set_bytes(kernel, grid.offsets)
        if last is None or last.scalars != call.scalars:
            self._set_bytes(kernel, call.scalars)
        # All loops share these two, so another may have had them replaced by larger ones.
        if version.kernel.scratch:
            scratch = self.device.spare("scratch", prod(grid.sizes[0]) * version.kernel.scratch)
            self._set_buffers(kernel, (version.kernel.params.index("scratch"), scratch))
        if self._slots:
            results, _ = self.device.results(self._results_size(grid.sizes))
            self._set_buffers(kernel, (version.kernel.params.index("results"), results))

    def _results_size(self, grid: tuple[Sizes, Sizes]) -> int:
        return 8 * self._slots * prod(grid[0]) // prod(grid[1])

    def run(self, address: int, site: int, alone: bool) -> int:
        """`alone` says that no parallel region vouches for the iterations being independent."""
        device, mirrored = self.device, self.device.mirrored
        words = self._unpack(self._row.from_address(address))
        frame = device.native.state.frame or address
        call = self._calls.get((words, frame, alone))
        if call is None or self._is_stale(call.bound):
            call = self._prepare(words, address, frame, alone)
        self._set_arguments(call)
        bound, binding, grid = call.bound, call.bound.binding, call.grid.sizes
        if mirrored:
            if bound.epoch != mirrored.epoch:
                mirrored.mark_tables(binding.tables)
                mirrored.acquire(binding.read, binding.written, binding.transposed, site)
                mirrored.launched()
                bound.epoch = mirrored.epoch
            for copy in binding.copies:
                mirrored.send(copy)
            bound.launches += 1
            if mirrored.planes.has_earned(bound.wishes, bound.launches, binding.size):
                started = time.perf_counter()
                mirrored.planes.adopt(bound.wishes, device.build)
                device.preparing += time.perf_counter() - started
        event = self._enqueue(device.queue, call.grid.version.built, *grid)
        self.launches += 1
        self.size = binding.size
        if device.timed:
            self._events.append(event)
        try:
            if not mirrored:
                event.wait()
            for copy, written in binding.copies.items():
                if written and mirrored:
                    mirrored.receive(copy)
            return self._collect(words, address, grid) if self._slots else DONE
        except cl.Error as error:
            raise Lost(str(error)) from error

    def _build(self, version: _Version) -> None:
        if self.features and self._veto(replace(self.features, moved=0)):
            raise Declined("the host is expected to be faster")
        started = time.perf_counter()
        program = self.device.build(version.kernel.source)
        version.built = (dispatch.Kernel if self._specialized else cl.Kernel)(
            program, self.loop.name
        )
        self.device.preparing += time.perf_counter() - started

    def _collect(self, words: Words, address: int, grid: tuple[Sizes, Sizes]) -> int:
        """Combine each group's values with the thread's own."""
        buffer, array = self.device.results(size := self._results_size(grid))
        cells = array[:size].reshape(-1, self._slots, 8)
        if self.device.mirrored:
            cl.enqueue_copy(self.device.queue, cells, buffer)
        slot = 0
        for result in self.body.results:
            values = cells.view(result.dtype)[:, slot : slot + result.count, 0]
            slot += result.count
            if result.op == "exit":
                if (failed := int(values.max())) >= 0:
                    self._row.from_address(address)[FIRST] = failed
                    return FAILED
                continue
            own = view(words[result.word], values[0].nbytes).view(result.dtype)
            with np.errstate(all="ignore"):
                combine = _COMBINE.get(result.op)
                own[:] = combine(own, combine.reduce(values)) if combine else values[0]
        return DONE

    def settle(self) -> None:
        """Count the time of the launches so far, which must have finished."""
        for event in self._events:  # `event.profile` takes longer than a short kernel
            moment: Callable[[Any], Any] = event.get_profiling_info
            self.seconds += 1e-9 * (moment(_END) - moment(_START))
        self._events.clear()


class Lost(Exception):
    """A kernel failed while it ran, so the host cannot take over."""
