"""Kernels in which each result depends on one point."""

import numpy as np

from .case import Case
from .parameters import doubles, floats, output
from .sizes import Scale

i32, f32, f64 = np.int32, np.float32, np.float64


def mandelbrot(scale: Scale) -> Case:
    n = scale.extent(384, 4096, power=2)
    return Case(
        {
            "counts": output(n * n, "int"),
            "left": f32(-2),
            "bottom": f32(-1.25),
            "step": f32(2.5 / n),
            "limit": i32(scale.fixed(256, odd=255)),
            "w": i32(n),
        },
        (n, n),
        None,
        """
        int x = get_global_id(0), y = get_global_id(1), count = 0;
        float cr = left + x * step, ci = bottom + y * step, zr = 0, zi = 0;
        while (count < limit && zr*zr + zi*zi <= 4) {
            float t = zr*zr - zi*zi + cr;
            zi = 2*zr*zi + ci;
            zr = t;
            count++;
        }
        counts[y*w + x] = count;""",
    )


def kepler_double(scale: Scale) -> Case:
    """Newton's method on Kepler's equation."""
    n = scale.extent(1 << 16, 1 << 24)
    return Case(
        {
            "anomaly": output(n, "double"),
            "mean": doubles(n, 0, 2 * np.pi),
            "eccentricity": doubles(n, 0, 0.8),
            "tolerance": f64(1e-12),
            "n": i32(n),
        },
        (n,),
        (64,),
        """
        int i = get_global_id(0);
        if (i >= n) return;
        double e = eccentricity[i], x = mean[i];
        for (int j = 0; j < 30; j++) {
            double change = (x - e * sin(x) - mean[i]) / (1 - e * cos(x));
            x -= change;
            if (fabs(change) < tolerance) break;
        }
        anomaly[i] = x;""",
    )


def grid_stride(scale: Scale) -> Case:
    """The shape of pyopencl's array operations: a fixed grid that strides over the data."""
    n = scale.extent(2_000_000, 31_000_000)
    return Case(
        {
            "o": output(n),
            "a": floats(n),
            "b": floats(n),
            "c": floats(n),
            "weight": f32(2),
            "n": i32(n),
        },
        (1 << 17 if scale.gpu else 1 << 13,),
        (128,),
        """
        for (int i = get_global_id(0); i < n; i += get_global_size(0))
            o[i] = sqrt(a[i]*a[i] + b[i]*b[i]) * c[i] + weight * a[i] - b[i];""",
    )


KERNELS = mandelbrot, kepler_double, grid_stride
