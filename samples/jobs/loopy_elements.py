"""loopy: derivatives on 4,096 spectral elements of order 7, and a tiled Laplacian."""

import loopy as lp
import numpy as np
import pyopencl as cl
import pyopencl.array as cla


def make_job():
    context = cl.create_some_context(interactive=False)
    queue, rng = cl.CommandQueue(context), np.random.default_rng(0)
    derive = lp.make_kernel(
        "{[e, i, j, k, m]: 0 <= e < count and 0 <= i, j, k, m < 8}",
        "out[e,i,j,k] = sum(m, d[i,m] * u[e,m,j,k] + d[j,m] * u[e,i,m,k] + d[k,m] * u[e,i,j,m])",
        lang_version=(2018, 2),
    )
    derive = lp.tag_inames(derive, "e:g.0, k:l.0, j:l.1").executor(context)
    smooth = lp.make_kernel(
        "{[i, j]: 0 <= i, j < n}",
        "out[i,j] = a[i,j+1] + a[i+2,j+1] + a[i+1,j] + a[i+1,j+2] - 4 * a[i+1,j+1]",
        lang_version=(2018, 2),
    )
    for name, axis in ("j", 0), ("i", 1):
        smooth = lp.split_iname(smooth, name, 16, outer_tag=f"g.{axis}", inner_tag=f"l.{axis}")
    smooth = lp.add_prefetch(
        smooth, "a", ["i_inner", "j_inner"], fetch_bounding_box=True, default_tag="l.auto"
    ).executor(context)
    shapes = (4096, 8, 8, 8), (8, 8), (1502, 1502)
    u, d, a = (cla.to_device(queue, rng.random(shape, np.float32)) for shape in shapes)
    slopes, curvature = cla.empty_like(u), cla.empty(queue, (1500, 1500), np.float32)

    def job():
        for _ in range(4):
            derive(queue, u=u, d=d, out=slopes)
            smooth(queue, a=a, out=curvature)
        return {"slopes": slopes.get(), "curvature": curvature.get()}

    return job
