"""Algorithms with a logarithmic number of steps."""

import numpy as np

from .case import Case
from .parameters import Buffer, Local, floats, integers, output
from .sizes import Scale

i32 = np.int32

GROUP = 256


def reduction(scale: Scale) -> Case:
    """The first stage of a dot product: one partial sum for each group."""
    n = scale.extent(1 << 21, 60_000_000)
    return Case(
        {
            "sums": output(-(-n // GROUP)),
            "a": floats(n),
            "b": floats(n),
            "scratch": Local("float", GROUP),
            "n": i32(n),
        },
        (n,),
        (GROUP,),
        """
        int i = get_global_id(0), lid = get_local_id(0);
        scratch[lid] = i < n ? a[i] * b[i] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int step = get_local_size(0) / 2; step > 0; step /= 2) {
            if (lid < step) scratch[lid] += scratch[lid + step];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        if (lid == 0) sums[get_group_id(0)] = scratch[0];""",
    )


def scan(scale: Scale) -> Case:
    """Inclusive prefix sums within each group, and each group's total."""
    n = scale.extent(1 << 20, 60_000_000)
    return Case(
        {
            "o": output(n, "int"),
            "totals": output(-(-n // GROUP), "int"),
            "a": integers(n, 100),
            "scratch": Local("int", GROUP),
            "n": i32(n),
        },
        (n,),
        (GROUP,),
        """
        int i = get_global_id(0), lid = get_local_id(0), size = get_local_size(0);
        scratch[lid] = i < n ? a[i] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int step = 1; step < size; step *= 2) {
            int left = lid >= step ? scratch[lid - step] : 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            scratch[lid] += left;
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        if (i < n) o[i] = scratch[lid];
        if (lid == size - 1) totals[get_group_id(0)] = scratch[lid];""",
    )


def bitonic_step(scale: Scale) -> Case:
    """Out of place, or every launch after the first would find nothing to swap."""
    n = scale.extent(1 << 22, 60_000_000)
    return Case(
        {"o": output(n), "a": floats(n), "span": i32(1024), "distance": i32(64), "n": i32(n)},
        (n,),
        (GROUP,),
        """
        int i = get_global_id(0), partner = i ^ distance;
        if (i >= n || partner < i) return;
        if (partner >= n) { o[i] = a[i]; return; }
        float first = a[i], second = a[partner];
        bool ascending = (i & span) == 0;
        if ((first > second) == ascending) { o[i] = second; o[partner] = first; }
        else { o[i] = first; o[partner] = second; }""",
    )


def binary_search(scale: Scale) -> Case:
    n, length = scale.extent(1 << 18, 1 << 24), scale.fixed(1 << 16, odd=(1 << 16) - 1)
    return Case(
        {
            "positions": output(n, "int"),
            "keys": floats(n),
            "table": Buffer("float", lambda rng: np.sort(rng.random(length, dtype=np.float32))),
            "count": i32(length),
            "n": i32(n),
        },
        (n,),
        (GROUP,),
        """
        int i = get_global_id(0), low = 0, high = count;
        if (i >= n) return;
        while (low < high) {
            int middle = (low + high) / 2;
            if (table[middle] < keys[i]) low = middle + 1;
            else high = middle;
        }
        positions[i] = low;""",
    )


def digit_counts(scale: Scale) -> Case:
    """The counting pass of a radix sort, on global atomics."""
    n = scale.extent(1 << 20, 60_000_000)
    return Case(
        {"counts": output(256, "int"), "keys": integers(n, 1 << 30), "shift": i32(8), "n": i32(n)},
        (n,),
        (GROUP,),
        """
        int i = get_global_id(0);
        if (i < n) atomic_inc(&counts[keys[i] >> shift & 255]);""",
    )


KERNELS = reduction, scan, bitonic_step, binary_search, digit_counts
