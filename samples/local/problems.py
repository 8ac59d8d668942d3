"""The data, launches and numpy references of the five samples."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from launchopt.local import WorkGroup

Array = NDArray[Any]
TILE_GROUP, CELLS, LINE_GROUP, BINS = (32, 4), 8, (256,), 256  # as in the kernels
_SPOTS = 64  # rows or bodies that numpy works out


@dataclass(frozen=True)
class Problem:
    output: Array  # zeros
    inputs: list[Array | np.int32]
    extent: tuple[int, ...]  # the plain form's work-items
    group: WorkGroup  # these two are the library and hand-tuned forms'
    global_size: tuple[int, ...]
    memories: list[cl.LocalMemory]
    spots: Array | slice  # the rows of the output that `expected` holds
    expected: Array
    constants: dict[str, int] = field(default_factory=dict)


def _spots(count: int) -> Array:
    return np.unique(np.linspace(0, count - 1, _SPOTS).astype(int))


def _filter(
    device: cl.Device, side: int, weights: Array, extra: list[Array], tiles: int
) -> Problem:
    w, h, radius, group = (
        side,
        side - side % 2 * 30,
        len(weights) // 2,
        WorkGroup(device, TILE_GROUP),
    )
    image, rows = np.random.default_rng(0).random((h, w), np.float32), _spots(h)
    near = image[np.clip(rows[:, None] + np.arange(-radius, radius + 1), 0, h - 1)]
    near = np.pad(near.astype(float), ((0, 0), (0, 0), (radius, radius)), "edge")
    expected = sum(weight * near[:, j, i : i + w] for (j, i), weight in np.ndenumerate(weights))
    inputs = [image, *extra, np.int32(w), np.int32(h)]
    launch = (
        group,
        group.global_size((w, h), CELLS),
        [group.tile(np.float32, radius, CELLS)] * tiles,
    )
    return Problem(np.zeros_like(image), inputs, (w, h), *launch, rows, expected, {"R": radius})


def convolution(device: cl.Device, side: int) -> Problem:
    weights = np.random.default_rng(1).random((7, 7), np.float32)
    return _filter(device, side, weights, [weights], tiles=1)


def box_filter(device: cl.Device, side: int) -> Problem:
    return _filter(device, side, np.full((9, 9), 1 / 81), [], tiles=2)


def transpose(device: cl.Device, side: int) -> Problem:
    w, h, group = side, side - side % 2 * 30, WorkGroup(device, TILE_GROUP)
    image, rows = np.random.default_rng(0).random((h, w), np.float32), _spots(w)
    launch = group, group.global_size((w, h), CELLS), [group.tile(np.float32, 0, CELLS)]
    inputs = [image, np.int32(w), np.int32(h)]
    return Problem(np.zeros((w, h), np.float32), inputs, (w, h), *launch, rows, image.T[rows])


def histogram(device: cl.Device, side: int) -> Problem:
    n, group = side * side, WorkGroup(device, LINE_GROUP)
    values = np.random.default_rng(0).random(n, np.float32) * 1.02 - 0.01
    bins = np.floor(values * BINS).astype(np.int16)
    expected = np.bincount(bins[(bins >= 0) & (bins < BINS)], minlength=BINS)
    launch = group, (8 * device.max_compute_units * group.items,), [group.array(np.uint32, BINS)]
    inputs = [values, np.int32(n)]
    return Problem(np.zeros(BINS, np.uint32), inputs, (n,), *launch, slice(None), expected)


def nbody(device: cl.Device, n: int) -> Problem:
    group, spots = WorkGroup(device, LINE_GROUP), _spots(n)
    bodies = np.random.default_rng(0).random((n, 4), np.float32)
    expected = np.zeros((len(spots), 4))
    for row, me in zip(expected, bodies[spots].astype(float), strict=True):
        apart = bodies[:, :3] - me[:3]
        row[:3] = bodies[:, 3] * (np.einsum("ij,ij->i", apart, apart) + 0.01) ** -1.5 @ apart
    launch = group, group.global_size(n), [group.scratch(cl.cltypes.float4)]
    return Problem(np.zeros_like(bodies), [bodies, np.int32(n)], (n,), *launch, spots, expected)


# Each with its size on a CPU and on a GPU.
PROBLEMS: dict[str, tuple[Callable[[cl.Device, int], Problem], int, int]] = {
    "convolution": (convolution, 2048, 4096),
    "box_filter": (box_filter, 2048, 4096),
    "transpose": (transpose, 2048, 4096),
    "histogram": (histogram, 2048, 4096),
    "nbody": (nbody, 4096, 65536),
}
