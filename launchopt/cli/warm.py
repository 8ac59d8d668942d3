"""Fill the cache from one run of a command, or from a list of kernels and shapes."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from ..devices import ensure_driver
from ..settings import DEFAULT_BUDGET, settings
from . import common
from .table import table
lazy from ..offline import Device, warm
lazy from ..offline.warming import Warmed

_HELP = """
    Each signature is searched for LAUNCHOPT_BUDGET seconds at most (default: 12).

    examples:
      launchopt warm -- python app.py --steps 2
      launchopt warm kernels.toml

    exit status: the command's. For a list: 1 if nothing in it got a variant; 2 for a mistake in
    it; 130 after Ctrl-C, which keeps what has been found.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "launchopt warm (-- COMMAND [ARGUMENT ...] | FILE.toml [--device TEXT])"
    common.explain(parser, _HELP)
    parser.add_argument("--device", metavar="TEXT", help="for a list: part of a device's name")
    parser.add_argument("command", nargs="+", help="the program to run, and its arguments")


def run(arguments: argparse.Namespace) -> int:
    ensure_driver()
    if len(arguments.command) == 1 and arguments.command[0].lower().endswith(".toml"):
        return _warm_list(arguments)
    if arguments.device:
        print("launchopt: a command chooses its own device; try PYOPENCL_CTX", file=sys.stderr)
        return common.BAD_INPUT
    budget = settings().budget
    with tempfile.TemporaryDirectory(prefix="launchopt-") as folder:
        report = Path(folder, "report.json")  # the user's own file may hold an earlier run
        variables = {
            "LAUNCHOPT": "1",
            "LAUNCHOPT_MODE": "sync",
            "LAUNCHOPT_BUDGET": str(DEFAULT_BUDGET if budget is None else budget),
            "LAUNCHOPT_REPORT": str(report),
        }
        if (status := common.call(arguments.command, variables)) == 127:
            return status
        kernels = json.loads(report.read_text())["kernels"] if report.exists() else []
    if wanted := settings().report:
        try:
            wanted.write_text(json.dumps({"kernels": kernels}, indent=2) + "\n")
        except OSError as error:
            print(f"launchopt: cannot write LAUNCHOPT_REPORT: {error}", file=sys.stderr)
    rows = [(k["name"], k["launches"], k["reason"] or f"{k['speedup']:.1f}x") for k in kernels]
    nothing = "launchopt: the command launched no kernel from a Python that has launchopt installed"
    print(table(("kernel", "launches", "result"), rows) if rows else nothing, file=sys.stderr)
    return status


@common.reporting
def _warm_list(arguments: argparse.Namespace) -> int:
    os.environ["LAUNCHOPT_MODE"] = "sync"
    os.environ.setdefault("LAUNCHOPT_BUDGET", str(DEFAULT_BUDGET))
    settings.cache_clear()
    rows: list[tuple[str, str, str]] = []

    def watch(result: Warmed | None, total: int) -> None:
        bar.total = total
        bar.update(result is not None)
        if result:
            shape = " ".join(f"{name}={value}" for name, value in result.shape.items())
            rows.append((result.kernel, shape, result.reason or f"{result.speedup:.1f}x"))

    try:
        with Device(arguments.device) as device, common.progress(None, "shape") as bar:
            results = warm(arguments.command[0], device, watch)
    finally:
        if rows:
            print(table(("kernel", "shape", "result"), rows))
    return not any(result.speedup for result in results)
