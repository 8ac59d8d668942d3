"""Copies and fills, as launches of kernels that would do the same."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pyopencl as cl

from ...passes.facts import Facts, Pointer
from ...passes.fusion.footprint import MAP, OPAQUE, Footprint, Use
from ...program import Unit
from .. import stock
from ..arguments import Values

NAME = "transfer"
_TYPES = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}


class Transfer(NamedTuple):
    """Its arguments are the target, and then the source or eight bytes of the pattern."""

    length: int
    target: int  # offsets, in bytes like the length
    source: int | None = None
    pattern: int = 1  # its bytes

    def enqueue(self, queue: cl.CommandQueue, memories: Sequence[Any], values: Values) -> Any:
        if self.source is None:
            return stock.fill(queue, *memories, values[1][: self.pattern], self.target, self.length)
        return stock.copy(queue, *reversed(memories), self.length, self.source, self.target)

    def footprint(self, neighbours: Iterable[Use]) -> Footprint:
        """Bytes have no type, so they are moved in the elements that other tasks use."""
        starts = (self.target,) if self.source is None else (self.target, self.source)
        stride, unit = next(((use.stride, use.unit) for use in neighbours if use.stride), (4, 4))
        if (
            unit not in _TYPES
            or unit % self.pattern
            or any(n % stride for n in (self.length, *starts))
        ):
            stride = unit = 0
        uses = []
        for index, start in enumerate(starts):
            span, first = (start, start + self.length), stride and start // stride
            reads, writes = (span, None) if index else (None, span)
            uses.append(Use(index, reads, writes, writes, stride, first, unit, index))
        if not stride or self.length == stride:
            return Footprint(OPAQUE, tuple(uses))
        return Footprint(MAP, tuple(uses), (self.length // stride,), work=2, size=8)

    def launch(self, footprint: Footprint, options: tuple[str, ...]) -> tuple[Unit, Facts]:
        target, *source = footprint.uses
        type_, parts = _TYPES[target.unit], target.stride // target.unit
        given = f"global const {type_} *from" if source else "ulong pattern"
        lines = [
            f"kernel void {NAME}(global {type_} *to, {given}) {{",
            "size_t i = get_global_id(0);",
        ]
        for part in range(parts):
            to, *origin = (f"[(i + {use.first}) * {parts} + {part}]" for use in footprint.uses)
            lines.append(f"to{to} = {f'from{origin[0]}' if source else 'pattern'};")
        pointers = tuple(Pointer(use.index, use.index) for use in footprint.uses)
        return Unit("\n".join([*lines, "}"]), options), Facts(
            footprint.box, None, (0,), (), pointers
        )
