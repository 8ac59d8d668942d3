"""Chains of launches: stock, fused by hand, and launchopt without and with fusion.

    python samples/chains.py [--length N] [--no-unfused] [NAME ...]

Each setting has a process of its own, and they take turns. Times are of whole jobs, Python
included. launchopt searches in `sync` mode first, unless its cache already holds the results.
PYOPENCL_CTX chooses the device.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import pyopencl as cl
from kernels.chains import JOBS, Job

WARM_UPS, ROUNDS, RUNS, ROUND_SECONDS = 4, 5, 3, 0.02
SETTINGS = {
    "stock": {"LAUNCHOPT": "0"},
    "unfused": {"LAUNCHOPT": "1", "LAUNCHOPT_MODE": "sync", "LAUNCHOPT_FUSE": "0"},
    "launchopt": {"LAUNCHOPT": "1", "LAUNCHOPT_MODE": "sync", "LAUNCHOPT_FUSE": "1"},
}


class Bench:
    """What a child process can be asked."""

    def __init__(self) -> None:
        self.context = cl.create_some_context(interactive=False)
        self.queue = cl.CommandQueue(self.context)
        self.jobs: dict[bool, Job] = {}

    def device(self) -> tuple[str, bool]:
        device = self.queue.device
        gpu = bool(device.type & cl.device_type.GPU)
        return f"{device.name.strip()}, {device.platform.name}", gpu

    def prepare(self, name: str, length: int, by_hand: bool) -> str:
        """Returns a digest of the results of the last warm-up."""
        job = self.jobs[by_hand] = JOBS[name](self.queue, length, by_hand)
        for _ in range(WARM_UPS):
            results = job()
            self.queue.finish()
        return hashlib.sha256(b"".join(each.get().tobytes() for each in results)).hexdigest()

    def seconds(self, by_hand: bool) -> float:
        times: list[float] = []
        while len(times) < RUNS or sum(times) < ROUND_SECONDS:
            start = time.perf_counter()
            results = self.jobs[by_hand]()
            self.queue.finish()
            times.append(time.perf_counter() - start)
            del results
        return statistics.median(times)

    def counts(self) -> tuple[int, int]:
        import launchopt

        rows = launchopt.report()["kernels"]
        return sum(row["fused_launches"] for row in rows), sum(row["launches"] for row in rows)


@cache
def child(setting: str) -> subprocess.Popen[str]:
    command, pipe = [sys.executable, __file__, "--child"], subprocess.PIPE
    environment = os.environ | SETTINGS[setting]
    return subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True)


def ask(form: str, *question: Any) -> Any:
    process = child(form if form in SETTINGS else "stock")
    assert process.stdin and process.stdout
    print(json.dumps(question), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def measure(name: str, length: int, forms: list[str]) -> dict[str, Any]:
    digests = {form: ask(form, "prepare", name, length, form == "by hand") for form in forms}
    before = ask("launchopt", "counts")
    rounds = [{f: ask(f, "seconds", f == "by hand") for f in forms} for _ in range(ROUNDS)]
    fused, launches = (b - a for a, b in zip(before, ask("launchopt", "counts"), strict=True))
    medians = {form: statistics.median(each[form] for each in rounds) for form in forms}
    same = all(digests[form] == digests["stock"] for form in forms if form != "by hand")
    return {**medians, "same": same, "fused": fused / launches}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=", ".join(JOBS))
    parser.add_argument("--length", type=int, help="of the arrays: 2^22, or 2^24 on a GPU")
    parser.add_argument("--no-unfused", action="store_true")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    args = parser.parse_intermixed_args()
    from launchopt.devices import ensure_driver  # the stock child must not import launchopt

    ensure_driver()
    rivals = ["stock", *["unfused"] * (not args.no_unfused), "by hand"]
    device, gpu = ask("stock", "device")
    length, results = args.length or 1 << (24 if gpu else 22), {}
    print(f"{device}, {length:,} elements")
    print(f"{'':20}{'launchopt':>12}" + "".join(f"{name:>20}" for name in rivals) + "  fused")
    for name in args.names or JOBS:
        results[name] = row = measure(name, length, ["launchopt", *rivals])
        cells = "".join(f"{1e3 * row[r]:9.3f} ms{row[r] / row['launchopt']:7.1f}x" for r in rivals)
        note = f"{row['fused']:7.0%}" + ("" if row["same"] else "  DIFFERENT BITS")
        print(f"{name:20}{1e3 * row['launchopt']:9.3f} ms{cells}{note}", flush=True)
    means = (
        statistics.geometric_mean(row[rival] / row["launchopt"] for row in results.values())
        for rival in rivals
    )
    print(f"{'geometric mean':32}" + "".join(f"{mean:19.2f}x" for mean in means))
    if args.json:
        args.json.write_text(json.dumps(results, indent=2))
    return not all(row["same"] for row in results.values())


def serve() -> None:
    warnings.simplefilter("ignore", cl.CompilerWarning)
    bench = Bench()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(bench, method)(*arguments)), flush=True)


if __name__ == "__main__":
    sys.exit(serve() if sys.argv[1:] == ["--child"] else main())
