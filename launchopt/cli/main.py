"""Parses the command line."""

import argparse
from collections.abc import Sequence

from .. import __version__
from . import cache, calibrate, demo, doctor, explain, omp, record, replay, report, tune, warm

_COMMANDS = demo, doctor, warm, report, explain, record, replay, tune, omp, calibrate, cache


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="launchopt",
        description="Makes pyopencl kernels faster at launch, with the same bits.",
        epilog="To use it on a program: LAUNCHOPT=1 python app.py",
    )
    parser.add_argument("--version", action="version", version=f"launchopt {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except KeyboardInterrupt:
        return 130
