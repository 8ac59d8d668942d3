"""The fastest that a kernel could be: a tuned library's matrix product, or a plain copy."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyopencl as cl

_COPY = """
kernel void copy(global T *restrict to, global const T *restrict from) {
    size_t first = get_global_id(0) * RUN;
    for (size_t i = first; i < first + RUN; i++) to[i] = from[i];
}"""


def matrix_product(n: int, gpu: bool) -> Callable[[], object]:
    """In float32: numpy's OpenBLAS on a CPU, and PyTorch's cuBLAS on a GPU."""
    a, b, c = np.random.default_rng(0).random((3, n, n), np.float32)
    if not gpu:
        return partial(np.matmul, a, b, out=c)
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    x, y, z = (torch.from_numpy(each).cuda() for each in (a, b, c))
    return lambda: (torch.mm(x, y, out=z), torch.cuda.synchronize())


def copy(queue: cl.CommandQueue, moved: int, gpu: bool) -> Callable[[], object]:
    """Reads and writes `moved` bytes in all, so the caches help it as they help the kernel."""
    element, size, run, group = ("float4", 16, 1, 256) if gpu else ("float16", 64, 64, 1)
    groups = max(1, moved // (2 * size * run * group))
    data = np.ones(groups * group * run * size, np.uint8)
    buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data) for _ in range(2)]
    kernel = cl.Program(queue.context, _COPY).build([f"-DT={element}", f"-DRUN={run}"]).copy
    return lambda: kernel(queue, (groups * group,), (group,), *buffers).wait()
