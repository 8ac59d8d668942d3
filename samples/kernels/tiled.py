"""Kernels that stage tiles in local memory."""

import numpy as np

from .case import Case
from .parameters import Local, floats, output
from .sizes import Scale

i32 = np.int32


def matmul_tiled(scale: Scale) -> Case:
    n = scale.extent(320, 2048, power=3)
    return Case(
        {"c": output(n * n), "a": floats(n * n), "b": floats(n * n), "n": i32(n)},
        (n, n),
        (16, 16),
        """
        __local float tile_a[TILE][TILE], tile_b[TILE][TILE];
        int tx = get_local_id(0), ty = get_local_id(1);
        int column = get_global_id(0), row = get_global_id(1);
        float sum = 0;
        for (int t = 0; t < n; t += TILE) {
            tile_a[ty][tx] = row < n && t + tx < n ? a[row*n + t + tx] : 0;
            tile_b[ty][tx] = column < n && t + ty < n ? b[(t + ty) * n + column] : 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int j = 0; j < TILE; j++) sum += tile_a[ty][j] * tile_b[j][tx];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        if (row < n && column < n) c[row*n + column] = sum;""",
        "#define TILE 16",
    )


def conv_tiled(scale: Scale) -> Case:
    n, radius, tile = scale.extent(768, 4096, power=2), 3, 16
    return Case(
        {
            "o": output(n * n),
            "a": floats(n * n),
            "f": floats((2 * radius + 1) ** 2),
            "tile": Local("float", (tile + 2 * radius) ** 2),
            "r": i32(radius),
            "w": i32(n),
            "h": i32(n),
        },
        (n, n),
        (tile, tile),
        """
        int tx = get_local_id(0), ty = get_local_id(1), size = get_local_size(0);
        int x = get_global_id(0), y = get_global_id(1), pitch = size + 2*r, d = 2*r + 1;
        for (int i = ty; i < pitch; i += size)
            for (int j = tx; j < pitch; j += size) {
                int u = clamp(x - tx + j - r, 0, w - 1), v = clamp(y - ty + i - r, 0, h - 1);
                tile[i*pitch + j] = a[v*w + u];
            }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (x >= w || y >= h) return;
        float sum = 0;
        for (int i = 0; i < d; i++)
            for (int j = 0; j < d; j++) sum += f[i*d + j] * tile[(ty + i) * pitch + tx + j];
        o[y*w + x] = sum;""",
    )


KERNELS = matmul_tiled, conv_tiled
