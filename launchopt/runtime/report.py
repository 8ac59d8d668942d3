"""What happened to each kernel in this process."""

import json
import os
from collections.abc import Callable, Iterable
from typing import Any
lazy from html import escape

from .. import storage
from ..history import UNSEARCHED, Usage, Variant
from ..settings import log, settings

_PROCESS = os.getpid()


class Tally:
    def __init__(self, name: str, reason: str | None, device: str = "") -> None:
        self.name, self.reason, self.device = name, reason, device
        self.launches = self.specialized = self.fused = 0
        self.speedups: dict[str, float] = {}  # of the variants that ran
        self._stock_equivalent = 0.0

    def count(self, variant: Variant) -> None:
        self.specialized += 1
        self.speedups[variant.binary] = variant.speedup
        self._stock_equivalent += variant.speedup

    def count_fused(self, variant: Variant | None) -> None:
        """A launch that became part of `variant`, or that nobody needed."""
        self.launches += 1
        self.fused += 1
        if variant:
            self.count(variant)

    def row(self) -> dict[str, Any]:
        unexplained = "the cache has no variant" if settings().mode == "cached" else UNSEARCHED
        return {
            "name": self.name,
            "launches": self.launches,
            "specialized_launches": self.specialized,
            "fused_launches": self.fused,
            "variants": len(self.speedups),
            "speedup": self._stock_equivalent / self.specialized if self.specialized else 1.0,
            "reason": None if self.specialized else self.reason or unexplained,
        }


tallies: dict[str, Tally] = {}
# Each takes the rows and returns them with what it knows, such as an OpenMP program's loops.
amendments: list[Callable[[list[dict[str, Any]]], list[dict[str, Any]]]] = []


def tally_for(key: str, name: str, reason: str | None = None, device: str = "") -> Tally:
    return tallies.setdefault(key, Tally(name, reason, device))


class Report(dict[str, Any]):
    def _repr_html_(self) -> str:
        """For Jupyter."""

        def row(tag: str, cells: Iterable[object]) -> str:
            texts = (f"{c:.1f}x" if isinstance(c, float) else "" if c is None else c for c in cells)
            return "<tr>" + "".join(f"<{tag}>{escape(str(text))}</{tag}>" for text in texts)

        columns = list(Tally("", None).row())
        rows = (row("td", map(kernel.get, columns)) for kernel in self["kernels"])
        return f"<table>{row('th', columns)}{''.join(rows)}</table>"


def report() -> dict[str, Any]:
    """One row for each kernel launched so far, as `LAUNCHOPT_REPORT` gets at exit."""
    rows = [tally.row() for tally in list(tallies.values()) if tally.launches]
    for amend in amendments:
        rows = amend(rows)
    return Report(kernels=rows)


def save() -> None:
    """Add this process's launches to those that `launchopt report` shows."""
    new = {  # a fused kernel's launches are none of the program's, and count only as specialized
        key: Usage(t.name, t.device, t.launches or t.specialized, t.specialized, t.fused, t.reason)
        for key, t in list(tallies.items())
        if (t.launches or t.specialized) and t.device
    }
    if new and os.getpid() == _PROCESS and settings().mode != "cached":
        storage.add_usages(new)


def write() -> None:
    path, found = settings().report, report()
    # Helper processes inherit the variable, and must not wipe out the report of the real work.
    if path and os.getpid() == _PROCESS and (found["kernels"] or not os.path.exists(path)):
        try:
            path.write_text(json.dumps(found, indent=2) + "\n")
        except OSError as error:
            log.warning("launchopt: cannot write LAUNCHOPT_REPORT: %s", error)
