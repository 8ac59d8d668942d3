"""Search recorded launches for faster variants and for the best values of your macros."""

import argparse
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import common
from .table import table
lazy from .. import offline
lazy from ..offline import Launch, Tuning
lazy from ..offline.formats import Trial
lazy from ..offline.knobs import describe
lazy from ..offline.results import Cached
lazy from ..offline.station import Place
lazy from ..offline.tuner import DEFAULT_SECONDS, Unverifiable, tune

_SHOWN = 5
_HELP = """
    Every trial is verified against the launch as recorded. The best variant goes into the cache,
    for the next run with LAUNCHOPT=1. The budget is for each launch, and includes earlier runs:
    after a kill or Ctrl-C the same command resumes, and a larger budget goes further.

    examples:
      launchopt tune run1 --seconds 120
      launchopt tune run1 -k matmul -D TILE=8,16,32 -D STEP=1,2,4 --constraint 'STEP < TILE' \\
          --local-size TILE,TILE --csv trials.csv
      launchopt tune run1 --trials 1000 --scheduler tcp://head:8786

    exit status: 1 if no launch could be tuned; 2 for a damaged recording or a mistake in the
    options; 130 after Ctrl-C, which keeps the finished trials.
"""


def choices(text: str) -> tuple[str, list[int | float | str]]:
    name, listed = common.assignment(text)
    if not all(words := [word.strip() for word in listed.split(",")]):
        raise argparse.ArgumentTypeError(f"{text!r} has an empty value")
    return name, list(map(common.value, words))


def configure(parser: argparse.ArgumentParser) -> None:
    common.explain(parser, _HELP)
    lists: dict[str, Any] = {"action": "append", "default": []}
    add = common.add_recording(parser).add_argument
    add("-D", dest="defines", type=choices, metavar="NAME=A,B,...", help="values to try", **lists)
    add("--constraint", metavar="FORMULA", help="that the values must meet", **lists)
    add = parser.add_argument_group("the search").add_argument
    add("--trials", type=common.positive, metavar="N", help="the most trials")
    add("--seconds", type=common.amount, metavar="S", help="the most time (default: 60)")
    add("--exhaustive", action="store_true", help="try everything, in order")
    add("--only", type=choices, metavar="KNOB=A,B,...", help="limit a knob of the plans", **lists)
    add("--no-variants", action="store_true", help="tune the macros alone, for stock pyopencl")
    add("--restart", action="store_true", help="discard the trials of earlier runs")
    add("--seed", type=common.positive, default=0, metavar="N", help="for another path")
    add("--scheduler", metavar="ADDRESS", help="spread the trials over this Dask cluster")
    add = parser.add_argument_group("results").add_argument
    add("--results", type=Path, metavar="DIR", help="keep the trials here, not in the recording")
    add("--csv", type=Path, metavar="FILE", help="write every trial")
    add("--json", type=Path, metavar="FILE", help="write every trial")


@common.reporting
def run(arguments: argparse.Namespace) -> int:
    for path in filter(None, (arguments.csv, arguments.json)):
        if path.is_dir() or not path.parent.is_dir():
            raise offline.Error(f"{path}: cannot write a file there")
    for option, pairs in (("-D", arguments.defines), ("--only", arguments.only)):
        if len(dict(pairs)) < len(pairs):
            raise offline.Error(f"{option}: give each name once, with all of its values")
    launches = offline.load(arguments.recording, arguments.kernel, arguments.launch)
    launches = common.affected(launches, common.edit_of(arguments), list(dict(arguments.defines)))
    choice = arguments.device, launches[0].device
    tunings: dict[Path, Tuning] = {}
    tuned = False
    with (
        offline.Cluster(arguments.scheduler, *choice)
        if arguments.scheduler
        else offline.Device(*choice)
    ) as place:
        print(f"On {place.id.name}" + f", {place.slots} of them" * (place.slots > 1), flush=True)
        try:
            for launch in launches:
                tuned |= _tune(launch, place, arguments, tunings)
        finally:
            if arguments.csv and tunings:
                offline.write_csv(list(tunings.values()), arguments.csv)
            if arguments.json and tunings:
                offline.write_json(list(tunings.values()), arguments.json)
    return not tuned


def _tune(
    launch: Launch, place: Place, arguments: argparse.Namespace, tunings: dict[Path, Tuning]
) -> bool:
    counted = arguments.seconds is None and (arguments.trials or arguments.exhaustive)
    total = arguments.trials if counted else arguments.seconds or DEFAULT_SECONDS
    style = None if counted else "{l_bar}{bar}| {n:.0f}/{total:.0f} s{postfix}"
    lines = [f"\n{launch.kernel}, launch {launch.number} ({common.shape(launch.global_size)})"]
    bar = common.progress(total, "trial", launch.kernel, bar_format=style)

    def watch(tuning: Tuning) -> None:
        tunings[launch.path] = tuning
        if not bar.disable and tuning.best:
            bar.set_postfix_str(f"best {tuning.speedup(tuning.best):.2f}x", refresh=False)
            bar.update((tuning.count if counted else min(tuning.spent, total)) - bar.n)

    plain = "trials seconds rtol atol exhaustive restart results seed".split()
    try:
        tune(
            launch,
            place,
            defines=dict(arguments.defines),
            constraints=arguments.constraint,
            edit=common.edit_of(arguments),
            only=dict(arguments.only),
            variants=not arguments.no_variants,
            watch=watch,
            **{name: getattr(arguments, name) for name in plain},
        )
    except Unverifiable as reason:
        lines.append(f"Not tuned: {reason}")
        return False
    finally:
        bar.close()
        if launch.path in tunings:
            lines += _summary(tunings[launch.path])
        if len(lines) > 1:
            print(*lines, sep="\n", flush=True)
    return True


def _defines(trial: Trial | Cached) -> str:
    if trial.defines is None:
        return "as recorded"
    return shlex.join(f"-D{name}={value}" for name, value in trial.defines.items()) or "as edited"


def _summary(tuning: Tuning) -> Iterator[str]:
    ranking, statuses = tuning.ranking, [trial.status for trial in tuning.trials]
    counts = (f"{statuses.count(s)} {s}" for s in ("abandoned", "wrong", "failed") if s in statuses)
    yield ", ".join([f"{tuning.count} trials in {tuning.spent:.0f} s", *counts])
    stocks = [trial for trial in ranking if trial.plan is None]
    shown = [*ranking[:_SHOWN], *stocks[:1], *(each for each in stocks if each.defines is None)]
    macros = any(trial.defines is not None for trial in tuning.trials)
    rows = [
        (
            common.duration(t.seconds),
            f"{tuning.speedup(t):.2f}x",
            *[_defines(t)] * macros,
            describe(t.plan),
        )
        for t in ranking
        if t in shown
    ]
    yield table(("time", "speed-up", *["macros"] * macros, "plan"), rows)
    for status in ("wrong", "failed"):
        if trial := next((t for t in tuning.trials if t.status == status), None):
            which = f"{_defines(trial)}, {describe(trial.plan)}"
            yield f"First {status} trial ({which}): {trial.problem}"
    if macros and ranking:
        yield f"Best macros: {_defines(ranking[0])}"
        if _defines(stocks[0]) != _defines(ranking[0]):
            yield f"Best macros without launchopt: {_defines(stocks[0])}"
    for cached in tuning.cached:
        yield f"Cached{f' ({_defines(cached)})' * macros}: {describe(cached.plan)}"
    if tuning.reason:
        yield f"No variant: {tuning.reason}"
