"""The five local-memory samples in plain, library and hand-tuned form, side by side.

    python samples/local_memory.py [--launchopt] [--run-time] [--size usual|odd|small] [NAME ...]

Every form is checked against numpy on some rows, and against the plain form on all. All three get
the radius as a constant, and the plain form gets the fastest of a few local sizes.
"""

import argparse
import os
import re
import statistics
import sys
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyopencl as cl
from benchmark import Launch, fastest, seconds
from local.problems import PROBLEMS, Array, Problem

import launchopt
from launchopt.devices import ensure_driver
from launchopt.local import WorkGroup
from launchopt.settings import DEFAULT_BUDGET

FOLDER = Path(__file__).with_name("local")
FORMS, ROUNDS = ("plain", "library", "tuned"), 5
PLAIN_GROUPS = {1: [(256,), (128,)], 2: [(32, 8), (16, 16), (8, 32), (128, 2)]}


@dataclass(frozen=True)
class Result:
    seconds: dict[str, float]
    problems: list[str]


def lines(name: str, form: str) -> int:
    """Those that are neither blank, nor a comment, nor a lone brace."""
    text = (FOLDER / name / f"{form}.cl").read_text()
    return sum(not re.fullmatch(r"\s*(//.*|})?", line) for line in text.splitlines())


def source(name: str, form: str, problem: Problem, run_time: bool) -> str:
    text, constants = (FOLDER / name / f"{form}.cl").read_text(), dict(problem.constants)
    if run_time:
        text = text.replace("void run(", "void run(" + "".join(f"int {k}, " for k in constants))
        constants = {}
    elif form == "library":
        constants["LO_GROUP"] = ", ".join(map(str, (*problem.group.local_size, 1, 1)[:3]))
    defines = "".join(f"#define {key} {value}\n" for key, value in constants.items())
    return defines + (FOLDER / "common.h").read_text() + text


def agree(found: Array, expected: Array) -> bool:
    tolerance = 1e-4 * np.abs(expected).max() if found.dtype.kind == "f" else 0
    return bool(np.abs(found - expected).max() <= tolerance)


def measure(
    queue: cl.CommandQueue, name: str, problem: Problem, args: argparse.Namespace
) -> Result:
    upload = partial(cl.Buffer, queue.context, cl.mem_flags.COPY_HOST_PTR)
    out = upload(hostbuf=problem.output)
    inputs = [upload(hostbuf=each) if each.ndim else each for each in problem.inputs]
    launches: dict[str, Launch] = {}
    for form in FORMS:
        run_time = args.run_time and form != "tuned"
        text = source(name, form, problem, run_time)
        program = cl.Program(queue.context, text).build()
        values = [np.int32(value) for value in problem.constants.values() if run_time]
        values += [out, *inputs, *problem.memories * (form == "library")]
        kernel, shapes = (
            cl.Kernel(program, "run"),
            [(problem.global_size, problem.group.local_size)],
        )
        if form == "plain":
            groups = (WorkGroup(queue, size) for size in PLAIN_GROUPS[len(problem.extent)])
            shapes = [(group.global_size(problem.extent), group.local_size) for group in groups]
        kernel.set_args(*values)
        launch = fastest([partial(cl.enqueue_nd_range_kernel, queue, kernel, *s) for s in shapes])
        launches[form] = launch
        if args.launchopt and form != "tuned":
            kernel = launchopt.Kernel(program, "run")
            kernel.set_args(*values)
            launches[f"{form}*"] = partial(launch.func, queue, kernel, *launch.args[2:])
    problems, outputs = [], {}
    for form, launch in launches.items():
        cl.enqueue_copy(queue, out, problem.output)
        launch()
        cl.enqueue_copy(queue, found := np.empty_like(problem.output), out)
        outputs[form] = found
        if not (agree(found[problem.spots], problem.expected) and agree(found, outputs["plain"])):
            problems.append(f"{form} is WRONG")
        if form.endswith("*"):
            if not np.array_equal(found, outputs[form[:-1]]):
                problems.append(f"{form} has WRONG bits")
            if reason := launchopt.report()["kernels"][-1]["reason"]:
                problems.append(f"{form}: {reason}")
    gpu = queue.device.type & cl.device_type.GPU
    timer = device_seconds if gpu else seconds
    rounds = [{form: timer(launch) for form, launch in launches.items()} for _ in range(ROUNDS)]
    return Result({f: statistics.median(each[f] for each in rounds) for f in launches}, problems)


def device_seconds(launch: Launch) -> float:
    """On a GPU these kernels take little longer than launching them does."""
    events = [launch() for _ in range(4)]
    cl.wait_for_events(events)
    return statistics.median(1e-9 * (each.profile.end - each.profile.start) for each in events[1:])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PROBLEMS))
    parser.add_argument("--size", choices=["usual", "odd", "small"], default="usual")
    parser.add_argument(
        "--launchopt", action="store_true", help="also time specialized forms, marked *"
    )
    parser.add_argument(
        "--run-time", action="store_true", help="only the hand-tuned form gets constant sizes"
    )
    args = parser.parse_intermixed_args()
    if unknown := set(args.names) - set(PROBLEMS):
        parser.error(f"there is no sample named {min(unknown)}")
    os.environ["LAUNCHOPT_MODE"] = "sync"
    os.environ.setdefault("LAUNCHOPT_BUDGET", str(DEFAULT_BUDGET))
    launchopt.disable()
    ensure_driver()
    warnings.simplefilter("ignore", cl.CompilerWarning)
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    forms = ["plain", "library", "tuned", *["plain*", "library*"] * args.launchopt]
    ratios = [("library", "plain"), ("library", "tuned")]
    ratios += [("library*", "plain*"), ("library*", "tuned")] * args.launchopt
    print(f"{queue.device.name.strip()}, {queue.device.platform.name}")
    heads = [f"{form:>10}" for form in forms] + [f"{f'{a} vs {b}':>20}" for a, b in ratios]
    print(f"{'ms':12}{''.join(heads)}  lines")
    results = []
    for name in args.names or PROBLEMS:
        make, cpu_size, gpu_size = PROBLEMS[name]
        size = gpu_size if queue.device.type & cl.device_type.GPU else cpu_size
        size = dict(usual=size, odd=size - 45, small=101)[args.size]
        results.append(result := measure(queue, name, make(queue.device, size), args))
        cells = [f"{1e3 * result.seconds[form]:10.3f}" for form in forms]
        cells += [f"{result.seconds[b] / result.seconds[a]:19.2f}x" for a, b in ratios]
        counts = "/".join(str(lines(name, form)) for form in FORMS)
        print(f"{name:12}{''.join(cells)}  {counts}  {'; '.join(result.problems)}", flush=True)
    means = (
        statistics.geometric_mean(each.seconds[b] / each.seconds[a] for each in results)
        for a, b in ratios
    )
    print("geometric mean".ljust(12 + 10 * len(forms)) + "".join(f"{m:19.2f}x" for m in means))
    return any("WRONG" in problem for each in results for problem in each.problems)


if __name__ == "__main__":
    sys.exit(main())
