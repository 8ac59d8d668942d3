"""How the time to compile one candidate grows with the length of a kernel.

python samples/compile_time.py [STEPS ...]
"""

import sys
import time
import warnings

import pyopencl as cl

from launchopt.compiler.pipeline import Specializer
from launchopt.devices import ensure_driver
from launchopt.passes.facts import ONES, Facts, Plan, Pointer
from launchopt.program import Program, freeze
from launchopt.tuning.driver import Driver

# A clamped load, a branch on data and a short loop.
_STEP = """
    v = a[min(i + %(n)d, n - 1)];
    if (v > s) s = s * v + %(n)d; else o[%(n)d * n + i] = s;
    for (int k = 0; k < 3; k++) s += v * a[k + %(n)d];"""
_PLAN = Plan(lanes=16, group=ONES, unroll=600, interior=True)


def measure(driver: Driver, steps: int) -> tuple[float, float]:
    """The seconds that launchopt takes, from source to source, and that the driver then takes."""
    body = "".join(_STEP % {"n": n} for n in range(steps))
    source = f"""kernel void k(global float *o, global const float *a, int n) {{
        int i = get_global_id(0);
        float s = 0, v;{body}
    }}"""
    facts = Facts((4096,), None, (0,), ((2, 4096),), (Pointer(0, 0), Pointer(1, 1)))
    start = time.perf_counter()
    kernel, target = driver.load(Program((freeze(source, (), {}),)), "k")
    compiled = Specializer(kernel, "k", facts, target).compile(_PLAN)
    middle = time.perf_counter()
    assert driver.build(compiled.emitted.source).binaries  # PoCL compiles only now
    return middle - start, time.perf_counter() - middle


def main(lengths: list[int]) -> None:
    ensure_driver()
    warnings.simplefilter("ignore", cl.CompilerWarning)
    driver = Driver(cl.create_some_context(interactive=False).devices[0])
    measure(driver, 1)  # probes the driver
    print(f"{'lines':>8}{'launchopt':>12}{'driver':>12}")
    for steps in lengths:
        ours, theirs = measure(driver, steps)
        print(f"{3 * steps:8}{ours:10.2f} s{theirs:10.2f} s", flush=True)


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or [10, 100])
