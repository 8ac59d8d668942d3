"""What is known about one kernel on one device. The worker finds it out, and the cache keeps it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from .devices import DeviceId
from .passes.facts import Facts, Grid, Plan
from .recording import Geometry, Recording

UNSEARCHED = "it has not run long enough to pay for a search"
_MOST_ENTRIES = 64


@dataclass(frozen=True)
class Parameter:
    kind: str  # buffer, local, scalar, image or sampler
    size: int = 0  # of a scalar
    binds: bool = False  # an integer that reaches an address, a branch or a division
    read: bool = False
    written: bool = False
    floats: int = 0  # the size of a buffer's floats, if they can safely be replaced
    name: str = ""


@dataclass(frozen=True)
class Signature:
    facts: Facts
    scale: int  # the class of the NDRange's size, since a timing says little about other sizes

    def restricted(self, parameters: tuple[Parameter, ...]) -> Signature:
        scalars = tuple(each for each in self.facts.scalars if parameters[each[0]].binds)
        return replace(self, facts=replace(self.facts, scalars=scalars))

    def admits(self, other: Signature, geometry: Geometry, scalars: Mapping[int, bytes]) -> bool:
        """Whether these facts hold for every launch of a route, whose own signature is `other`."""
        facts, sizes = self.facts, (*geometry.global_size, *geometry.offset)
        known = (*facts.global_size, *facts.offset)
        return (
            (self.scale, facts.pointers) == (other.scale, other.facts.pointers)
            and (facts.local_size, len(known)) == (geometry.local_size, len(sizes))
            and all(mine in (None, size) for mine, size in zip(known, sizes, strict=True))
            and all(
                i in scalars and int.from_bytes(scalars[i], "little") == v for i, v in facts.scalars
            )
        )


@dataclass(frozen=True)
class Variant:
    plan: Plan
    grid: Grid
    params: tuple[str, ...]
    binary: str  # the cache key of the driver's build
    speedup: float


@dataclass(frozen=True)
class Trial:
    plan: Plan
    speedup: float = 0.0
    problem: str | None = None


@dataclass(frozen=True)
class Entry:
    """The state of the search for one signature."""

    signature: Signature
    variant: Variant | None = None
    reason: str | None = None  # why there is no variant
    trials: tuple[Trial, ...] = ()
    seconds: float = 0.0  # of one stock launch
    spent: float = 0.0
    finished: bool = False
    contended: bool = False  # something else was running during its timings
    tables: bool = False  # binding small tables pays, which each process must do for itself
    obstacle: str | None = None  # to merging its work-items


@dataclass(frozen=True)
class Origin:
    """What a variant was made from, and its OpenCL C."""

    device: DeviceId
    relaxed: bool
    launch: Recording
    code: str


@dataclass(frozen=True)
class Usage:
    """How often a kernel was launched, over all runs."""

    name: str
    device: str
    launches: int = 0
    specialized: int = 0
    fused: int = 0
    reason: str | None = None  # why it last ran as stock

    def following(self, earlier: Usage) -> Usage:
        return replace(
            self,
            launches=earlier.launches + self.launches,
            specialized=earlier.specialized + self.specialized,
            fused=earlier.fused + self.fused,
        )


@dataclass(frozen=True)
class History:
    parameters: tuple[Parameter, ...] | None = None
    declined: str | None = None
    banned: tuple[str, ...] = ()  # transformations that once gave other bits
    entries: tuple[Entry, ...] = ()
    cost: float = 0.0  # seconds that the kernel has run
    saved: float = 0.0  # seconds that its variants have spared
    spent: float = 0.0  # seconds of search

    def entry(self, signature: Signature) -> Entry:
        return next((e for e in self.entries if e.signature == signature), Entry(signature))

    def with_entry(self, entry: Entry) -> History:
        others = [each for each in self.entries if each.signature != entry.signature]
        return replace(self, entries=(*others[1 - _MOST_ENTRIES :], entry))

    def without_binary(self, key: str) -> History:
        kept = (e for e in self.entries if not (e.variant and e.variant.binary == key))
        return replace(self, entries=tuple(kept))

    def allows(self, plan: Plan) -> bool:
        return self.declined is None and plan.transformations.isdisjoint(self.banned)
