"""pyFAI: azimuthal integration of two 1024x1024 frames, OpenCL CSR, Poisson errors."""

import numpy as np
import pyopencl as cl


def make_job():
    ctx = cl.create_some_context(interactive=False)
    rng = np.random.default_rng(0)
    dev = ctx.devices[0]
    platform_id = cl.get_platforms().index(dev.platform)
    device_id = dev.platform.get_devices().index(dev)

    from pyFAI.detectors import Detector
    from pyFAI.integrator.azimuthal import AzimuthalIntegrator
    from pyFAI.method_registry import IntegrationMethod

    n = 1024
    ai = AzimuthalIntegrator(
        dist=0.1,
        poni1=0.04,
        poni2=0.05,
        wavelength=1e-10,
        detector=Detector(1e-4, 1e-4, max_shape=(n, n)),
    )
    q = ai.array_from_unit(unit="q_nm^-1")
    rings = 50 + 500 * np.sin(q) ** 20
    method = next(
        m
        for m in IntegrationMethod.select_method(1, "bbox", "csr", "opencl", degradable=False)
        if m.target == (platform_id, device_id)
    )

    frames = [rng.poisson(rings).astype(np.int32) for _ in range(2)]

    def job():
        res = [
            ai.integrate1d(
                f,
                1000,
                unit="q_nm^-1",
                method=method,
                error_model="poisson",
                polarization_factor=0.99,
            )
            for f in frames
        ]
        assert res[0].method.impl_lower == "opencl"  # pyFAI falls back to Cython on errors
        return {
            "intensity": np.array([r.intensity for r in res]),
            "sigma": np.array([r.sigma for r in res]),
        }

    return job
