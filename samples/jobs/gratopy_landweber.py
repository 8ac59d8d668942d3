"""gratopy: five Landweber steps of fan-beam tomography, 256x256 from 180 angles."""

import gratopy
import numpy as np
import pyopencl as cl
import pyopencl.array as cla

CONTEXT = cl.create_some_context(interactive=False)  # Intel's queues do not keep theirs alive


def make_job():
    queue = cl.CommandQueue(CONTEXT)
    geometry = gratopy.ProjectionSettings(
        queue, gratopy.FANBEAM, (256, 256), 180, 300, detector_width=400, R=750, RE=450
    )
    phantom = cla.to_device(queue, np.random.default_rng(0).random((256, 256), np.float32))
    measured = gratopy.forwardprojection(phantom, geometry)

    def job():
        image = cla.zeros_like(phantom)
        for _ in range(5):
            residual = gratopy.forwardprojection(image, geometry) - measured
            image -= np.float32(1e-6) * gratopy.backprojection(residual, geometry)
        return {"image": image.get()}

    return job
