"""Seeded arithmetic on pyopencl's arrays, which must print the same with and without launchopt.

    python arrays.py COUNT

A few formulas recur with other operands, scalars and lengths, so that a launch is often nearly one
that launchopt knows.
"""

import hashlib
import sys
from random import Random

import pyopencl.array as cla
from kit import cl, context, f32, np
from pyopencl.tools import ImmediateAllocator, MemoryPool


def diffuse(a, b, s):
    for _ in range(3):
        a[1:-1] += s * (a[2:] - b[:-2])
    return a


FORMULAS = (lambda a, b, s: s * a * b + a, lambda a, b, s: cla.sum(a * b + s), diffuse)
SCALARS = [f32(each) for each in (0.0, -0.0, 0.25, -0.125)]

queue, random = cl.CommandQueue(context()), Random(0)
pool = MemoryPool(ImmediateAllocator(queue))
numbers = np.random.default_rng(0).random((2, 100_003), f32) - f32(0.5)
for _ in range(int(sys.argv[1])):
    length, allocator = random.choice((100_003, 100_003, 50)), random.choice((pool, None))
    a, b = (cla.to_device(queue, row[:length], allocator=allocator) for row in numbers)
    result = random.choice(FORMULAS)(a, random.choice((b, b, a)), random.choice(SCALARS))
    print(hashlib.sha256(result.get().tobytes()).hexdigest())
