"""What the cache knows about each kernel, summed over all runs."""

import math
from dataclasses import dataclass
from typing import Any

from .. import storage
from ..history import UNSEARCHED, Entry, History, Usage
from .advice import advice_for


@dataclass(frozen=True)
class Kernel:
    usage: Usage
    history: History

    @property
    def name(self) -> str:
        return self.usage.name

    @property
    def main(self) -> Entry | None:
        """The signature whose variant spares the most time in a launch."""
        return max((e for e in self.history.entries if e.variant), key=spared, default=None)

    @property
    def speedup(self) -> float:
        return self.main.variant.speedup if self.main and self.main.variant else 1.0

    @property
    def seconds(self) -> float:
        """As sampled, or for runs too short for that, from the search's timing of a launch."""
        usage, cost, entries = self.usage, self.history.cost, self.history.entries
        if cost or not entries:
            # A sample is shared by all the kernels in a queue, however short some of them are.
            timed = entries and all(entry.seconds for entry in entries) and usage.launches
            return min(cost, usage.launches * max(e.seconds for e in entries)) if timed else cost
        entry = self.main or entries[-1]
        alone = usage.launches - usage.fused
        return max(0.0, entry.seconds * alone - spared(entry) * (usage.specialized - usage.fused))

    @property
    def search_seconds(self) -> float:
        return sum(entry.spent for entry in self.history.entries)

    @property
    def break_even(self) -> int | None:
        """The launches after which the searches have paid for themselves."""
        return math.ceil(self.search_seconds / spared(self.main)) if self.main else None

    @property
    def reason(self) -> str | None:
        if self.main or self.usage.fused:
            return None
        stored = (entry.reason for entry in self.history.entries)
        return next(filter(None, (self.history.declined, *stored, self.usage.reason)), UNSEARCHED)

    @property
    def advice(self) -> str | None:
        return advice_for(self.reason) if self.reason else None

    def row(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "device": self.usage.device,
            "launches": self.usage.launches,
            "specialized_launches": self.usage.specialized,
            "fused_launches": self.usage.fused,
            "variants": sum(bool(entry.variant) for entry in self.history.entries),
            "seconds": self.seconds,
            "speedup": self.speedup,
            "search_seconds": self.search_seconds,
            "break_even": self.break_even,
            "reason": self.reason,
            "advice": self.advice,
        }


def spared(entry: Entry) -> float:
    return entry.seconds * (1 - 1 / entry.variant.speedup) if entry.variant else 0.0


def kernels() -> list[Kernel]:
    """Those that took the most time come first."""
    usages, found = storage.usages(), []
    for key, name, device, history in storage.histories():
        found.append(Kernel(usages.pop(key, Usage(name, device)), history))
    found += [Kernel(usage, History()) for usage in usages.values()]
    return sorted(found, key=lambda k: (-k.seconds, -k.search_seconds, -k.usage.launches))
