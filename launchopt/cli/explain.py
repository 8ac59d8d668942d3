"""Show what was bound, applied, refused and tried for one kernel."""

import argparse
import difflib
import sys
import textwrap
from fnmatch import fnmatchcase

from ..history import Entry
from ..insight import words
from ..insight.kernels import Kernel, kernels, spared
from . import common
from .table import table

_HELP = """
    examples:
      launchopt explain matmul
      launchopt explain 'fused_*'

    exit status: 1 if the cache knows no such kernel.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kernel", metavar="KERNEL", help="a name, in which * and ? match anything")
    common.explain(parser, _HELP)


def _print_search(kernel: Kernel, entry: Entry) -> None:
    outcome = f"{entry.variant.speedup:.1f}x faster" if entry.variant else entry.reason
    state = "finished" if entry.finished else "can go on"
    print(f"\n  A stock launch takes {words.seconds(entry.seconds)}: {outcome or 'no variant yet'}")
    print(f"  The search took {words.seconds(entry.spent)}, and {state}")
    sections = {
        "Bound": "\n".join(words.facts(entry.signature.facts, kernel.history.parameters or ())),
        "Applied": "\n".join(words.applied(entry)),
        "Refused": "\n".join(words.refused(entry, kernel.history)),
        "Candidates": entry.trials and table(("time", "speed-up", ""), words.candidates(entry)),
    }
    for title, text in sections.items():
        if text:
            print(f"  {title}:\n{textwrap.indent(text, '    ')}")


def run(arguments: argparse.Namespace) -> int:
    known = kernels()
    found = [kernel for kernel in known if fnmatchcase(kernel.name, arguments.kernel)]
    if not found:
        near = difflib.get_close_matches(arguments.kernel, {kernel.name for kernel in known})
        hint = f"did you mean {near[0]}?" if near else "`launchopt report` lists them"
        print(f"launchopt: no kernel is named {arguments.kernel}; {hint}", file=sys.stderr)
    for kernel in found:
        print(f"{kernel.name} on {kernel.usage.device}: {kernel.usage.launches:,} launches")
        if kernel.reason:
            print(f"  Left alone: {'; '.join(filter(None, (kernel.reason, kernel.advice)))}")
        for entry in sorted(kernel.history.entries, key=spared, reverse=True):
            _print_search(kernel, entry)
        print()
    return not found
