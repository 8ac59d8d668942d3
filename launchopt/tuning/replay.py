"""Runs the original and its candidates on a recording, to compare and to time them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..history import Parameter
from ..passes.errors import Declined, Postponed
from ..passes.facts import Grid
from ..recording import Argument, Recording
from ..runtime.launcher import extra_argument
from .driver import Driver

Bytes = NDArray[np.uint8]
_CANARY = 4096  # bytes on each side of a segment
_NOISE = 1_000_003  # values; a prime, so that rows do not repeat


@dataclass(frozen=True)
class Runnable:
    """A kernel whose arguments are set, and the sizes to launch it with."""

    kernel: cl.Kernel
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    offset: tuple[int, ...] | None = None


class _Segment:
    """The memory of one image, or of buffers that overlap, with its recorded contents."""

    def __init__(self, driver: Driver, data: Bytes, first: Argument) -> None:
        self.queue, self.data, self.shape = driver.queue, data, first.details[2:]
        self.memory: Any
        if first.kind == "image":
            layout, flags = cl.ImageFormat(*first.details[:2]), cl.mem_flags.READ_WRITE  # type: ignore[arg-type]
            self.memory = cl.create_image(driver.context, flags, layout, shape=self.shape)
        else:
            self.memory = cl.Buffer(driver.context, 0, data.size + 2 * _CANARY)
        self.read = self.written = False
        self.floats = 0
        self.start: cl.Buffer | None = None
        self._upload = driver.upload

    def _copy(self, target: Any, source: Any) -> None:
        if not self.shape:
            cl.enqueue_copy(self.queue, target, source)
            return
        place: dict[str, Any] = {"origin": (0,) * len(self.shape), "region": self.shape}
        place |= {"offset": 0} if isinstance(source, cl.Buffer) else {}
        cl.enqueue_copy(self.queue, target, source, **place)

    def fill(self, data: Bytes, canary: int) -> None:
        self.contents = data if self.shape else np.pad(data, _CANARY, constant_values=canary)
        self._copy(self.memory, self.contents)
        self.start = self._upload(self.contents) if self.written else None

    def restore(self) -> None:
        self._copy(self.memory, self.start)

    def fetch(self) -> Bytes:
        self._copy(result := np.empty_like(self.contents), self.memory)
        return result

    def scrambled(self) -> Bytes:
        """Random mantissas under the recorded signs and exponents, with no zeros."""
        if not self.floats or self.data.size % self.floats:
            return self.data if self.read else ~self.data
        kind = np.dtype(f"f{self.floats}")
        bits, random = self.data.view(f"u{self.floats}"), np.random.default_rng(self.data.size)
        mantissa = bits.dtype.type((1 << np.finfo(kind).nmant) - 1)
        noise = random.integers(0, mantissa, min(bits.size, _NOISE), bits.dtype)
        result = bits & ~mantissa
        result[result << 1 == 0] = np.array(0.5, kind).view(bits.dtype)
        result |= np.resize(noise, bits.size)
        return result.view(np.uint8)


class Replay:
    def __init__(self, driver: Driver, recording: Recording, data: Sequence[Bytes]) -> None:
        self.driver, self.recording, self.data = driver, recording, data
        self.segments: dict[int, _Segment] = {}
        self.arguments = list(map(self._argument, recording.arguments))
        kernel, geometry = (
            cl.Kernel(driver.build_original(recording.program), recording.name),
            recording.geometry,
        )
        kernel.set_args(*self.arguments)
        self.original = Runnable(kernel, geometry.global_size, geometry.local_size, geometry.offset)
        self._expected: dict[bool, list[Bytes]] = {}

    def _argument(self, argument: Argument) -> Any:
        if argument.kind == "scalar":
            return argument.value
        if argument.kind == "local":
            return cl.LocalMemory(argument.size)
        if argument.kind == "sampler":
            normalized, *modes = argument.details
            return cl.Sampler(self.driver.context, bool(normalized), *modes)  # type: ignore[call-overload]
        if argument.kind == "null":
            return None
        if argument.segment not in self.segments:
            self.segments[argument.segment] = _Segment(
                self.driver, self.data[argument.segment], argument
            )
        memory = self.segments[argument.segment].memory
        if argument.kind == "image":
            return memory
        return memory.get_sub_region(_CANARY + argument.start, argument.size)

    def prepare(self, parameters: Sequence[Parameter]) -> None:
        """Load the recorded data. `parameters` say how the kernel uses it."""
        for index, segment in self.segments.items():
            pairs = zip(self.recording.arguments, parameters, strict=True)
            uses = [p for a, p in pairs if a.kind in ("buffer", "image") and a.segment == index]
            segment.read, segment.written = any(p.read for p in uses), any(p.written for p in uses)
            segment.floats = uses[0].floats * (len({p.floats for p in uses}) == 1)
            segment.fill(segment.data, 0xA5)
        self.outputs = [segment for segment in self.segments.values() if segment.written]

    def bind(self, kernel: cl.Kernel, params: Sequence[str], grid: Grid) -> Runnable:
        geometry = self.recording.geometry
        for index, name in enumerate(params):
            own = name.startswith("a")
            kernel.set_arg(
                index, self.arguments[int(name[1:])] if own else extra_argument(name, geometry)
            )
        return Runnable(kernel, *grid.sizes(geometry.global_size))

    def run(self, runnable: Runnable, restore_all: bool = False) -> float:
        """Launch once on the starting data, and return the seconds that the kernel took."""
        for segment in self.outputs:
            if segment.read or restore_all:
                segment.restore()
        sizes = runnable.global_size, runnable.local_size, runnable.offset
        event = cl.enqueue_nd_range_kernel(self.driver.queue, runnable.kernel, *sizes)
        event.wait()
        return max(1e-7, 1e-9 * (event.profile.end - event.profile.start))

    def _results(self, runnable: Runnable) -> list[Bytes]:
        self.run(runnable, restore_all=True)
        return [segment.fetch() for segment in self.outputs]

    def _load(self, scrambled: bool, canary: int = 0xA5) -> None:
        for segment in self.segments.values():
            segment.fill(segment.scrambled() if scrambled else segment.data, canary)

    def establish(self) -> None:
        """Learn the original's results, and decline if they cannot vouch for a candidate."""
        changed = False
        for scrambled in (True, False):
            self._load(scrambled)
            self._expected[scrambled] = results = self._results(self.original)
            for segment, result in zip(self.outputs, results, strict=True):
                differs = result != segment.contents
                changed |= differs.any()
                if not segment.shape and (differs[:_CANARY].any() or differs[-_CANARY:].any()):
                    raise Declined("it writes outside one of its buffers")
        for canary in (0x3C, 0xA5):
            self._load(False, canary)
            if not self._agree(self._results(self.original), False, canaries=False):
                raise Declined("its results differ from one run to the next")
        if not changed:
            raise Postponed("the recorded launch changes nothing")

    def _agree(self, results: list[Bytes], scrambled: bool, canaries: bool = True) -> bool:
        for segment, found, expected in zip(
            self.outputs, results, self._expected[scrambled], strict=True
        ):
            if not (canaries or segment.shape):
                found, expected = found[_CANARY:-_CANARY], expected[_CANARY:-_CANARY]
            if np.array_equal(found, expected):
                continue
            if not (scrambled and segment.floats) or found.size % segment.floats:
                return False
            # Made-up data makes NaNs, whose sign depends on the order of an addition's operands.
            ours, theirs = (each.view(f"f{segment.floats}") for each in (found, expected))
            unlike = found.view(f"u{segment.floats}") != expected.view(f"u{segment.floats}")
            if not (np.isnan(ours[unlike]) & np.isnan(theirs[unlike])).all():
                return False
        return True

    def verify(self, runnable: Runnable) -> bool:
        """Whether a candidate gives the original's bits, on random data and on the recorded."""
        agreements = []
        for scrambled in (True, False):
            self._load(scrambled)
            agreements.append(self._agree(self._results(runnable), scrambled))
        return all(agreements)
