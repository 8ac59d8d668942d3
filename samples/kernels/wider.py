"""Kernels of the kinds that scientists write: with branches, gathers, barriers and math calls."""

from . import images, lattices, monte_carlo, particles, pointwise, sparse, stencils, tiled, trees
from .case import Case
from .sizes import Scale

_TOPICS = stencils, sparse, particles, lattices, images, monte_carlo, pointwise, tiled, trees


def cases(gpu: bool, size: str) -> dict[str, Case]:
    scale = Scale(gpu, size)
    return {kernel.__name__: kernel(scale) for topic in _TOPICS for kernel in topic.KERNELS}
