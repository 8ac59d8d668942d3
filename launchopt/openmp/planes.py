"""Keeps arrays of short rows or structures transposed on a GPU, so that neighbours read neighbours.

Only the device's copy changes, and it is put back ahead of any transfer and of any kernel that
expects the usual order. The order is a permutation of whole elements, so any subscript stays right.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

import numpy as np
import pyopencl as cl

from ..runtime import stock
from ..settings import settings
from .native import Span
from .plan import Row

_TRANSPOSE = """
typedef %s element;
kernel void transpose(global const element *from, ulong start, global element *to, uint rows,
                      uint columns) {
    uint i = get_global_id(0);
    if (i < rows * columns) to[i] = from[start + i %% rows * columns + i / rows];
}"""
_GROUP = 128
_REPEATED = 3  # launches; set-up code has no say in the order of an array
_TRAFFIC = 1 << 36  # bytes that a loop must go through, to pay for building its kernel again
_BRIEF = 16  # launches; an order that lasts for fewer has not paid for its two transposes
_MOST_BRIEF = 3
_MOST_KNOWN = 4096


def _meet(left: Span, right: Span) -> bool:
    return left[0] < sum(right) and right[0] < sum(left)


def fits(span: Span, row: Row, room: int) -> bool:
    """Elements are counted in 32 bits."""
    return row.size <= span[1] <= min(room, row.unit << 31) and not span[0] % row.unit


class Planes:
    """`locate` gives an address's buffer and offset. `changed` learns whether the choice did."""

    def __init__(
        self,
        queue: cl.CommandQueue,
        locate: Callable[[int], tuple[cl.Buffer, int]],
        changed: Callable[[bool], None],
    ) -> None:
        self.queue, self._locate, self._changed = queue, locate, changed
        self.chosen: dict[Span, Row] = {}
        self._launches, self._traffic = 0, 0 if settings().mode == "sync" else _TRAFFIC
        self._votes: dict[Span, Row | None] = {}
        self._transposed: dict[Span, tuple[Row, int]] = {}  # and since which launch
        self._brief = Counter[Span]()
        self._kernels: dict[int, cl.Kernel] = {}
        self._spare: cl.Buffer | None = None

    def has_earned(self, wishes: Mapping[Span, Row | None], launches: int, size: int) -> bool:
        """Counts a loop's launch. All that keep running must agree on the order of an array."""
        self._launches += 1
        if launches == _REPEATED:
            if len(self._votes) > _MOST_KNOWN:
                self._votes.clear()
            for span, row in wishes.items():
                if self._votes.setdefault(span, row) != row:
                    self._veto(span)
        return launches == 2 * _REPEATED + self._traffic // (size or 1)

    def _veto(self, span: Span) -> None:
        self._votes[span] = None
        if self.chosen.pop(span, None):
            self._changed(True)

    def adopt(self, spans: Iterable[Span], build: Callable[[str], cl.Program]) -> None:
        for span in spans:
            if (row := self._votes.get(span)) and span not in self.chosen:
                with suppress(cl.Error):  # the device has no room
                    self._prepare(span[1], row.unit, build)
                    self.chosen[span] = row
                    self._changed(True)

    def _prepare(self, size: int, unit: int, build: Callable[[str], cl.Program]) -> None:
        """Putting an array back must not fail, and a driver allocates only at the first use."""
        if unit not in self._kernels:
            program = build(_TRANSPOSE % {4: "uint", 8: "ulong"}[unit])
            self._kernels[unit] = cl.Kernel(program, "transpose")
        if self._spare is None or self._spare.size < size:
            spare = cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, size)
            cl.enqueue_fill_buffer(self.queue, spare, bytes(1), 0, 1).wait()
            self._spare = spare

    def arrange(self, used: Iterable[Span], wanted: Mapping[Span, Row]) -> None:
        """For a kernel that can reach `used`, and expects `wanted` transposed."""
        for span in used if self._transposed else ():
            self.restore(span, wanted)
        for span, row in wanted.items():
            if span not in self._transposed:
                self._transpose(span, row.unit, span[1] // row.size, row.size // row.unit)
                self._transposed[span] = row, self._launches

    def restore(self, part: Span, kept: Mapping[Span, Row] = {}) -> None:
        for span, (row, since) in list(self._transposed.items()):
            if _meet(span, part) and kept.get(span) != row:
                self._transpose(span, row.unit, row.size // row.unit, span[1] // row.size)
                del self._transposed[span]
                self._brief[span] += self._launches - since < _BRIEF
                if self._brief[span] >= _MOST_BRIEF:
                    self._veto(span)

    def _transpose(self, span: Span, unit: int, rows: int, columns: int) -> None:
        assert self._spare
        (buffer, offset), kernel, count = self._locate(span[0]), self._kernels[unit], rows * columns
        kernel.set_args(
            buffer, np.uint64(offset // unit), self._spare, np.uint32(rows), np.uint32(columns)
        )
        stock.enqueue(self.queue, kernel, (count + -count % _GROUP,), (_GROUP,))
        cl.enqueue_copy(self.queue, buffer, self._spare, byte_count=count * unit, dst_offset=offset)
        self._changed(False)
