"""List, prune or clear the cache."""

from __future__ import annotations

import argparse
import math

from .. import storage
from .table import table

_MIB = 1 << 20


def mebibytes(text: str) -> int:
    if not 0 <= float(text) < math.inf:
        raise ValueError(text)
    return int(float(text) * _MIB)


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, dest="action", metavar="ACTION")
    actions.add_parser("list", help="show each kernel and its best variant")
    prune = actions.add_parser("prune", help="drop what this release cannot use, then the oldest")
    prune.add_argument(
        "--size", type=mebibytes, metavar="MIB", help="the most to keep (default: 1024)"
    )
    actions.add_parser("clear", help="drop everything")


def run(arguments: argparse.Namespace) -> int:
    store = storage.store()
    if arguments.action == "list":
        rows = []
        for name, device, history in storage.histories():
            speedups = [entry.variant.speedup for entry in history.entries if entry.variant]
            reasons = (entry.reason for entry in history.entries)
            reason = history.declined or next(filter(None, reasons), "not searched yet")
            rows.append(
                (name, device, len(speedups), f"{max(speedups):.1f}x" if speedups else reason)
            )
        print(table(("kernel", "device", "variants", "best"), sorted(rows)))
    elif arguments.action == "prune":
        print(f"Removed {storage.drop_unusable() + store.prune(arguments.size)} entries.")
    else:
        print(f"Removed {store.clear()} entries.")
    print(f"{store.size() / _MIB:.1f} MiB in {store.folder}")
    return store.problem is not None
