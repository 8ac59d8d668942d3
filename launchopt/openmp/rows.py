"""Follows tables of pointers, as in `double ***`, to find all that a kernel can reach."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..passes.errors import Declined
from .native import Native, Span, view


@dataclass(frozen=True)
class Level:
    """What lies behind one more load."""

    cells: NDArray[np.int64]  # the start of each pointer's allocation
    pages: tuple[Span, ...]


def _merged(spans: NDArray[np.int64]) -> tuple[Span, ...]:
    found: list[Span] = []
    for start, size in sorted(dict(spans.tolist()).items()):
        joins = found and sum(found[-1]) == start
        found.append((found[-1][0], found.pop()[1] + size) if joins else (start, size))
    return tuple(found)


def follow(native: Native, table: Span, depth: int, name: str) -> list[Level]:
    levels, tables = [], [table]
    for _ in range(depth):
        parts = [view(start, size - size % 8).view(np.int64) for start, size in tables]
        words = np.concatenate([np.zeros(0, np.int64), *parts])
        found = native.allocations(words[words != 0])
        if not found[:, 0].all():
            raise Declined(f"`{name}` holds something other than pointers that malloc gave")
        levels.append(Level(found[:, 0].copy(), _merged(found[:, 2:])))
        tables = list(dict(found[:, :2].tolist()).items())
    return levels
