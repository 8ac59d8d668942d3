"""Sparse matrices times vectors."""

import numpy as np
from numpy.typing import NDArray

from .case import Case
from .parameters import Buffer, floats, output
from .sizes import Scale

i32 = np.int32

BANDWIDTH = 2000  # columns stay near the diagonal, as after reordering a mesh


def _columns(rng: np.random.Generator, rows: NDArray[np.int32], n: int) -> NDArray[np.int32]:
    return (rows + rng.integers(-BANDWIDTH, BANDWIDTH, rows.shape, dtype=i32)) % i32(n)


def spmv_csr(scale: Scale) -> Case:
    n = scale.extent(1 << 19, 3_500_000)

    def lengths() -> NDArray[np.int32]:
        """Seeded apart, because three buffers must agree on it."""
        return np.random.default_rng(0).integers(4, 29, n, dtype=i32)

    return Case(
        {
            "y": output(n),
            "starts": Buffer("int", lambda _: np.cumsum(np.insert(lengths(), 0, 0), dtype=i32)),
            "columns": Buffer(
                "int", lambda rng: _columns(rng, np.arange(n, dtype=i32).repeat(lengths()), n)
            ),
            "values": Buffer("float", lambda rng: rng.random(lengths().sum(), dtype=np.float32)),
            "x": floats(n),
            "n": i32(n),
        },
        (n,),
        (128,),
        """
        int row = get_global_id(0);
        if (row >= n) return;
        float sum = 0;
        for (int j = starts[row]; j < starts[row + 1]; j++) sum += values[j] * x[columns[j]];
        y[row] = sum;""",
    )


def spmv_ell(scale: Scale) -> Case:
    """Column-major, with short rows padded by column -1."""
    n, width = scale.extent(250_000, 3_500_000), scale.fixed(16, odd=15)

    def columns(rng: np.random.Generator) -> NDArray[np.int32]:
        table = _columns(rng, np.tile(np.arange(n, dtype=i32), (width, 1)), n)
        table[np.arange(width)[:, None] >= rng.integers(width // 2, width + 1, n)] = -1
        return table.ravel()

    return Case(
        {
            "y": output(n),
            "columns": Buffer("int", columns),
            "values": floats(n * width),
            "x": floats(n),
            "n": i32(n),
            "width": i32(width),
        },
        (n,),
        (128,),
        """
        int row = get_global_id(0);
        if (row >= n) return;
        float sum = 0;
        for (int j = 0; j < width; j++) {
            int column = columns[j*n + row];
            if (column >= 0) sum += values[j*n + row] * x[column];
        }
        y[row] = sum;""",
    )


KERNELS = spmv_csr, spmv_ell
