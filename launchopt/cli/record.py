"""Run a command, and save launches with their data for `replay` and `tune`."""

import argparse
import sys
from pathlib import Path

from ..devices import ensure_driver
from . import common
from .table import table
lazy from ..offline import recorder

_HELP = """
    Without --launch, it saves the first launch of each kernel for each size and set of
    arguments, up to eight. Values that keep changing, such as a step counter, do not count.

    examples:
      launchopt record -o run1 -- python app.py --steps 2
      launchopt record -o run1 --hottest 3 -- python app.py
      launchopt record -o run1 --kernel 'blur*' --launch 100 -- python app.py

    exit status: the command's; 1 if nothing was recorded; 2 for a mistake in the options.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "launchopt record -o DIR [OPTION ...] -- COMMAND [ARGUMENT ...]"
    common.explain(parser, _HELP)
    parser.add_argument(
        "-o", "--output", required=True, type=Path, metavar="DIR", help="a new or empty folder"
    )
    common.add_choice(parser)
    parser.add_argument(
        "--hottest", nargs="?", const=1, type=common.positive, metavar="N",
        help="keep only the N kernels that take the most time (default: 1)",
    )  # fmt: skip
    parser.add_argument("command", nargs="+", help="the program to run, and its arguments")


@common.reporting
def run(arguments: argparse.Namespace) -> int:
    ensure_driver()
    folder = recorder.create(arguments.output)
    variables = recorder.environment(folder, arguments.kernel, arguments.launch)
    status = common.call(arguments.command, variables)
    if not (launches := recorder.complete(folder, arguments.hottest)):
        which = "such launch" if arguments.kernel or arguments.launch else "launch"
        if status != 127:
            print(
                f"launchopt: recorded no {which} from a Python that has launchopt", file=sys.stderr
            )
        return status or 1
    rows = [
        (
            e.kernel,
            e.number,
            e.document.launches,
            common.shape(e.global_size),
            f"{e.size / 2**20:.1f} MiB",
        )
        for e in launches
    ]
    print(table(("kernel", "launch", "stands for", "size", "data"), rows), file=sys.stderr)
    return status
