"""sasmodels: 1D polydisperse cylinder, three fit steps, single precision."""

import os

import numpy as np
import pyopencl as cl


def make_job():
    ctx = cl.create_some_context(interactive=False)
    rng = np.random.default_rng(0)
    del ctx  # sasmodels makes its own context, from PYOPENCL_CTX when that is set
    os.environ.setdefault("PYOPENCL_CTX", "0")
    from sasmodels.core import load_model
    from sasmodels.direct_model import call_kernel
    from sasmodels.kernelcl import GpuModel

    model = load_model("cylinder", dtype="single", platform="ocl")
    assert isinstance(model, GpuModel)  # sasmodels can fall back to a C library
    kernel = model.make_kernel([np.logspace(-3, -0.3, 100)])
    radii = rng.uniform(20, 40, 3)

    def job():
        return {
            "Iq": np.array(
                [
                    call_kernel(
                        kernel,
                        dict(
                            radius=r,
                            length=300,
                            radius_pd=0.1,
                            radius_pd_n=10,
                            length_pd=0.1,
                            length_pd_n=10,
                        ),
                    )
                    for r in radii
                ]
            )
        }

    return job
