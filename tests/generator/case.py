"""A finished kernel with its launch, and the data that it runs on."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

Fill = Callable[[np.random.Generator, int], np.ndarray]


@dataclass(frozen=True)
class Local:
    """An argument that is local memory."""

    nbytes: int


@dataclass(eq=False)
class Buffer:
    """A recipe for a buffer. `length` grows to just cover the accesses that are generated."""

    fill: Fill
    length: int = 1


@dataclass(frozen=True)
class Case:
    source: str
    name: str
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    global_offset: tuple[int, ...] | None
    recipes: tuple[Buffer | Local | np.generic, ...] = field(repr=False, compare=False)

    def arguments(self, data_seed: int) -> list[np.ndarray | Local | np.generic]:
        """Fresh arrays; a buffer that is passed twice is the same array object twice."""
        rng = np.random.default_rng(data_seed)
        buffers = dict.fromkeys(each for each in self.recipes if isinstance(each, Buffer))
        arrays = {buffer: buffer.fill(rng, buffer.length) for buffer in buffers}
        return [arrays[each] if isinstance(each, Buffer) else each for each in self.recipes]
