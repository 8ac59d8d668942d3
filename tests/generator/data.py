"""Ways to fill a buffer."""

from collections.abc import Mapping

import numpy as np

from .case import Fill
from .datatypes import Type


def values(t: Type) -> Fill:
    """Any integers, or floats with a magnitude between 1/16 and 1."""

    def fill(rng: np.random.Generator, length: int) -> np.ndarray:
        count = length * t.width
        if t.is_float:
            return np.array(rng.uniform(1 / 16, 1, count) * rng.choice([-1, 1], count), t.dtype)
        limits = np.iinfo(t.dtype)
        edges = np.array([0, 1, limits.min, limits.max, limits.max // 2 + 1], t.dtype)
        wide = rng.integers(limits.min, limits.max, count, t.dtype, endpoint=True)
        small = rng.integers(-20, 20, count).astype(t.dtype)
        kinds = rng.choice(3, count, p=[0.7, 0.2, 0.1])
        array = np.choose(kinds, [wide, small, rng.choice(edges, count)])
        # A run of equal values lets all lanes agree on a data-dependent branch.
        start = rng.integers(count)
        array[start : start + count // 6] = array[start]
        return array

    return fill


def indices(t: Type, limit: int, *, strays: bool = False) -> Fill:
    """Integers in [0, limit). Strays lie far outside: negative if signed, else huge."""

    def fill(rng: np.random.Generator, length: int) -> np.ndarray:
        array = rng.integers(limit, size=length)
        if strays:
            array[rng.random(length) < 0.3] -= 1 << 30
        return array.astype(t.dtype)

    return fill


def permutation(rng: np.random.Generator, length: int) -> np.ndarray:
    return rng.permutation(length).astype(np.int32)


def row_starts(longest: int) -> Fill:
    """Rising offsets from zero, as in a sparse matrix, at most `longest` apart."""

    def fill(rng: np.random.Generator, length: int) -> np.ndarray:
        return np.cumsum([0, *rng.integers(longest + 1, size=length - 1)], dtype=np.int32)

    return fill


def records(fields: Mapping[str, Type]) -> Fill:
    """An array of structs, as bytes, because numpy's copies may drop the padding."""
    layout = np.dtype([(name, t.dtype) for name, t in fields.items()], align=True)

    def fill(rng: np.random.Generator, length: int) -> np.ndarray:
        array = np.zeros(length, layout)
        for name, t in fields.items():
            array[name] = values(t)(rng, length)
        return array.view(np.uint8)

    return fill
