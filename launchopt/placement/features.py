"""What the model knows of a launch."""

from __future__ import annotations

from dataclasses import dataclass
from math import log2


@dataclass(frozen=True)
class Features:
    """Counts are over the whole launch."""

    operations: float  # on floats
    accesses: float  # to global memory
    coalesced: float  # the share of those that neighbouring work-items make side by side
    local_accesses: float
    items: float
    moved: float  # bytes that would cross to the device and back

    def vector(self) -> list[float]:
        """Sizes span many powers of ten, and their ratios matter as much as they do."""
        counts = self.operations, self.accesses, self.local_accesses, self.items, self.moved
        work = self.operations + self.accesses
        ratios = (
            work / (1 + self.moved),
            work / (1 + self.items),
            self.operations / (1 + self.accesses),
        )
        return [self.coalesced, *(log2(1 + each) for each in (*counts, work, *ratios))]
