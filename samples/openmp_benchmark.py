"""Times OpenMP programs under `launchopt omp`, beside gcc's sequential and OpenMP builds.

    python samples/openmp_benchmark.py                 # the samples
    python samples/openmp_benchmark.py dense -- 500 4  # one, with arguments
    python samples/openmp_benchmark.py --list FILE     # your own

Each line of FILE is a name, then C files and -D or -I options. A program that prints "seconds: T"
or "seconds = T" is judged by that, and otherwise by the clock. `auto` runs last, so that it has
the times of the other two places, as it would after a trial of its own.
"""

import argparse
import re
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

from launchopt.cli.table import table

SAMPLES = Path(__file__).with_name("openmp")
GCC = {"sequential": ["-O3"], "gcc": ["-O3", "-march=native", "-fopenmp"]}
OMP = [sys.executable, "-c", "import sys, launchopt.cli.main as m; sys.exit(m.main())", "omp"]
WAYS = [*GCC, "host", "device", "auto"]


def timed(command, expect, limit):
    """The program's own seconds, the clock's, and its output."""
    started = time.perf_counter()
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return None
    wall = time.perf_counter() - started
    if done.returncode or not re.search(expect or "", done.stdout):
        print(f"{shlex.join(command)} failed:\n{(done.stdout + done.stderr)[-1000:]}")
        return None
    own = re.search(r"seconds *[:=] *([\d.]+)", done.stdout + done.stderr)
    return max(float(own[1]), 0.005) if own else wall, wall, done.stdout


def measure(words, rest, options, folder):
    commands = {place: [*OMP, "--place", place, *words, "--", *rest] for place in WAYS[2:]}
    for way in GCC.keys() & options.ways:
        program = str(folder / way)
        # A sequential build may still read OpenMP's clock.
        flags = [*GCC[way], "-w", "-mcmodel=medium", *words, "-lm", "-lgomp", "-o", program]
        subprocess.run(["gcc", *flags], check=True)
        commands[way] = [program, *rest]
    runs = {way: [] for way in options.ways}
    for _ in range(options.repeat):
        for way, found in runs.items():
            if None not in found and not (way == "sequential" and found):
                found.append(timed(commands[way], options.expect, options.limit))
    best = {way: min(found) for way, found in runs.items() if None not in found}
    if not options.expect and len({output for *_, output in best.values()}) > 1:
        sys.exit(f"the outputs differ: {best}")
    return best


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*")
    parser.add_argument("--list", type=Path, metavar="FILE")
    parser.add_argument("--expect", metavar="REGEX", help="a right output; else all must be equal")
    parser.add_argument(
        "--ways", type=lambda text: text.split(","), default=WAYS, help=",".join(WAYS)
    )
    parser.add_argument("--repeat", type=int, default=2, help="runs of each; the best counts")
    parser.add_argument("--limit", type=float, default=120, help="most seconds for one run")
    split = [*sys.argv, "--"].index("--")
    options, rest = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    programs = {path.stem: [str(path)] for path in sorted(SAMPLES.glob("*.c"))}
    if options.list:
        lines = filter(None, map(shlex.split, options.list.read_text().splitlines()))
        programs = {name: words for name, *words in lines}
    most = resource.getrlimit(resource.RLIMIT_STACK)[1]
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 28 if most < 0 else most, most))
    results = {}
    for name in options.names or programs:
        with tempfile.TemporaryDirectory() as folder:
            results[name] = measure(programs[name], rest, options, Path(folder))
        print(name, {way: round(found[0], 3) for way, found in results[name].items()}, flush=True)
    rows = (
        [
            name,
            *("{:.2f} ({:.1f})".format(*best[way]) if way in best else "-" for way in options.ways),
        ]
        for name, best in results.items()
    )
    print(table(["seconds (by the clock)", *options.ways], rows))
    for base in (way for way in GCC if way in options.ways):
        for way in (each for each in options.ways if each not in GCC):
            both = [best for best in results.values() if base in best and way in best]
            if ratios := [best[base][0] / best[way][0] for best in both]:
                summary = (
                    f"{geometric_mean(ratios):.2f}x, from {min(ratios):.2f}x to {max(ratios):.2f}x"
                )
                print(f"{way} over {base}: {summary}, on {len(ratios)} programs")


if __name__ == "__main__":
    main()
