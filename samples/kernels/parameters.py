"""Kernel parameters. Buffers are recipes, so listing the cases allocates nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DTYPES: dict[str, np.dtype[Any]] = {
    "char": np.dtype(np.int8),
    "uchar": np.dtype(np.uint8),
    "int": np.dtype(np.int32),
    "uint": np.dtype(np.uint32),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}


@dataclass(frozen=True)
class Buffer:
    ctype: str
    fill: Callable[[np.random.Generator], NDArray[Any]]
    const: bool = True


@dataclass(frozen=True)
class Local:
    ctype: str
    count: int

    @property
    def nbytes(self) -> int:
        return self.count * _DTYPES[self.ctype].itemsize


Parameter = Buffer | Local | np.int32 | np.uint32 | np.float32 | np.float64


def floats(count: int, low: float = 0, high: float = 1, *, ctype: str = "float") -> Buffer:
    """`count` uniform floats, which `ctype` may group into vectors or structs."""
    return Buffer(ctype, lambda rng: low + (high - low) * rng.random(count, dtype=np.float32))


def doubles(count: int, low: float = 0, high: float = 1) -> Buffer:
    return Buffer("double", lambda rng: rng.uniform(low, high, count))


def integers(count: int, limit: int, ctype: str = "int") -> Buffer:
    return Buffer(ctype, lambda rng: rng.integers(limit, size=count, dtype=_DTYPES[ctype]))


def writable(buffer: Buffer) -> Buffer:
    return replace(buffer, const=False)


def output(count: int, ctype: str = "float") -> Buffer:
    return Buffer(ctype, lambda _: np.zeros(count, _DTYPES[ctype]), const=False)
