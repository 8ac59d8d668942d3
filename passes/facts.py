"""What is known about a launch, what may be done with it, and the device that it is for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod

Triple = tuple[int, int, int]
ONES: Triple = (1, 1, 1)
ITEM_LIMIT = 1 << 30  # sizes and offsets stay below this, so ids fit 32 bits
ROUTINE_SLOT = 128  # bytes for each operand and result in the array that a routine works on
SMALL_BUFFER = 1 << 30  # below this many bytes, so do byte offsets
BUFFER_ALIGN = 64


@dataclass(frozen=True)
class Pointer:
    """How one buffer argument lies among the others."""

    index: int
    group: int  # the first argument that it overlaps, directly or through others
    whole: bool = True  # all of its group are the very same bytes
    aligned: bool = True  # to BUFFER_ALIGN
    small: bool = True


@dataclass(frozen=True)
class Facts:
    """What a variant takes for granted. A size or offset of None is read at run time."""

    global_size: tuple[int | None, ...]
    local_size: tuple[int, ...] | None
    offset: tuple[int | None, ...]
    scalars: tuple[tuple[int, int], ...] = ()  # argument index, unsigned value
    pointers: tuple[Pointer, ...] = ()


@dataclass(frozen=True)
class Plan:
    """One candidate. The default only binds."""

    lanes: int = 1  # work-items merged into SIMD lanes
    lane_dim: int = 0
    copies: Triple = ONES  # work-items merged as unrolled copies of those lanes
    group: Triple | None = None  # merged work-items per work-group; None keeps the launch's
    unroll: int = 0  # unroll whole loops up to this many instructions
    steps: int = 1  # iterations per trip of the innermost loops that remain
    interior: bool = False  # a second body, free of guards, away from the borders
    tail: int = 0  # work-items at the end of dimension 0 that are left to the original

    @property
    def tile(self) -> Triple:
        """How many work-items of each dimension become one."""
        x, y, z = (n * (self.lanes if d == self.lane_dim else 1) for d, n in enumerate(self.copies))
        return x, y, z

    @property
    def regroups(self) -> bool:
        return self.group is not None or prod(self.tile) > 1

    @property
    def transformations(self) -> frozenset[str]:
        used = {
            "lanes": self.lanes > 1,
            "regrouping": self.regroups,
            "unrolling": self.unroll or self.steps > 1,
            "interior": self.interior,
        }
        return frozenset(name for name, applied in used.items() if applied)

    def without(self, transformation: str) -> Plan:
        return {
            "lanes": replace(self, lanes=1),
            "regrouping": replace(self, lanes=1, copies=ONES, group=None),
            "unrolling": replace(self, unroll=0, steps=1),
            "interior": replace(self, interior=False),
        }[transformation]


@dataclass(frozen=True)
class Grid:
    """How a variant is launched."""

    covers: Triple  # work-items of the launch for each one of the driver's
    local_size: Triple | None
    serial: Triple = ONES  # tiles that one work-item does in turn
    cooperative: bool = False
    span: int = 0  # if set, the size of the NDRange that replaces a grid-stride loop's
    tail: int = 0

    def box(self, plan: Plan) -> Triple:
        """The work-items that must all choose the same body."""
        return times(
            plan.tile,
            self.serial if self.cooperative and self.serial != ONES else padded(self.local_size),
        )

    def sizes(self, global_size: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...] | None]:
        """The variant's global and local size, for a launch of `global_size`."""
        global_size = (self.span or global_size[0] - self.tail, *global_size[1:])
        local = padded(self.local_size)[: len(global_size)]
        columns = zip(global_size, self.covers, local, strict=False)
        rounded = tuple(-(-size // (covers * group)) * group for size, covers, group in columns)
        return rounded, local if self.local_size else None


@dataclass(frozen=True)
class Target:
    """How one driver treats floats, as found by probing it."""

    gpu: bool = False
    contraction: str = "expression"  # where it forms FMAs: "never", "expression" or "anywhere"
    exact_division: bool = True
    # Where an image's descriptor has the address of its pixels and its two pitches, if known.
    image_layout: Sequence[int] = ()
    interpolation: str = ""  # how it sums weighted pixels: "rounded" or "fused", if known
    fuses_quotients: bool = False  # whether a division ends in a product that a sum absorbs
    divides_in_doubles: bool = False  # whether lanes should divide integers that way
    relaxed: bool = False  # results need only be close
    vector_math: frozenset[str] = frozenset()  # symbols whose vector form gives the stock bits
    scalar_math: frozenset[str] = frozenset()  # the same for the scalar form, at any local size
    # Built-ins whose scalar code is known, so that it can be merged like any other.
    routines: Mapping[str, str] = field(default_factory=dict)


def padded(sizes: tuple[int, ...] | None, fill: int = 1) -> Triple:
    x, y, z = (*(sizes or ()), fill, fill, fill)[:3]
    return x, y, z


def times(left: Triple, right: Triple) -> Triple:
    return left[0] * right[0], left[1] * right[1], left[2] * right[2]
