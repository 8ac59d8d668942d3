"""Chains of launches: stock, fused by hand, and launchopt without and with fusion.

    python samples/chains.py [--length N] [--rounds N] [--no-unfused] [--together] [NAME ...]

Each setting has a process of its own, and they take turns. Times are of whole jobs, Python
included. launchopt runs from its cache, which an earlier process fills in `sync` mode.
PYOPENCL_CTX chooses the device.
"""

import argparse
import hashlib
import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyopencl as cl
from children import Child, is_child, serve
from kernels.chains import JOBS, Job

WARM_UPS, RUNS, ROUND_SECONDS = 3, 3, 0.02
HAND = "by hand"
SETTINGS = {
    "stock": {"LAUNCHOPT": "0"},
    "unfused": {"LAUNCHOPT": "1", "LAUNCHOPT_MODE": "cached", "LAUNCHOPT_FUSE": "0"},
    "launchopt": {"LAUNCHOPT": "1", "LAUNCHOPT_MODE": "cached", "LAUNCHOPT_FUSE": "1"},
}


class Bench:
    """What a child process can be asked."""

    def __init__(self) -> None:
        self.context = cl.create_some_context(interactive=False)
        self.queue = cl.CommandQueue(self.context)
        self.jobs: dict[bool, Job] = {}

    def prepare(self, name: str, length: int, by_hand: bool) -> str:
        """Returns a digest of the results of the last warm-up."""
        job = self.jobs[by_hand] = JOBS[name](self.queue, length, by_hand)
        for _ in range(WARM_UPS):
            results = job()
            self.queue.finish()
        return hashlib.sha256(b"".join(each.get().tobytes() for each in results)).hexdigest()

    def seconds(self, by_hand: bool) -> float:
        times: list[float] = []
        while sum(times) < ROUND_SECONDS * (1 if len(times) >= RUNS else 10):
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


class Contest(ExitStack):
    """The forms of one job. Their processes end with it."""

    def __init__(self, name: str, length: int, forms: list[str], own_cache: bool) -> None:
        super().__init__()
        cache = {}
        if own_cache:  # processes that share a cache take turns at searching
            cache["LAUNCHOPT_CACHE_DIR"] = self.enter_context(TemporaryDirectory())
        self.name, self.forms = name, forms
        ours = [form for form in forms if SETTINGS.get(form, {}).get("LAUNCHOPT") == "1"]
        for form in ours:
            with Child(**cache | SETTINGS[form] | {"LAUNCHOPT_MODE": "sync"}) as child:
                child.ask("prepare", name, length, False)
        self.children = {
            form: self.enter_context(Child(**cache | SETTINGS[form])) for form in (*ours, "stock")
        }
        digests = {form: self.ask(form, "prepare", name, length, form == HAND) for form in forms}
        self.same = len({digests[form] for form in self.children}) == 1

    def ask(self, form: str, *question: Any) -> Any:
        return self.children["stock" if form == HAND else form].ask(*question)

    def measure(self, count: int) -> dict[str, Any]:
        before = self.ask("launchopt", "counts")
        rounds = [{f: self.ask(f, "seconds", f == HAND) for f in self.forms} for _ in range(count)]
        after = self.ask("launchopt", "counts")
        medians = {form: statistics.median(each[form] for each in rounds) for form in self.forms}
        fused = (after[0] - before[0]) / (after[1] - before[1])
        return {**medians, "same": self.same, "fused": fused}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=", ".join(JOBS))
    parser.add_argument("--length", type=int, help="of the arrays: 2^22, or 2^26 on a GPU")
    parser.add_argument("--rounds", type=int, default=5, help="each lasts 0.02 s or more")
    parser.add_argument("--no-unfused", action="store_true")
    parser.add_argument(
        "--together", action="store_true", help="search for all jobs at once, on empty caches"
    )
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    args = parser.parse_intermixed_args()
    from launchopt.devices import ensure_driver  # the stock child must not import launchopt

    ensure_driver()
    rivals = ["stock", *["unfused"] * (not args.no_unfused), HAND]
    (device,) = (context := cl.create_some_context(interactive=False)).devices
    length, results = args.length or 1 << (26 if device.type & cl.device_type.GPU else 22), {}
    print(f"{device.name.strip()}, {context.devices[0].platform.name}, {length:,} elements")
    print(f"{'':20}{'launchopt':>12}" + "".join(f"{name:>20}" for name in rivals) + "  fused")
    prepare = partial(Contest, length=length, forms=["launchopt", *rivals], own_cache=args.together)
    names = args.names or list(JOBS)
    pool = ThreadPoolExecutor(len(names))
    for contest in list(pool.map(prepare, names)) if args.together else map(prepare, names):
        with contest:
            results[name := contest.name] = row = contest.measure(args.rounds)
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


if __name__ == "__main__":
    sys.exit(serve(Bench) if is_child() else main())
