"""pyopencl.array: 8 conjugate-gradient steps on a 1D stencil (slices, axpy, dot)."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla


def make_job():
    ctx = cl.create_some_context(interactive=False)
    rng = np.random.default_rng(0)
    queue = cl.CommandQueue(ctx)

    from pyopencl.tools import ImmediateAllocator, MemoryPool

    pool = MemoryPool(ImmediateAllocator(queue))
    n = 1 << 18
    b = cla.to_device(queue, rng.standard_normal(n, dtype=np.float32), allocator=pool)

    def apply(p):
        out = np.float32(2.01) * p
        out[1:] -= p[:-1]
        out[:-1] -= p[1:]
        return out

    def job():
        x, r, p = cla.zeros_like(b), b.copy(), b.copy()
        rr = cla.dot(r, r).get()[()]
        for _ in range(8):
            ap = apply(p)
            alpha = rr / cla.dot(p, ap).get()[()]  # a new scalar at every step
            x = x.mul_add(np.float32(1), p, alpha)
            r = r.mul_add(np.float32(1), ap, -alpha)
            rr, old = cla.dot(r, r).get()[()], rr
            p = r.mul_add(np.float32(1), p, rr / old)
        return {"x": x.get()}

    return job
