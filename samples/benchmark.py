"""Stock pyopencl, an expert's tuning and launchopt, side by side as whole launches.

    python samples/benchmark.py [--suite baseline|wider] [--size usual|odd|small] [NAME ...]

The expert has constant scalars, `restrict` pointers and the fastest local size. launchopt searches
as `launchopt warm` does, unless its cache already holds the result.
"""

import argparse
import itertools
import json
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
import pyopencl as cl
from kernels import baseline, wider
from kernels.case import Case

import launchopt
from launchopt.devices import ensure_driver
from launchopt.settings import DEFAULT_BUDGET

ROUNDS, LAUNCHES = 7, 5
Launch = Callable[[], cl.Event]


def seconds(launch: Launch) -> float:
    """The median of a few launches in a row, after one that warms the caches."""
    times = []
    for _ in range(1 + LAUNCHES):
        start = time.perf_counter()
        launch().wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def local_sizes(case: Case, gpu: bool) -> list[tuple[int, ...] | None]:
    if case.fixes_local_size:
        return [case.local_size]
    powers = [2**k for k in range(0, 11, 1 if gpu else 2)]
    shapes = itertools.product(powers, repeat=len(case.global_size))
    return [case.local_size, *(shape for shape in shapes if 32 <= prod(shape) <= 1024)]


def fastest(launches: list[Launch]) -> Launch:
    def trial(launch: Launch) -> float:
        try:
            return seconds(launch)
        except cl.Error:  # a local size that this kernel or device refuses
            return float("inf")

    return min(launches, key=trial)


def measure(queue: cl.CommandQueue, case: Case, with_expert: bool) -> dict[str, object]:
    context, values = queue.context, list(case.arguments(np.random.default_rng(0)).values())
    arguments = [
        cl.Buffer(context, 0, v.nbytes) if isinstance(v, np.ndarray) else v for v in values
    ]
    pairs = [(a, v) for a, v in zip(arguments, values, strict=True) if isinstance(v, np.ndarray)]

    def launcher(kernel: cl.Kernel, local_size: tuple[int, ...] | None) -> Launch:
        return partial(kernel, queue, case.global_size, local_size, *arguments)

    def outputs(launch: Launch) -> list[bytes]:
        for buffer, array in pairs:
            cl.enqueue_copy(queue, buffer, array)
        launch()
        results = [np.empty_like(array) for _, array in pairs]
        for (buffer, _), result in zip(pairs, results, strict=True):
            cl.enqueue_copy(queue, result, buffer)
        return [result.tobytes() for result in results]

    program = cl.Program(context, case.source).build()
    forms = {
        "stock": launcher(cl.Kernel(program, "k"), case.local_size),
        "launchopt": launcher(launchopt.Kernel(program, "k"), case.local_size),
    }
    same = outputs(forms["stock"]) == outputs(forms["launchopt"])
    if with_expert:
        kernels = cl.Kernel(program, "k"), cl.Program(context, case.expert_source()).build().k
        sizes = local_sizes(case, bool(queue.device.type & cl.device_type.GPU))
        forms["expert"] = fastest([launcher(*each) for each in itertools.product(kernels, sizes)])
    rounds = [{name: seconds(launch) for name, launch in forms.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in forms}
    row = launchopt.report()["kernels"][-1]
    moved = sum(array.nbytes for _, array in pairs)
    return {**medians, "same": same, "reason": row["reason"], "bytes": moved}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*")
    parser.add_argument("--suite", choices=["baseline", "wider"], default="baseline")
    parser.add_argument("--size", choices=["usual", "odd", "small"], default="usual")
    parser.add_argument("--no-expert", action="store_true")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    args = parser.parse_intermixed_args()
    os.environ["LAUNCHOPT_MODE"] = "sync"
    os.environ.setdefault("LAUNCHOPT_BUDGET", str(DEFAULT_BUDGET))
    launchopt.disable()
    ensure_driver()
    warnings.simplefilter("ignore", cl.CompilerWarning)
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    suite = baseline if args.suite == "baseline" else wider
    cases = suite.cases(bool(queue.device.type & cl.device_type.GPU), args.size)
    rivals = ["stock"] + ["expert"] * (not args.no_expert)
    print(f"{queue.device.name.strip()}, {queue.device.platform.name}")
    print(f"{'':20}{'launchopt':>12}" + "".join(f"{name:>20}" for name in rivals))
    results = {}
    for name in args.names or cases:
        results[name] = row = measure(queue, cases[name], not args.no_expert)
        cells = (f"{1e3 * row[r]:9.3f} ms{row[r] / row['launchopt']:7.1f}x" for r in rivals)
        note = "DIFFERENT BITS" if not row["same"] else row["reason"] or ""
        print(f"{name:20}{1e3 * row['launchopt']:9.3f} ms{''.join(cells)}  {note}", flush=True)
    means = (
        statistics.geometric_mean(r[rival] / r["launchopt"] for r in results.values())
        for rival in rivals
    )
    print(f"{'geometric mean':32}" + "".join(f"{mean:19.2f}x" for mean in means))
    if args.json:
        args.json.write_text(json.dumps(results, indent=2))
    return not all(row["same"] for row in results.values())


if __name__ == "__main__":
    sys.exit(main())
