"""PoCL's threads get a core each, once a variant runs."""

import os

import pytest
from forcing import driver

pytestmark = pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
PINNED = """
    Job().check()
    masks = [os.sched_getaffinity(int(task)) for task in os.listdir("/proc/self/task")]
    print(sorted(min(mask) for mask in masks if mask != os.sched_getaffinity(0)))
"""


def test_each_thread_gets_a_core(warm):
    cores = sorted(os.sched_getaffinity(0))
    if "Portable" not in driver().id.driver or not 1 < len(cores) == driver().id.units:
        pytest.skip("needs PoCL, with a thread for each of several cores")
    outcome = warm.run(PINNED, MODE="cached")
    assert outcome.specialized == 1 and outcome.out == f"{cores}\n"
    declined = '    os.environ["POCL_AFFINITY"] = "0"' + PINNED
    assert warm.run(declined, MODE="cached").out == "[]\n"
