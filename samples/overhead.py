"""What launchopt costs where it cannot help, and how soon it pays where it can.

    python samples/overhead.py [--rounds N] [--seconds S] [tiny] [short] [loop] [memory]

Stock and launchopt take turns in separate processes. launchopt starts on an empty cache, in its
default mode. PYOPENCL_CTX chooses the device.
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
from collections.abc import Callable
from functools import cache
from itertools import cycle, islice
from typing import Any

import numpy as np
import pyopencl as cl
from kernels import baseline

_TINY = """
kernel void tiny(global float *y, global const float *x, float a, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] += a * x[i];
    %s
}"""
_BATCH, _BATCHES = 200, 100
_CASES = ("fixed", "changing", "declined", "200 sizes", "new sizes")


@cache
def _context() -> cl.Context:
    """Intel's runtime needs this object kept alive."""
    return cl.create_some_context(interactive=False)


def _queue() -> cl.CommandQueue:
    return cl.CommandQueue(_context())


def _tiny_batch(case: str, typed: bool) -> Callable[[], float]:
    """A function that makes a batch of launches, and returns the seconds of each call."""
    queue = _queue()
    source = _TINY % ('if (n < 0) printf("!");' if case == "declined" else "")
    kernel = cl.Program(queue.context, source).build(["-w"]).tiny
    x, y = (
        cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(1 << 16, "f"))
        for _ in range(2)
    )
    real, integer = (float, int) if typed else (np.float32, np.int32)
    if typed:
        kernel.set_scalar_arg_dtypes([None, None, np.float32, np.int32])
    sizes = {"200 sizes": 200, "new sizes": 4000}.get(case, 1)
    counts = 4000 if case == "changing" else 1
    launches = cycle(
        [((1 + i % sizes,), real(i % counts), integer(1 + i % counts)) for i in range(4000)]
    )
    if case == "declined" and os.environ.get("LAUNCHOPT"):
        import launchopt

        kernel(queue, (1,), (1,), y, x, real(0), integer(1))
        launchopt.wait()

    def batch() -> float:
        # Held back, so that the driver's threads do not compete with the calls being timed.
        gate = cl.UserEvent(queue.context)
        cl.enqueue_barrier(queue, [gate])
        chosen, start = list(islice(launches, _BATCH)), time.perf_counter()
        for size, a, n in chosen:
            kernel(queue, size, (1,), y, x, a, n)
        seconds = time.perf_counter() - start
        gate.set_status(cl.command_execution_status.COMPLETE)
        queue.finish()
        return seconds / _BATCH

    return batch


def child_tiny(case: str, typed: bool) -> float:
    batch = _tiny_batch(case, typed)
    return statistics.median(batch() for _ in range(_BATCHES))


def child_memory() -> float:
    """MiB gained over a million launches, after 100,000 to settle."""
    import psutil

    batch, resident = _tiny_batch("changing", typed=True), []
    for launches in (100_000, 1_000_000):
        for _ in range(launches // _BATCH):
            batch()
        resident.append(psutil.Process().memory_info().rss)
    return (resident[1] - resident[0]) / (1 << 20)


def child_matmul(launches: int) -> float:
    """Returns the seconds of a typical launch."""
    queue = _queue()
    case = baseline.cases(bool(queue.device.type & cl.device_type.GPU), "usual")["matmul"]
    kernel = cl.Program(queue.context, case.source).build(["-w"]).k
    arguments = [
        cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each)
        if isinstance(each, np.ndarray)
        else each
        for each in case.arguments(np.random.default_rng(0)).values()
    ]
    times = []
    for _ in range(launches):
        start = time.perf_counter()
        kernel(queue, case.global_size, case.local_size, *arguments).wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _run(on: bool, child: Callable[..., float], *arguments: Any) -> tuple[float, float]:
    """What the child returns, and the seconds that its whole process takes."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("LAUNCHOPT")}
    command = [sys.executable, __file__, "--child", json.dumps([child.__name__, *arguments])]
    with tempfile.TemporaryDirectory(prefix="launchopt-") as folder:
        environment |= {"LAUNCHOPT": "1", "LAUNCHOPT_CACHE_DIR": folder} if on else {}
        start = time.perf_counter()
        result = subprocess.check_output(command, env=environment)
        return float(result), time.perf_counter() - start


def _compare(rounds: int, whole: bool, *job: Any) -> tuple[float, float]:
    """The medians for stock and for launchopt."""
    pairs = [[_run(on, *job)[whole] for on in (False, True)] for _ in range(rounds)]
    stock, ours = map(statistics.median, zip(*pairs, strict=True))
    return stock, ours


def _row(name: str, figures: tuple[float, float], unit: str, verdict: str) -> None:
    print(f"{name:34}{figures[0]:8.2f} {unit:4}{figures[1]:8.2f} {unit:4} {verdict}", flush=True)


def main() -> None:
    parts = ("tiny", "short", "loop", "memory")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--rounds", type=int, default=3, help="of the tiny and short parts")
    parser.add_argument("--seconds", type=float, default=30, help="that stock takes over the loop")
    options = parser.parse_args()
    if not set(options.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    from launchopt.devices import ensure_driver  # stock children must not import launchopt

    ensure_driver()
    device = _queue().device
    print(f"{device.name.strip()} ({device.platform.name})\n{'stock':>42}{'launchopt':>17}")
    for typed in (False, True) if "tiny" in options.parts else ():
        for case in _CASES:
            stock, ours = (
                1e6 * s for s in _compare(options.rounds, False, child_tiny, case, typed)
            )
            verdict = (
                f"{ours - stock:+.2f} us (goal: 2)" if typed else f"{ours / stock:.2f}x (goal: 0.5)"
            )
            _row(f"{'typed' if typed else 'numpy'} scalars, {case}", (stock, ours), "us", verdict)
    launch, _ = _run(False, child_matmul, 20)  # this also fills the driver's own cache
    for launches in (1, round(1 / launch), round(3 / launch)) if "short" in options.parts else ():
        stock, ours = _compare(options.rounds, True, child_matmul, launches)
        verdict = f"{ours - stock:+.3f} s (goal: {0.05 * stock + 0.1:.3f})"
        _row(f"short script, {launches} x matmul", (stock, ours), "s", verdict)
    if "loop" in options.parts:
        launches = round(options.seconds / launch)
        stock, ours = _compare(1, True, child_matmul, launches)
        _row(
            f"loop, {launches} x matmul",
            (stock, ours),
            "s",
            f"{stock / ours:.1f}x sooner (goal: 3)",
        )
    if "memory" in options.parts:
        _row(
            "growth over 1,000,000 launches",
            _compare(1, False, child_memory),
            "MiB",
            "(goal: flat)",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", cl.CompilerWarning)
    if sys.argv[1:2] == ["--child"]:
        name, *rest = json.loads(sys.argv[2])
        print(globals()[name](*rest))
    else:
        main()
