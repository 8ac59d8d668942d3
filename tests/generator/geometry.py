"""NDRanges."""

import math
import random
from dataclasses import dataclass

MAX_ITEMS = 4096

_EXTENTS: dict[int, list[tuple[int, ...]]] = {
    1: [(1, 7, 16, 17, 31, 64, 97, 100, 127, 128, 251, 256, 384, 509, 1000, 1021, 2048)],
    2: [(1, 5, 13, 16, 19, 32, 37, 48, 64, 67), (1, 2, 3, 7, 8, 11, 16, 23)],
    3: [(3, 8, 16, 17, 23, 32), (1, 2, 4, 5, 7), (2, 3, 4, 5)],
}
_LOCAL_SIZES: dict[int, list[tuple[int, ...]]] = {
    1: [(1, 3, 4, 7, 8, 16, 24, 32, 64, 128)],
    2: [(1, 3, 4, 8, 16, 32), (1, 2, 3, 4, 8)],
    3: [(1, 4, 5, 8, 16), (1, 2, 3), (1, 2, 4)],
}


@dataclass(frozen=True)
class Geometry:
    extents: tuple[int, ...]  # the work-items that have work to do
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    global_offset: tuple[int, ...] | None


def choose_geometry(rng: random.Random, dimensions: int, *, needs_groups: bool) -> Geometry:
    while True:
        extents = tuple(rng.choice(options) for options in _EXTENTS[dimensions])
        multiples = tuple(rng.choice(options) for options in _LOCAL_SIZES[dimensions])
        local_size = multiples if needs_groups or rng.random() < 0.5 else None
        global_size = extents
        if local_size or rng.random() < 0.25:
            global_size = tuple(-(-e // m) * m for e, m in zip(extents, multiples, strict=True))
        offset = (rng.choice((0, 1, 5, 16, 21)), *rng.choices((0, 1, 3), k=dimensions - 1))
        if math.prod(global_size) <= MAX_ITEMS:
            return Geometry(
                extents, global_size, local_size, offset if rng.random() < 0.25 else None
            )
