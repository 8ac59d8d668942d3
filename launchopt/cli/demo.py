"""Run two plain kernels as stock and specialized, and compare times and bits."""

import argparse
import os
import statistics
import sys
import time
import warnings
from pathlib import Path
from typing import Any

lazy import numpy as np
lazy import pyopencl as cl

lazy import launchopt

from ..devices import ensure_driver
from .common import explain
from .doctor import NO_DRIVER
from .table import table

_RUNS = 9


def configure(parser: argparse.ArgumentParser) -> None:
    explain(parser, "example, on the second platform:\n  PYOPENCL_CTX=1 launchopt demo")


def run(arguments: argparse.Namespace) -> int:
    ensure_driver()
    os.environ["LAUNCHOPT_MODE"] = "sync"
    os.environ.setdefault("LAUNCHOPT_BUDGET", "4")
    warnings.simplefilter("ignore", cl.CompilerWarning)  # Intel's build log is never empty
    launchopt.disable()  # so that plain kernels are stock, whatever LAUNCHOPT says
    try:
        context = cl.create_some_context(interactive=False)
    except cl.Error as error:
        print(f"launchopt: no OpenCL device ({error}); {NO_DRIVER}", file=sys.stderr)
        return 1
    queue = cl.CommandQueue(context)
    print(
        f"Searching for variants on {queue.device.name.strip()}, a few seconds each...", flush=True
    )
    source = Path(__file__).with_name("demo.cl").read_text()
    program = cl.Program(context, source).build()
    scale = 4 if queue.device.type & cl.device_type.GPU else 1
    rows, all_same = [], True
    for name, side, rest in (("matmul", 512 * scale, ()), ("blur", 1024 * scale, (np.int32(3),))):
        data = np.random.default_rng(0).random((2, side, side), np.float32)
        a, b = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) for each in data)
        seconds, results = [], []
        for kernel in (cl.Kernel(program, name), launchopt.Kernel(program, name)):
            out, result = cl.Buffer(context, 0, data[0].nbytes), np.empty_like(data[0])
            seconds.append(_time(queue, kernel, (side, side), out, a, b, np.int32(side), *rest))
            cl.enqueue_copy(queue, result, out)
            results.append(result.tobytes())
        same = results[0] == results[1]
        all_same &= same
        outcome = launchopt.report()["kernels"][-1]["reason"] or f"{seconds[0] / seconds[1]:.1f}x"
        rows.append(
            (
                name,
                *(f"{1e3 * s:.3f} ms" for s in seconds),
                outcome,
                "identical" if same else "DIFFERENT",
            )
        )
    print(table(("kernel", "stock", "launchopt", "speed-up", "bits"), rows))
    return not all_same


def _time(queue: Any, kernel: Any, size: tuple[int, int], *arguments: Any) -> float:
    times = []
    for _ in range(1 + _RUNS):
        start = time.perf_counter()
        kernel(queue, size, None, *arguments).wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])
