"""pyopencl.scan and algorithm: prefix sum and stream compaction of 4M integers."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla


def make_job():
    ctx = cl.create_some_context(interactive=False)
    rng = np.random.default_rng(0)
    queue = cl.CommandQueue(ctx)

    from pyopencl.algorithm import copy_if
    from pyopencl.scan import InclusiveScanKernel

    data = cla.to_device(queue, rng.integers(0, 100, 1 << 22, dtype=np.int32))
    sums = cla.empty_like(data)
    scan = InclusiveScanKernel(ctx, np.int32, "a+b", neutral="0")

    def job():
        scan(data, sums)
        kept, count, _ = copy_if(data, "ary[i] > limit", [("limit", np.int32(90))])
        return {"sums": sums.get()[::64], "kept": kept[: int(count.get())].get()}

    return job
