"""silx.opencl: separable 15-tap Gaussian on a 1536x1536 image, library defaults."""

import numpy as np
import pyopencl as cl


def make_job():
    ctx = cl.create_some_context(interactive=False)
    rng = np.random.default_rng(0)
    from silx.opencl.convolution import Convolution

    image = rng.random((1536, 1536), dtype=np.float32)
    taps = np.exp(-0.5 * (np.arange(-7, 8) / 2.5) ** 2).astype(np.float32)
    plan = Convolution(image.shape, taps / taps.sum(), ctx=ctx)

    def job():
        return {"out": plan(image)}

    return job
