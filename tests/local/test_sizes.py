"""The Python side of the local-memory library."""

import numpy as np
import pytest
from forcing import driver

from launchopt.local import LocalMemoryError, WorkGroup


@pytest.fixture
def group():
    return WorkGroup(driver().device, (8, 4))


def test_the_ndrange_covers_the_array(group):
    assert group.global_size((17, 33)) == (24, 36)
    assert group.global_size((17, 33), cells=np.int32(4)) == (24, 12)
    assert group.global_size((17, 33), cells=(2, 1)) == (16, 36)


def test_too_much_memory_is_explained(group):
    has = f"{group.device.local_mem_size:,}"
    with pytest.raises(LocalMemoryError, match=f"4008 x 4004 .* has {has}: reduce .* radius"):
        group.tile(np.float64, radius=2000)
    whole = group.array(np.uint8, group.device.local_mem_size)
    group.check(whole)
    with pytest.raises(LocalMemoryError, match="2 local arrays"):
        group.check(whole, group.scratch(np.uint8))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda group: group.tile(np.float32, radius=-1), "radius must be"),
        (lambda group: group.tile(np.float32, cells=0), "cells must be"),
        (lambda group: group.global_size(100), "the local size is"),
        (lambda group: group.global_size((1 << 16, 1 << 15)), "more than the limit"),
        (lambda group: WorkGroup(group.device, (1 << 10, 1 << 10)), "too large for"),
    ],
)
def test_bad_sizes_are_refused(group, call, message):
    with pytest.raises(ValueError, match=message):
        call(group)
