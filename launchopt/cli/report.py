"""Show what each kernel has gained, or why it was left alone."""

import argparse
import json
import sys
from pathlib import Path

from ..insight import words
from ..insight.kernels import Kernel, kernels
from . import common
from .table import table
lazy from ..insight.page import render

_HELP = """
    It covers every run that used this cache, other than in `cached` mode.

    examples:
      LAUNCHOPT=1 python app.py; launchopt report
      launchopt report --html report.html

    exit status: 2 if the page cannot be written.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a page with charts")
    common.explain(parser, _HELP)


def _cells(kernel: Kernel) -> tuple[str, ...]:
    fused = f"{kernel.usage.fused:,} launches fused" * bool(kernel.usage.fused)
    return (
        kernel.name,
        f"{kernel.usage.launches:,}",
        words.seconds(kernel.seconds),
        f"{kernel.speedup:.1f}x" if kernel.main else "-",
        words.seconds(kernel.search_seconds),
        f"{kernel.break_even:,} launches" if kernel.main else "-",
        "; ".join(filter(None, (fused, kernel.reason, kernel.advice))),
    )


def run(arguments: argparse.Namespace) -> int:
    found = kernels()
    if arguments.json:
        print(json.dumps({"kernels": [kernel.row() for kernel in found]}, indent=2))
    elif not found:
        print("No kernel has run yet. Try: LAUNCHOPT=1 python app.py")
    for device in () if arguments.json else dict.fromkeys(each.usage.device for each in found):
        heading = "kernel", "launches", "time", "speed-up", "search", "pays after", ""
        rows = (_cells(kernel) for kernel in found if kernel.usage.device == device)
        print(f"{device}\n{table(heading, rows)}\n")
    if arguments.html:
        try:
            arguments.html.write_text(render(found), encoding="utf-8")
        except OSError as error:
            print(f"launchopt: cannot write {arguments.html}: {error.strerror}", file=sys.stderr)
            return common.BAD_INPUT
    return 0
