"""Run recorded launches without their application, verify their outputs, and time them."""

import argparse
import json
from dataclasses import asdict
from typing import Any

from . import common
from .table import table
lazy from .. import offline
lazy from ..offline import Launch, Replayed

_HELP = """
    examples:
      launchopt replay run1
      launchopt replay run1 --device nvidia --rtol 1e-5
      launchopt replay run1 --kernel blur --source blur.cl -D RADIUS=3

    exit status: 1 if a launch differs or fails; 2 for a damaged recording or a mistake in the
    options. A launch that disagrees with itself is reported as unsteady, and is no failure.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    common.explain(parser, _HELP)
    common.add_recording(parser).add_argument(
        "-D", dest="defines", action="append", default=[], type=common.assignment,
        metavar="NAME=VALUE", help="define a macro",
    )  # fmt: skip
    parser.add_argument("--json", action="store_true", help="print the results as JSON")


@common.reporting
def run(arguments: argparse.Namespace) -> int:
    launches = offline.load(arguments.recording, arguments.kernel, arguments.launch)
    edit, defines = common.edit_of(arguments), {k: common.value(v) for k, v in arguments.defines}
    launches = common.affected(launches, edit, list(defines))
    rows: list[dict[str, Any]] = []
    notes: list[str] = []
    with (
        offline.Device(arguments.device, launches[0].device) as device,
        common.progress(len(launches), "launch") as bar,
    ):
        try:
            for launch in launches:
                limits = {"rtol": arguments.rtol, "atol": arguments.atol}
                result = offline.replay(launch, device, edit=edit, defines=defines, **limits)
                rows.append(_row(result))
                notes += _notes(result)
                bar.update()
        finally:
            bar.close()
            if arguments.json:
                print(json.dumps({"device": device.id.name, "launches": rows}, indent=2))
            elif rows:
                print(f"On {device.id.name}:", _table(rows), *notes, sep="\n")
    return any(row["verdict"] in ("different", "failed") for row in rows)


def _row(result: Replayed) -> dict[str, Any]:
    launch = result.launch
    return {
        "kernel": launch.kernel,
        "launch": launch.number,
        "global_size": launch.global_size,
        "source": str(launch.source),
        "verdict": result.verdict,
        "problem": result.problem,
        "seconds": result.seconds,
        "recorded_seconds": result.recorded_seconds,
        "differences": [asdict(each) for each in result.differences],
    }


def _table(rows: list[dict[str, Any]]) -> str:
    heading = ["kernel", "launch", "size", "outputs", "time"]
    heading += ["as recorded"] * any(row["recorded_seconds"] for row in rows)
    cells = (
        (
            *(row["kernel"], row["launch"], common.shape(row["global_size"]), row["verdict"]),
            *map(common.duration, (row["seconds"], row["recorded_seconds"])),
        )
        for row in rows
    )
    return table(heading, (each[: len(heading)] for each in cells))


def _notes(result: Replayed) -> list[str]:
    launch: Launch = result.launch
    lines = [result.problem] if result.problem else []
    for each in result.differences if result.verdict != "unsteady" else ():
        lines.append(str(each))
        lines += (
            f"  {each.argument}{list(place)}: recorded {expected}, now {found}"
            for place, expected, found in (each.examples if each.beyond else ())
        )
    return (
        [f"\n{launch.kernel}, launch {launch.number}:", *(f"  {x}" for x in lines)] if lines else []
    )
