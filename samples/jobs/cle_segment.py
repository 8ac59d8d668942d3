"""pyclesperanto-prototype: top-hat, Voronoi-Otsu labelling of synthetic nuclei."""

import numpy as np
import pyopencl as cl


def make_job():
    ctx = cl.create_some_context(interactive=False)
    rng = np.random.default_rng(0)
    import pyclesperanto_prototype as cle
    from scipy.ndimage import gaussian_filter

    dev = ctx.devices[0]  # cle ignores PYOPENCL_CTX
    assert cle.select_device(score_key=lambda d: d == dev).device == dev
    n = 384
    spots = np.zeros((n, n))
    spots.flat[rng.integers(0, n * n, 200)] = 20000
    image = cle.push((gaussian_filter(spots, 4) + rng.normal(20, 3, (n, n))).astype(np.float32))

    def job():
        flat = cle.top_hat_box(image, radius_x=10, radius_y=10)
        labels = cle.voronoi_otsu_labeling(flat, spot_sigma=3, outline_sigma=1)
        return {"flat": cle.pull(flat), "labels": cle.pull(labels)}

    return job
