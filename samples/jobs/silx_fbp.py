"""silx.opencl: filtered backprojection of a 384x384 slice from 384 angles."""

import numpy as np
import pyopencl as cl


def make_job():
    ctx = cl.create_some_context(interactive=False)
    rng = np.random.default_rng(0)
    from silx.opencl.backprojection import Backprojection

    n = 384
    theta = np.linspace(0, np.pi, 384, endpoint=False)[:, None]
    t = np.arange(n) - (n - 1) / 2
    sino = np.zeros((len(theta), n), np.float32)
    for x, y, r in rng.uniform([-60, -60, 5], [60, 60, 30], (12, 3)):  # discs
        d = t - x * np.cos(theta) - y * np.sin(theta)
        sino += 2 * np.sqrt(np.maximum(r * r - d * d, 0))
    plan = Backprojection(sino.shape, ctx=ctx)

    def job():
        return {"slice": plan.filtered_backprojection(sino).copy()}

    return job
