"""Fit the choice between host and GPU to this machine."""

import argparse
import importlib.util
import json
import sys
from pathlib import Path

from ..codec import decode, encode
from ..passes.errors import Declined
from .common import BAD_INPUT, explain, positive, progress
from .table import table
lazy from ..openmp import CompileError
lazy from ..placement import model, training
lazy from ..placement.training import SIZES, VERSION, Bench, Measurements


def configure(parser: argparse.ArgumentParser) -> None:
    explain(parser, "examples:\n  launchopt calibrate\n  launchopt calibrate --save times.json")
    add = parser.add_argument
    add(
        "--largest",
        type=positive,
        default=1 << 24,
        metavar="N",
        help="elements in the largest arrays",
    )
    add("--save", type=Path, metavar="FILE", help="also write the measurements there")
    add("--from", type=Path, dest="saved", metavar="FILE", help="fit to saved measurements")
    add("--model", type=Path, metavar="FILE", help="write the model there, and not to the cache")


def _measure(largest: int) -> Measurements:
    bench, sizes = Bench(), [size for size in SIZES if size <= max(largest, SIZES[0])]
    samples = []
    with progress(2 * bench.count * len(sizes), "loop") as bar:
        for size in sizes:
            for sample in bench.samples(size):
                samples.append(sample)
                bar.update()
    return Measurements(bench.machine, tuple(samples))


def _read(path: Path) -> Measurements:
    try:
        found = decode(Measurements, json.loads(path.read_bytes()))
        usable = found.version == VERSION and all(min(s.host, s.gpu) > 0 for s in found.samples)
    except ValueError, TypeError, KeyError, AttributeError:
        usable = False
    if not usable:
        raise Declined(f"{path} does not hold measurements that this release saved")
    return found


def run(arguments: argparse.Namespace) -> int:
    try:
        if not importlib.util.find_spec("sklearn"):
            raise Declined("calibrating needs scikit-learn: pip install 'launchopt[calibrate]'")
        found = _read(arguments.saved) if arguments.saved else _measure(arguments.largest)
        if arguments.save:
            arguments.save.write_text(json.dumps(encode(found)) + "\n")
        if (kernels := len({each.kernel for each in found.samples})) < 2:
            raise Declined("too few loops ran on the GPU to fit a model")
        fitted = training.fit(found.samples, found.machine)
        if arguments.model:
            arguments.model.write_text(json.dumps(encode(fitted), separators=(",", ":")) + "\n")
        else:
            model.keep(fitted)
    except (Declined, CompileError, OSError) as error:
        print(f"launchopt: {error}", file=sys.stderr)
        return BAD_INPUT
    print(f"{len(found.samples)} launches of {kernels} kernels, on {found.machine}")
    scores = training.evaluate(found.samples).items()
    rows = ((name, f"{right:.1%}", f"{speed:.1%}") for name, (right, speed) in scores)
    print(table(["on held-out kernels", "right", "of the best speed"], rows))
    return 0
