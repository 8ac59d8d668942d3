"""The NDRange of a launch."""

from collections.abc import Sequence
from math import prod

from .plan import LARGEST_GROUP

Sizes = tuple[int, ...]
_WARP = 32
_MOST_GROUPS = 65_535  # NVIDIA's limit past dimension 0
_SHARES_PER_CORE = 4


def cpu_grid(count: int, units: int, most: int) -> tuple[Sizes, Sizes]:
    return (min(count, units * _SHARES_PER_CORE, most),), (1,)


def gpu_grid(extents: Sequence[int], units: int, most: int) -> tuple[Sizes, Sizes]:
    """Work-items stride over what is left, so a dimension may be smaller than its extent."""
    # Small groups spread a small launch over all the compute units.
    room = _WARP if min(prod(extents), most) < units * LARGEST_GROUP else LARGEST_GROUP
    room = min(room, 1 << most.bit_length() - 1)
    local: list[int] = []
    for extent in extents:
        local.append(min(1 << (extent - 1).bit_length(), room, 64 if len(local) == 2 else room))
        room //= local[-1]
    groups, sizes = most // prod(local), []
    for dim, (extent, width) in enumerate(zip(extents, local, strict=True)):
        count = min(-(-extent // width), groups, _MOST_GROUPS if dim else groups)
        groups //= count
        sizes.append(count * width)
    return tuple(sizes), tuple(local)
