"""Fill the cache by running a command once, searching at each new launch."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ..devices import ensure_driver
from ..settings import DEFAULT_BUDGET, settings
from .table import table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "launchopt warm -- COMMAND [ARGUMENT ...]"
    parser.epilog = "Example: launchopt warm -- python app.py --steps 2"
    parser.add_argument("command", nargs="+", help="the program to run, and its arguments")


def run(arguments: argparse.Namespace) -> int:
    ensure_driver()
    budget = settings().budget
    with tempfile.TemporaryDirectory(prefix="launchopt-") as folder:
        report = Path(folder, "report.json")  # the user's own file may hold an earlier run
        environment = os.environ | {
            "LAUNCHOPT": "1",
            "LAUNCHOPT_MODE": "sync",
            "LAUNCHOPT_BUDGET": str(DEFAULT_BUDGET if budget is None else budget),
            "LAUNCHOPT_REPORT": str(report),
        }
        try:
            status = subprocess.call(arguments.command, env=environment)
        except OSError as error:
            print(
                f"launchopt: cannot run {arguments.command[0]}: {error.strerror}", file=sys.stderr
            )
            return 127
        kernels = json.loads(report.read_text())["kernels"] if report.exists() else []
    if wanted := settings().report:
        try:
            wanted.write_text(json.dumps({"kernels": kernels}, indent=2) + "\n")
        except OSError as error:
            print(f"launchopt: cannot write LAUNCHOPT_REPORT: {error}", file=sys.stderr)
    rows = [(k["name"], k["launches"], k["reason"] or f"{k['speedup']:.1f}x") for k in kernels]
    nothing = "launchopt: the command launched no kernel from a Python that has launchopt installed"
    print(table(("kernel", "launches", "result"), rows) if rows else nothing, file=sys.stderr)
    return status if status >= 0 else 128 - status
