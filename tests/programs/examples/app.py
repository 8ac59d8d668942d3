"""The application that the manual's examples speak of."""

from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array


def application():
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    blur = cl.Program(context, Path("blur.cl").read_text()).build("-D SCALE=0.25f").blur
    image = cl.array.to_device(queue, np.random.default_rng(0).random((512, 512), np.float32))
    out = cl.array.zeros_like(image)
    blur(queue, image.shape, None, out.data, image.data, *np.int32([512, 512, 4])).wait()


if __name__ == "__main__":
    application()
