"""Stock pyopencl, an expert's tuning and launchopt, side by side as whole launches.

    python samples/benchmark.py [--suite baseline|wider] [--size usual|odd|small] [NAME ...]

The expert has constant scalars, `restrict` pointers and the fastest local size. launchopt searches
as `launchopt warm` does, unless its cache already holds the result. --limits adds each kernel's
share of the speed of BLAS, for matrix products, or else of a copy of as many bytes as it touches.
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

import limits
import numpy as np
import pyopencl as cl
from kernels import baseline, wider
from kernels.case import Case

import launchopt
from launchopt.devices import ensure_driver
from launchopt.runtime import stock
from launchopt.runtime.family import families
from launchopt.settings import DEFAULT_BUDGET, settings

ROUNDS, LAUNCHES = 7, 5
PRODUCTS = "gemm", "matmul", "syrk", "matmul_tiled"
Launch = Callable[[], object]


class StockKernel(cl.Kernel):
    """Importing launchopt speeds up bare numpy scalars for every kernel. The expert keeps that."""

    _set_arg_multi = stock.set_many


def seconds(launch: Launch, launches: int = LAUNCHES) -> float:
    """The median of a few launches in a row, after one that warms the caches."""
    times = []
    for _ in range(1 + launches):
        start = time.perf_counter()
        if isinstance(event := launch(), cl.Event):
            event.wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def local_sizes(case: Case, gpu: bool) -> list[tuple[int, ...] | None]:
    if case.fixes_local_size:
        return [case.local_size]
    powers = [2**k for k in range(0, 11, 1 if gpu else 2)]
    shapes = itertools.product(powers, repeat=len(case.global_size))
    return [case.local_size, *(shape for shape in shapes if 32 <= prod(shape) <= 1024)]


def fastest(launches: list[Launch]) -> Launch:
    def trial(launches: int, launch: Launch) -> float:
        try:
            return seconds(launch, launches)
        except cl.Error:  # a local size that this kernel or device refuses
            return float("inf")

    finalists = sorted(launches, key=partial(trial, 1))[:8]
    return min(finalists, key=partial(trial, LAUNCHES))


def agree(found: np.ndarray, expected: np.ndarray) -> bool:
    if settings().relaxed and expected.dtype.kind == "f":
        return np.allclose(found, expected, 1e-4, 1e-4 * np.median(np.abs(expected)), True)
    return found.tobytes() == expected.tobytes()


def touched(values: list[object]) -> int:
    """The bytes of the buffers that the latest kernel reads, plus those that it writes."""
    parameters = next(reversed(families.values())).history.parameters or ()
    uses = zip(values, parameters, strict=False)
    return sum(v.nbytes * (p.read + p.written) for v, p in uses if isinstance(v, np.ndarray))


def measure(
    queue: cl.CommandQueue, name: str, case: Case, args: argparse.Namespace
) -> dict[str, object]:
    gpu = bool(queue.device.type & cl.device_type.GPU)
    context, values = queue.context, list(case.arguments(np.random.default_rng(0)).values())
    arguments = [
        cl.Buffer(context, 0, v.nbytes) if isinstance(v, np.ndarray) else v for v in values
    ]
    pairs = [(a, v) for a, v in zip(arguments, values, strict=True) if isinstance(v, np.ndarray)]

    def launcher(kernel: cl.Kernel, local_size: tuple[int, ...] | None) -> Launch:
        return partial(kernel, queue, case.global_size, local_size, *arguments)

    def outputs(launch: Launch) -> list[np.ndarray]:
        for buffer, array in pairs:
            cl.enqueue_copy(queue, buffer, array)
        launch()
        results = [np.empty_like(array) for _, array in pairs]
        for (buffer, _), result in zip(pairs, results, strict=True):
            cl.enqueue_copy(queue, result, buffer)
        return results

    program = cl.Program(context, case.source).build()
    forms = {
        "stock": launcher(StockKernel(program, "k"), case.local_size),
        "launchopt": launcher(launchopt.Kernel(program, "k"), case.local_size),
    }
    same = all(map(agree, outputs(forms["launchopt"]), outputs(forms["stock"]), strict=True))
    if not args.no_expert:
        kernels = cl.Kernel(program, "k"), cl.Program(context, case.expert_source()).build().k
        sizes = local_sizes(case, gpu)
        forms["expert"] = fastest([launcher(*each) for each in itertools.product(kernels, sizes)])
    if args.limits and name not in PRODUCTS:
        forms["limit"] = limits.copy(queue, touched(values), gpu)
    rounds = [{form: seconds(launch) for form, launch in forms.items()} for _ in range(ROUNDS)]
    medians = {form: statistics.median(each[form] for each in rounds) for form in forms}
    if args.limits and name in PRODUCTS:  # last, since OpenBLAS's threads spin on afterwards
        product = limits.matrix_product(case.extents[0], gpu)
        medians["limit"] = statistics.median(seconds(product) for _ in range(ROUNDS))
        time.sleep(0.2)
    return {**medians, "same": same, "reason": launchopt.report()["kernels"][-1]["reason"]}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*")
    parser.add_argument("--suite", choices=["baseline", "wider"], default="baseline")
    parser.add_argument("--size", choices=["usual", "odd", "small"], default="usual")
    parser.add_argument("--no-expert", action="store_true")
    parser.add_argument("--limits", action="store_true")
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
    rivals = ["stock"] + ["expert"] * (not args.no_expert) + ["limit"] * args.limits
    print(f"{queue.device.name.strip()}, {queue.device.platform.name}")
    print(f"{'':20}{'launchopt':>12}" + "".join(f"{name:>20}" for name in rivals))
    results = {}
    for name in args.names or cases:
        results[name] = row = measure(queue, name, cases[name], args)
        cells = (f"{1e3 * row[r]:9.3f} ms{row[r] / row['launchopt']:7.2f}x" for r in rivals)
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
