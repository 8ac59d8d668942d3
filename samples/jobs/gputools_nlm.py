"""gputools: non-local means denoising."""

import os

import numpy as np
import pyopencl as cl


def make_job():
    ctx = cl.create_some_context(interactive=False)
    rng = np.random.default_rng(0)
    # gputools ignores PYOPENCL_CTX and picks its device on import.
    dev = ctx.devices[0]
    is_gpu = bool(dev.type & cl.device_type.GPU)
    same_type = dev.platform.get_devices(cl.device_type.GPU if is_gpu else cl.device_type.CPU)
    place = cl.get_platforms().index(dev.platform), same_type.index(dev), int(is_gpu)
    names = "gputools_id_platform", "gputools_id_device", "gputools_use_gpu"
    os.environ.update(zip(names, map(str, place), strict=True))
    import gputools

    assert gputools.get_device().device == dev

    image = (
        100 * (np.indices((256, 256)).sum(0) // 32 % 2) + rng.normal(0, 10, (256, 256))
    ).astype(np.float32)

    def job():
        return {"out": gputools.denoise.nlm2(image, 10.0, size_filter=2, size_search=3)}

    return job
