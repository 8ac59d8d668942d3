"""List, prune or clear the cache, or move it to another machine."""

import argparse
import math
from pathlib import Path

from .. import storage
from . import common
from .table import table
lazy from ..offline import export_cache, import_cache
lazy from ..offline.rebuilding import Imported

_MIB = 1 << 20
_MOVING = """
    example:
      launchopt cache export variants.zip
      LAUNCHOPT_CACHE_DIR=/tmp/$USER-launchopt launchopt cache import variants.zip

    An export holds code that will run, so import only what you trust.

    exit status: 1 if no variant could be imported; 2 for a damaged file or an unusable cache.
"""


def mebibytes(text: str) -> int:
    if not 0 <= float(text) < math.inf:
        raise ValueError(text)
    return int(float(text) * _MIB)


def configure(parser: argparse.ArgumentParser) -> None:
    common.explain(parser, "examples:\n  launchopt cache list\n  launchopt cache prune --size 200")
    actions = parser.add_subparsers(required=True, dest="action", metavar="ACTION")
    actions.add_parser("list", help="show each kernel and its best variant")
    prune = actions.add_parser("prune", help="drop what this release cannot use, then the oldest")
    prune.add_argument(
        "--size", type=mebibytes, metavar="MIB", help="the most to keep (default: 1024)"
    )
    actions.add_parser("clear", help="drop everything")
    export = actions.add_parser("export", help="write the variants and their plans to one file")
    take = actions.add_parser("import", help="add an export's variants, rebuilt if need be")
    take.add_argument("--rebuild", action="store_true", help="even if this release made them")
    for each in (export, take):
        each.add_argument("file", type=Path, metavar="FILE")
        common.explain(each, _MOVING)


@common.reporting
def _move(arguments: argparse.Namespace) -> int:
    if arguments.action == "export":
        print(f"Wrote {export_cache(arguments.file)} variant(s) to {arguments.file}")
        return 0

    def watch(_: Imported, total: int) -> None:
        bar.total = total
        bar.update()

    with common.progress(None, "variant") as bar:
        results = import_cache(arguments.file, arguments.rebuild, watch)
    rows = [(r.kernel, r.device, r.outcome, r.reason or f"{r.speedup:.1f}x") for r in results]
    print(table(("kernel", "device", "outcome", ""), rows))
    return all(result.outcome == "skipped" for result in results)


def run(arguments: argparse.Namespace) -> int:
    if arguments.action in ("export", "import"):
        return _move(arguments)
    store = storage.store()
    if arguments.action == "list":
        rows = []
        for _, name, device, history in storage.histories():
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
