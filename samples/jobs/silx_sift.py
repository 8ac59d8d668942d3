"""silx.opencl: SIFT keypoints and descriptors of a 512x512 image."""

import numpy as np
import pyopencl as cl


def make_job():
    ctx = cl.create_some_context(interactive=False)
    rng = np.random.default_rng(0)
    from scipy.ndimage import gaussian_filter
    from silx.opencl.sift import SiftPlan

    image = sum(s * gaussian_filter(rng.standard_normal((512, 512)), s) for s in (3, 6, 12))
    image = image.astype(np.float32)
    plan = SiftPlan(template=image, ctx=ctx)

    def job():
        kp = plan.keypoints(image)
        kp = kp[np.lexsort((kp.angle, kp.scale, kp.y, kp.x))]  # atomics decide the raw order
        return {k: np.array(kp[k]) for k in ("x", "y", "scale", "angle", "desc")}

    return job
