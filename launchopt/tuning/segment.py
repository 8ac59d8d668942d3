"""The memory of one image, or of buffers that overlap, during a replay."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..history import Parameter
from ..recording import Argument
from .driver import Driver

Bytes = NDArray[np.uint8]
CANARY = 4096  # bytes on each side; this and the span are in replay.cl too
_SPAN = 64
TOLERANCE = {4: 1e-4, 8: 1e-12}  # of LAUNCHOPT_FP=relaxed, by the size of a float


@cache
def _kernels(driver: Driver) -> dict[str, cl.Kernel]:
    source = Path(__file__).with_name("replay.cl").read_text()
    program = driver.build(source, ["-DGPU"] * driver.gpu)
    return {kernel.function_name: kernel for kernel in program.all_kernels()}


class Segment:
    def __init__(
        self, driver: Driver, data: Bytes, first: Argument, uses: Sequence[Parameter]
    ) -> None:
        self.driver, self.queue, self.size = driver, driver.queue, data.size
        self.read, self.written = any(use.read for use in uses), any(use.written for use in uses)
        self.floats = uses[0].floats * (len({use.floats for use in uses}) == 1)
        self.shape = first.details[2:]
        self.words = (data.size + 3 + 2 * CANARY) // 4
        self.recorded = self._buffer()
        cl.enqueue_fill_buffer(
            self.queue, self.recorded, np.full(4, 0xA5, np.uint8), 0, 4 * self.words
        )
        cl.enqueue_copy(self.queue, self.recorded, data, dst_offset=CANARY)
        self.memory: Any = self._buffer()
        if self.shape:
            channels: Any = first.details
            layout, flags = cl.ImageFormat(*channels[:2]), cl.mem_flags.READ_WRITE
            self.memory = cl.create_image(driver.context, flags, layout, shape=self.shape)

    def _buffer(self) -> cl.Buffer:
        return cl.Buffer(self.driver.context, cl.mem_flags.READ_WRITE, 4 * self.words)

    def _move(self, target: Any, source: Any) -> None:
        place: dict[str, Any] = {}
        if isinstance(target, cl.Image) or isinstance(source, cl.Image):
            place = {"offset": CANARY, "origin": (0,) * len(self.shape), "region": self.shape}
        cl.enqueue_copy(self.queue, target, source, **place)

    def _run(self, name: str, words: int, *arguments: Any) -> None:
        group = 256 if self.driver.gpu else 1
        items = -(-max(words, 1) // (_SPAN * group)) * group
        _kernels(self.driver)[name](self.queue, (items,), (group,), *arguments)

    def load(self, scrambled: bool = False, other_canaries: bool = False) -> None:
        """Scrambling replaces floats that steer nothing, and whatever is only written."""
        self._move(self.memory, self.recorded)
        kind, words = self.floats or int(not self.read), self.size // 4
        if scrambled and kind and not self.shape:
            self._run(
                "scramble", words, self.memory, self.recorded, np.uint64(words), np.int32(kind)
            )
        for start in (0, CANARY + self.size) if other_canaries and not self.shape else ():
            cl.enqueue_fill_buffer(
                self.queue, self.memory, np.full(1, 0x3C, np.uint8), start, CANARY
            )

    def copy(self) -> cl.Buffer:
        copy = self._buffer()
        if self.shape:
            self._move(copy, self.recorded)
        self._move(copy, self.memory)
        return copy

    def _same(self, other: cl.Buffer, first: int, end: int, floats: int = 0) -> bool:
        differs = np.zeros(1, np.int32)
        flag, mine = self.driver.upload(differs), self.copy() if self.shape else self.memory
        span = np.uint64(first), np.uint64(end)
        self._run("compare", end - first, mine, other, *span, np.int32(floats), flag)
        cl.enqueue_copy(self.queue, differs, flag)
        return not differs[0]

    def equals(self, other: cl.Buffer, canaries: bool = True, any_nan: bool = False) -> bool:
        span = (0, self.words) if canaries else (CANARY // 4, (CANARY + self.size) // 4)
        return self._same(other, *span, self.floats * any_nan)

    def canaries_equal(self, other: cl.Buffer) -> bool:
        behind = self.words - CANARY // 4
        return self._same(other, 0, CANARY // 4) and self._same(other, behind, self.words)

    def is_close(self, other: cl.Buffer) -> bool:
        """Within a share of each value plus that share of the median, since sums can cancel."""
        found, expected = (np.empty(self.size // self.floats, f"f{self.floats}") for _ in range(2))
        for array, buffer in ((found, self.memory), (expected, other)):
            cl.enqueue_copy(self.queue, array, buffer, src_offset=CANARY)
        sizes, share = np.abs(expected[np.isfinite(expected)]), TOLERANCE[self.floats]
        floor = share * float(np.median(sizes)) if sizes.size else 0.0
        return self.canaries_equal(other) and np.allclose(
            found, expected, share, floor, equal_nan=True
        )
