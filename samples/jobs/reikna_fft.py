"""reikna: forward and inverse 2D FFT of four 512x512 complex64 images."""

import numpy as np
import pyopencl as cl


def make_job():
    ctx = cl.create_some_context(interactive=False)
    rng = np.random.default_rng(0)
    from reikna.cluda import ocl_api

    thread = ocl_api().Thread(cl.CommandQueue(ctx))

    from reikna.fft import FFT

    data = rng.standard_normal((4, 512, 1024), dtype=np.float32).view(np.complex64)
    src = thread.to_device(data)
    freq, back = thread.empty_like(src), thread.empty_like(src)
    fft = FFT(src, axes=(1, 2)).compile(thread)

    def job():
        fft(freq, src)
        fft(back, freq, inverse=1)
        return {"freq": freq.get(), "back": back.get()}

    return job
