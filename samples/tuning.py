"""What `launchopt tune` finds, and what it costs.

    python samples/tuning.py peers [--seconds S] [NAME ...]   Kernel Tuner, and the usual search
    python samples/tuning.py exhaustive [NAME ...]            every plan of a space, and a fifth
    python samples/tuning.py replay [--steps N]               50 trials, and 50 application runs

Each starts with an empty cache. The first two export what they found, and time it as whole
launches, interleaved, in a new process that has imported it and may not search.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pyopencl as cl
from benchmark import Launch, seconds
from kernels import baseline
from kernels.case import Case

import launchopt
from launchopt import offline
from launchopt.devices import ensure_driver
from launchopt.settings import settings

COMMAND = sys.executable, "-c", "import sys, launchopt.cli.main as m; sys.exit(m.main())"
TRIALS, ROUNDS, CLOSE_ROUNDS = 50, 15, 150
# All plans would take days, so the exhaustive search gets the knobs that matter most.
SPACE = dict(lane_dim=[0], copies0=[1, 2, 4], copies1=[1, 2, 4, 8], unroll=[600], interior=[1])
CPU_SPACE = SPACE | dict(lanes=[8, 16], steps=[1, 4, 16], group0=[1, 4], group1=[1])
GPU_SPACE = SPACE | dict(lanes=[1, 4], steps=[1, 4, 16], group0=[16, 32], group1=[4], stage=[0])
Forms = dict[str, list[int] | None]  # for each, its local size as stock, or None under launchopt


class Problem:
    """One baseline kernel, with its data on the device."""

    def __init__(self, queue: cl.CommandQueue, name: str) -> None:
        self.queue, self.name = queue, name
        self.gpu = bool(queue.device.type & cl.device_type.GPU)
        self.case: Case = baseline.cases(self.gpu, "usual")[name]
        self.values = list(self.case.arguments(np.random.default_rng(0)).values())
        self.arrays = {i: v for i, v in enumerate(self.values) if isinstance(v, np.ndarray)}
        self.buffers = {i: cl.Buffer(queue.context, 0, v.nbytes) for i, v in self.arrays.items()}

    def launcher(self, form: str, local_size: list[int] | None = None, stock=False) -> Launch:
        """The macro makes each form another program, so that no search profits from another."""
        program = cl.Program(self.queue.context, self.case.source).build([f"-DFORM_{form}"])
        kernel = (cl.Kernel if stock else launchopt.Kernel)(program, "k")
        arguments = [self.buffers.get(i, value) for i, value in enumerate(self.values)]
        sizes = self.case.global_size, local_size or self.case.local_size
        for index, array in self.arrays.items():
            cl.enqueue_copy(self.queue, self.buffers[index], array)
        return partial(kernel, self.queue, *sizes, *arguments)

    def contents(self) -> list[bytes]:
        copies = {index: np.empty_like(array) for index, array in self.arrays.items()}
        for index, copy in copies.items():
            cl.enqueue_copy(self.queue, copy, self.buffers[index])
        return [copy.tobytes() for copy in copies.values()]

    def tune(self, form: str, device: offline.Device, **options) -> tuple[offline.Tuning, float]:
        with tempfile.TemporaryDirectory() as folder:
            launch = self.launcher(form, stock=True)
            with offline.record(folder):
                launch().wait()
            start = time.perf_counter()
            tuning = offline.tune(offline.load(folder)[0], device, **options)
            return tuning, time.perf_counter() - start

    def kernel_tuner(self, budget: float) -> tuple[list[int], int]:
        """Its best work-group, which is all that it can change in a source without macros."""
        import kernel_tuner

        sizes, device = self.case.global_size, self.queue.device
        blocks = {
            f"block_size_{axis}": [2**k for k in range(11) if size % 2**k == 0]
            for axis, size in zip("xyz", sizes, strict=False)
        }
        threads = " * ".join(blocks)
        results, _ = kernel_tuner.tune_kernel(
            "k", self.case.source, sizes, self.values, blocks,
            restrictions=[f"{threads} >= {32 if self.gpu else 1}"], lang="OpenCL",
            platform=cl.get_platforms().index(device.platform),
            device=device.platform.get_devices().index(device),
            strategy="random_sample", iterations=3, quiet=True, seed=0,
            strategy_options=dict(time_limit=budget, fraction=1.0),
        )  # fmt: skip
        timed = [each for each in results if isinstance(each.get("time"), float)]
        best = min(timed, key=lambda each: each["time"])
        return [int(best[name]) for name in blocks], len(timed)


def race(queue: cl.CommandQueue, name: str, forms: Forms) -> dict[str, float]:
    """In the new process. A form's first launch is timed too, with the loading of its variant."""
    problem, launches, firsts, results = Problem(queue, name), {}, {}, {}
    for form, local_size in {"stock": problem.case.local_size or [], **forms}.items():
        launches[form] = problem.launcher(form, local_size, stock=local_size is not None)
        start = time.perf_counter()
        launches[form]().wait()
        firsts[f"first {form}"], results[form] = time.perf_counter() - start, problem.contents()
        if local_size is None:
            assert results[form] == results["stock"], f"{name}: {form} gave other bits"
            firsts[f"served {form}"] = launchopt.report()["kernels"][-1]["specialized_launches"]
    orders = np.random.default_rng(0).permuted([list(launches)] * ROUNDS, axis=1)
    rounds = [{form: seconds(launches[form]) for form in order} for order in orders]
    medians = {form: statistics.median(each[form] for each in rounds) for form in launches}
    # Two searches end within a few per cent of each other, which takes more launches to tell.
    (rival,) = (form for form in forms if forms[form] is None and form != "tune")
    orders = np.random.default_rng(0).permuted([[rival, "tune"]] * CLOSE_ROUNDS, axis=1)
    rounds = [{form: seconds(launches[form]) for form in order} for order in orders]
    ratio = statistics.median(each[rival] / each["tune"] for each in rounds)
    return firsts | medians | {rival: ratio * medians["tune"]}


