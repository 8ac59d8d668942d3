"""Whole jobs on public libraries, as stock and under LAUNCHOPT=1.

    pip install -r samples/jobs/requirements.txt
    python samples/libraries.py [FILE ...]

Each file has a `make_job`, whose result runs the job once and returns host arrays. A first process
fills the cache in `sync` mode. Then stock and launchopt, in its default mode, take turns.
"""

import hashlib
import importlib
import os
import statistics
import sys
import time
from pathlib import Path

from children import Child, is_child, serve

WARM_UPS, ROUNDS, RUNS = 3, 3, 3


class Bench:
    def prepare(self, path: str) -> list[str]:
        """Returns a digest of each warm-up's results."""
        sys.path.insert(0, str(Path(path).parent))
        self.job = importlib.import_module(Path(path).stem).make_job()
        results = (
            b"".join(each.tobytes() for each in self.job().values()) for _ in range(WARM_UPS)
        )
        return [hashlib.sha256(each).hexdigest() for each in results]

    def seconds(self) -> list[float]:
        times = []
        for _ in range(RUNS):
            start = time.perf_counter()
            self.job()
            times.append(time.perf_counter() - start)
        return times

    def counts(self) -> list[int]:
        import launchopt

        rows = launchopt.report()["kernels"]
        columns = "launches", "specialized_launches", "fused_launches"
        return [sum(row[column] for row in rows) for column in columns]


def measure(path: Path) -> tuple[float, bool] | None:
    with Child(LAUNCHOPT="0") as stock, Child(LAUNCHOPT="1") as ours:
        try:
            expected = stock.ask("prepare", str(path))
        except ValueError:  # no answer came
            print(f"{path.stem:20}it does not run on this driver, even as stock")
            return None
        with Child(LAUNCHOPT="1", LAUNCHOPT_MODE="sync") as warming:
            warming.ask("prepare", str(path))
        found = ours.ask("prepare", str(path))
        rounds = [(stock.ask("seconds"), ours.ask("seconds")) for _ in range(ROUNDS)]
        counts = ours.ask("counts")
    slow, fast = (statistics.median(t for each in rounds for t in each[side]) for side in (0, 1))
    varies = len(set(expected)) > 1 or os.environ.get("LAUNCHOPT_FP") == "relaxed"
    note = "" if found == expected else "may differ, and does" if varies else "DIFFERENT BITS"
    cells = f"{1e3 * slow:9.1f} ms{1e3 * fast:9.1f} ms{slow / fast:7.2f}x"
    print(f"{path.stem:20}{cells}", *(f"{count:11}" for count in counts), note, flush=True)
    return slow / fast, found == expected or varies


def main() -> int:
    from launchopt.devices import ensure_driver  # the stock child must not import launchopt

    ensure_driver()
    paths = [*map(Path, sys.argv[1:])] or sorted(Path(__file__).with_name("jobs").glob("*.py"))
    print(f"{'stock':>32}{'launchopt':>12}{'launches':>20} specialized       fused")
    if not (results := [*filter(None, map(measure, paths))]):
        return 1
    speedups, agreements = zip(*results, strict=True)
    print(f"{'geometric mean':44}{statistics.geometric_mean(speedups):7.2f}x")
    return not all(agreements)


if __name__ == "__main__":
    sys.exit(serve(Bench) if is_child() else main())
