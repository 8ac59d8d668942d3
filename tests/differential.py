"""Generated kernels under random plans, against stock.

    python tests/differential.py FIRST_SEED COUNT [LONGEST]

LONGEST skips sources of more characters than that. Short ones build several times sooner.
"""

import gc
import itertools
import random
import sys
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from math import gcd

import pyopencl as cl
from forcing import Launch, driver, same_bits
from generator import Local, generate

from launchopt.devices import ensure_driver
from launchopt.passes.errors import Declined
from launchopt.passes.facts import ONES, Plan, padded


def launch_of(seed):
    case = generate(seed)
    arguments = [
        cl.LocalMemory(a.nbytes) if isinstance(a, Local) else a for a in case.arguments(seed)
    ]
    return Launch(case.source, case.global_size, case.local_size, arguments, case.global_offset)


def random_plans(rng, launch, specializer):
    dims, gpu = len(launch.global_size), specializer.target.gpu
    loops = {"unroll": rng.choice([0, 0, 150, 600]), "steps": rng.choice([1, 1, 1, 4])}
    if gpu and not driver().gpu:  # CPU drivers take long over much predicated code
        loops = {"unroll": rng.choice([0, 150]), "steps": 1}
    loops["interior"] = rng.random() < 0.6
    if specializer.obstacle or rng.random() < 0.05:
        return [Plan(**loops)]
    lanes, lane_dim = (
        rng.choice([1, 2, 4, 4, 8, 16] if gpu else [1, 4, 8, 16, 16, 16]),
        rng.randrange(dims),
    )
    copies = list(padded(tuple(rng.choice([1, 1, 2]) for _ in range(dims))))
    if not specializer.cooperative:
        group = padded(tuple(rng.choice([1, 2, 4]) for _ in range(dims)))
        plan = Plan(lanes, lane_dim, tuple(copies), group, **loops)
        return with_extras(rng, plan)
    room = list(padded(launch.local_size))
    lanes = gcd(lanes, room[lane_dim])
    room[lane_dim] //= lanes
    plan = Plan(
        lanes, lane_dim, tuple(map(gcd, copies, room, strict=True)), None if gpu else ONES, **loops
    )
    return with_extras(rng, plan)


def with_extras(rng, plan):
    """Few kernels suit these passes, so each is used wherever it applies."""
    extras = [{"counters": True}, {"tables": True}]
    rng.shuffle(extras)
    staged = {"stage": rng.choice([1, 2, 4]), "helpers": rng.choice([1, 2]), "interior": True}
    return [replace(plan, **fields) for fields in (staged, *extras, {})]


def first_that_compiles(specializer, plans):
    for plan in plans[:-1]:
        with suppress(Declined):
            return plan, specializer.compile(plan)
    return plans[-1], specializer.compile(plans[-1])


def run_seed(seed):
    """Returns what was done. Raises AssertionError on a mismatch."""
    rng, launch = random.Random(seed), launch_of(seed)
    # PoCL miscompiles some GPU-style kernels in its own loops over work-items.
    facts = {
        "bind_scalars": rng.random() < 0.7,
        "bind_sizes": rng.random() < 0.7,
        "as_gpu": driver().gpu or (rng.random() < 0.15 and "Portable" not in driver().id.driver),
        "small": rng.random() < 0.9,
    }
    try:
        specializer = launch.specializer(**facts)
        plan, compiled = first_that_compiles(specializer, random_plans(rng, launch, specializer))
    except Declined as reason:
        return f"declined: {reason}"
    found = launch.variant(compiled)
    if not same_bits(found, launch.stock()):
        careful = replace(launch, options=("-cl-opt-disable",)).stock()
        assert same_bits(found, careful), (seed, plan, facts)
        return "the driver's optimized build disagrees with its own plain build, and with ours"
    extras = plan.transformations & {"staging", "counters", "tables"}
    return " with ".join(["merged", *extras]) if plan.regroups else f"bound: {specializer.obstacle}"


def main(first, count, longest=1 << 20):
    ensure_driver()
    gc.set_threshold(100_000)  # the passes make many small objects
    warnings.simplefilter("ignore")
    outcomes = Counter()
    seeds = (seed for seed in itertools.count(first) if len(generate(seed).source) <= longest)
    for seed in itertools.islice(seeds, count):
        print(f"{seed:8}", end="\r", file=sys.stderr)
        try:
            outcomes[run_seed(seed)] += 1
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            print(
                f"seed {seed}: {where.name}:{where.lineno} {type(error).__name__} {error!s:.600}",
                flush=True,
            )
            outcomes["FAILED"] += 1
    for outcome, number in outcomes.most_common():
        print(f"{number:6} {outcome}")
    return "FAILED" in outcomes


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