def deployed(folder: Path, found: dict[str, Forms]) -> dict[str, dict[str, float]]:
    offline.export_cache(export := folder / "variants.zip")
    variables = {"LAUNCHOPT_CACHE_DIR": str(folder / "imported"), "LAUNCHOPT_MODE": "cached"}
    run = partial(subprocess.check_output, env=os.environ | variables, text=True)
    run([*COMMAND, "cache", "import", export])
    return json.loads(run([sys.executable, __file__, "race", json.dumps(found)]))


def show(rows: dict[str, dict[str, float]], rivals: list[str]) -> None:
    """Each rival's time over tune's, so above 1 tune is the faster."""
    print(f"\n{'':16}{'tune':>12}" + "".join(f"{each:>14}" for each in rivals) + "  first launch")
    for name, row in rows.items():
        ratios = "".join(f"{row[each] / row['tune']:13.2f}x" for each in rivals)
        first = f"{1e3 * row['first tune']:.1f} ms, {'variant' if row['served tune'] else 'stock'}"
        stock = f"stock's: {1e3 * row['first stock']:.1f} ms"
        print(f"{name:16}{1e3 * row['tune']:9.3f} ms{ratios}  {first} ({stock})")
    means = (
        statistics.geometric_mean(r[each] / r["tune"] for r in rows.values()) for each in rivals
    )
    print(f"{'geometric mean':28}" + "".join(f"{mean:13.2f}x" for mean in means))


def peers(queue: cl.CommandQueue, folder: Path, args: argparse.Namespace) -> None:
    found: dict[str, Forms] = {}
    with offline.Device() as device:
        for name in args.names or baseline.cases(False, "usual"):
            problem = Problem(queue, name)
            problem.launcher("search")().wait()
            tuning, spent = problem.tune("tune", device, seconds=args.seconds)
            block, count = problem.kernel_tuner(spent)
            found[name] = {"kernel_tuner": block, "search": None, "tune": None}
            print(f"{name}: {spent:.1f} s, {tuning.count} trials; Kernel Tuner {count}", flush=True)
    rows = deployed(folder, found)
    for row in rows.values():  # its user would keep the old work-group if that were better
        row["kernel_tuner"] = min(row["kernel_tuner"], row["stock"])
    show(rows, ["stock", "kernel_tuner", "search"])


def exhaustive(queue: cl.CommandQueue, folder: Path, args: argparse.Namespace) -> None:
    found: dict[str, Forms] = {}
    with offline.Device() as device:
        for name in args.names or ("matmul", "conv", "syrk"):
            problem = Problem(queue, name)
            only = GPU_SPACE if problem.gpu else CPU_SPACE
            whole, spent = problem.tune("exhaustive", device, only=only, exhaustive=True)
            part, _ = problem.tune("tune", device, only=only, trials=whole.count // 5)
            found[name] = {"exhaustive": None, "tune": None}
            same = "the same plan" if whole.best.plan == part.best.plan else "another plan"
            print(f"{name}: {whole.count} trials in {spent:.0f} s; {part.count} found {same}")
    show(deployed(folder, found), ["stock", "exhaustive"])


def application(queue: cl.CommandQueue, steps: int) -> None:
    """Each step sorts particles on the host, as for a neighbour list, and launches a stencil."""
    rng, launch = np.random.default_rng(0), Problem(queue, "jacobi").launcher("stock", stock=True)
    positions = rng.random(1 << 20)
    for _ in range(steps):
        positions += rng.normal(0, 0.01, positions.size)
        positions = positions[np.argsort(positions, kind="stable")]
        launch().wait()


def replay(_: cl.CommandQueue, folder: Path, args: argparse.Namespace) -> None:
    def timed(*command: object) -> float:
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True)
        return time.perf_counter() - start

    program = sys.executable, __file__, "application", "--steps"
    once = timed(*program, args.steps)
    recording = timed(*COMMAND, "record", "-o", folder / "run", "--", *program, 1)
    tuning = timed(*COMMAND, "tune", folder / "run", "--trials", TRIALS)
    print(f"\nOne run: {once:.1f} s. Recording a step: {recording:.1f} s.")
    print(f"{TRIALS} trials: {tuning:.1f} s, or 1/{TRIALS * once / tuning:.0f} of {TRIALS} runs.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["peers", "exhaustive", "replay", "application", "race"])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seconds", type=float, default=12.0, help="for each search of a kernel")
    parser.add_argument("--steps", type=int, default=1100, help="of the application")
    args = parser.parse_intermixed_args()
    launchopt.disable()
    ensure_driver()
    warnings.simplefilter("ignore")
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    if args.part == "application":
        application(queue, args.steps)
    elif args.part == "race":
        found = json.loads(args.names[0])
        print(json.dumps({name: race(queue, name, forms) for name, forms in found.items()}))
    else:
        print(f"{queue.device.name.strip()}, {queue.device.platform.name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            os.environ["LAUNCHOPT_CACHE_DIR"] = os.path.join(folder, "cache")
            os.environ |= {"LAUNCHOPT_MODE": "sync", "LAUNCHOPT_BUDGET": str(args.seconds)}
            settings.cache_clear()
            globals()[args.part](queue, Path(folder), args)


if __name__ == "__main__":
    main()
