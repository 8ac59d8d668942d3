"""What is known about a launch, what may be done with it, and the device that it is for."""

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
    stage: int = 0  # turns of a loop whose data the group loads into local memory at a time
    helpers: int = 1  # threads that load it, for each one that computes
    counters: bool = False  # atomics are gathered per work-group
    tables: bool = False  # binds the contents of small tables, so its variant is never stored

    @property
    def tile(self) -> Triple:
        """How many work-items of each dimension become one."""
        x, y, z = (n * (self.lanes if d == self.lane_dim else 1) for d, n in enumerate(self.copies))
        return x, y, z

    def slot_run(self, dim: int) -> int:
        """How many of a thread's work-items lie side by side in a staged tile."""
        return self.lanes if dim == self.lane_dim and self.lanes > 1 else self.copies[dim]

    def slot_step(self, dim: int) -> int:
        """Copies of lanes lie a whole group apart there, so that a warp reads one run."""
        apart = dim == self.lane_dim and self.lanes > 1
        return self.lanes * (self.group or ONES)[dim] if apart else 1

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
            "staging": self.stage,
            "counters": self.counters,
            "tables": self.tables,
        }
        return frozenset(name for name, applied in used.items() if applied)

    def without(self, transformation: str) -> Plan:
        unstaged = replace(self, stage=0, helpers=1)
        return {
            "lanes": replace(self, lanes=1),
            "regrouping": Plan(unroll=self.unroll, steps=self.steps, tail=self.tail),
            "unrolling": replace(self, unroll=0, steps=1),
            "interior": replace(unstaged, interior=False),
            "staging": unstaged,
            "counters": replace(self, counters=False),
            "tables": replace(self, tables=False),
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
    helpers: int = 1  # multiplies dimension 0 of both sizes
    lengths: tuple[tuple[int, int], ...] = ()  # arguments, and the bytes that each must have

    @property
    def threads(self) -> Triple:
        return times(padded(self.local_size), (self.helpers, 1, 1))

    def box(self, plan: Plan) -> Triple:
        """The work-items that must all choose the same body."""
        return times(
            plan.tile,
            self.serial if self.cooperative and self.serial != ONES else padded(self.local_size),
        )

    def sizes(self, global_size: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...] | None]:
        """The variant's global and local size, for a launch of `global_size`."""
        global_size = (self.span or global_size[0] - self.tail, *global_size[1:])
        local = self.threads[: len(global_size)]
        columns = zip(global_size, times(self.covers, padded(self.local_size)), local, strict=False)
        rounded = tuple(-(-size // covered) * threads for size, covered, threads in columns)
        return rounded, local if self.local_size else None


@dataclass(frozen=True)
class Target:
    """How one driver treats floats, as found by probing it."""

    gpu: bool = False
    contraction: str = "expression"  # where it forms FMAs: "never", "expression" or "anywhere"
    exact_division: bool = True
    # Where an image's descriptor has the address of its pixels and its two pitches, if known.
    image_layout: Sequence[int] = ()
    # How it sums weighted pixels, if that is known: "rounded", "rounded from 0" or "fused".
    interpolation: str = ""
    # The same in 2D for CL_INTENSITY, for which Intel's runtime has other code.
    intensities: str = ""
    fuses_quotients: bool = False  # whether a division ends in a product that a sum absorbs
    divides_in_doubles: bool = False  # whether lanes should divide integers that way
    local_memory: int = 1 << 15  # bytes that a variant may take for a work-group
    relaxed: bool = False  # results need only be close
    vector_math: frozenset[str] = frozenset()  # symbols whose vector form gives the stock bits
    scalar_math: frozenset[str] = frozenset()  # the same for the scalar form, at any local size
    # Built-ins whose scalar code is known, so that it can be merged like any other.
    routines: Mapping[str, str] = field(default_factory=dict)
    inlined: Mapping[str, int] = field(default_factory=dict)  # lengths of built-ins that it inlines


def padded(sizes: tuple[int, ...] | None, fill: int = 1) -> Triple:
    x, y, z = (*(sizes or ()), fill, fill, fill)[:3]
    return x, y, z


def times(left: Triple, right: Triple) -> Triple:
    return left[0] * right[0], left[1] * right[1], left[2] * right[2]
