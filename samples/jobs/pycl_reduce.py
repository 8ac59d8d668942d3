"""pyopencl.reduction: sum, max, dot and a custom chi-square over 8M floats."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla


def make_job():
    ctx = cl.create_some_context(interactive=False)
    rng = np.random.default_rng(0)
    queue = cl.CommandQueue(ctx)

    from pyopencl.reduction import ReductionKernel

    x, y = (cla.to_device(queue, rng.random(1 << 23, dtype=np.float32)) for _ in range(2))
    chi2 = ReductionKernel(
        ctx,
        np.float32,
        neutral="0",
        reduce_expr="a+b",
        map_expr="(x[i]-y[i])*(x[i]-y[i])/(sigma*sigma)",
        arguments="const float *x, const float *y, float sigma",
    )

    def job():
        results = [cla.sum(x), cla.max(x), cla.dot(x, y), chi2(x, y, np.float32(0.3))]
        return {"out": np.array([r.get() for r in results])}

    return job
