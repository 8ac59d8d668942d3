"""What one launch is proven to read and write."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

Span = tuple[int, int]  # the first and one past the last
EVERYTHING: Span = (0, 1 << 62)
# A map writes one element of each output per work-item, so it can run for any element, anywhere.
# A host keeps its own NDRange, and maps can run inside it. An opaque launch stays as it is.
MAP, HOST, OPAQUE = "map", "host", "opaque"


@dataclass(frozen=True)
class Use:
    """Of one buffer argument. Spans are in bytes."""

    index: int
    reads: Span | None
    writes: Span | None
    fills: Span | None = None  # written whatever the data is
    stride: int = 0  # if set, position p touches only element `first + p`, of this many bytes
    first: int = 0
    unit: int = 0  # if set, every access is an aligned load or store of this size
    taps: float = 0.0  # loads that a work-item runs
    loads: int = 0  # in the code


@dataclass(frozen=True)
class Footprint:
    """Positions number the work-items of a map, or the turns that a host takes at one load."""

    kind: str
    uses: tuple[Use, ...]
    box: tuple[int, ...] = ()  # how many positions lie along each axis, the quickest first
    pitches: tuple[int, ...] = ()  # positions per step along each axis after the first
    work: float = 0.0  # instructions run for each work-item
    size: int = 0  # instructions
    global_size: tuple[int, ...] = ()  # of a host
    local_size: tuple[int, ...] | None = None  # of a host whose work-items cooperate

    @property
    def positions(self) -> int:
        """Gaps between rows included."""
        return 1 + sum((n - 1) * p for n, p in zip(self.box, (1, *self.pitches), strict=True))


class Task:
    """A launch on numbered buffers that do not overlap.

    Only tasks with equal `options` can share a kernel. Those with equal `identity` repeat each
    other.
    """

    def __init__(
        self,
        footprint: Footprint,
        buffers: Mapping[int, int],
        sizes: Sequence[int],
        options: Hashable = None,
        identity: Hashable = None,
    ) -> None:
        self.footprint, self.buffers, self.options = footprint, buffers, options
        self.identity, self.kind = identity, footprint.kind
        self.uses: dict[int, Use] = {}
        for use in footprint.uses:
            buffer = buffers[use.index]
            if buffer in self.uses:  # through pointers of two types
                self.kind, use = OPAQUE, Use(use.index, EVERYTHING, EVERYTHING)
            reads, writes = (_clip(span, sizes[buffer]) for span in (use.reads, use.writes))
            if self.kind == MAP and writes != use.writes:
                self.kind = OPAQUE
            self.uses[buffer] = replace(use, reads=reads, writes=writes)
        self.written = {buffer for buffer, use in self.uses.items() if use.writes}

    def conflicts(self, other: Task) -> bool:
        return not (self.written.isdisjoint(other.uses) and other.written.isdisjoint(self.uses))


def _clip(span: Span | None, size: int) -> Span | None:
    return span and (max(span[0], 0), min(span[1], size))


def contains(outer: Span | None, inner: Span) -> bool:
    return outer is not None and outer[0] <= inner[0] and inner[1] <= outer[1]


def hull(spans: Sequence[Span]) -> Span:
    return min(low for low, _ in spans), max(high for _, high in spans)
