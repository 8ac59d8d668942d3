"""Finite differences on regular grids."""

import numpy as np

from .case import Case
from .parameters import doubles, floats, output, writable
from .sizes import Scale

i32, f32, f64 = np.int32, np.float32, np.float64


def gray_scott(scale: Scale) -> Case:
    """Reaction and diffusion, with periodic boundaries."""
    n = scale.extent(1280, 5632, power=2)
    return Case(
        {
            "u_next": output(n * n),
            "v_next": output(n * n),
            "u": floats(n * n),
            "v": floats(n * n),
            "feed": f32(0.055),
            "kill": f32(0.062),
            "dt": f32(0.5),
            "n": i32(n),
        },
        (n, n),
        (16, 16),
        """
        int x = get_global_id(0), y = get_global_id(1);
        if (x >= n || y >= n) return;
        int c = y*n + x, west = y*n + (x + n - 1) % n, east = y*n + (x + 1) % n;
        int south = (y + n - 1) % n * n + x, north = (y + 1) % n * n + x;
        float lu = u[west] + u[east] + u[south] + u[north] - 4 * u[c];
        float lv = v[west] + v[east] + v[south] + v[north] - 4 * v[c];
        float reaction = u[c] * v[c] * v[c];
        u_next[c] = u[c] + dt * (0.2f * lu - reaction + feed * (1 - u[c]));
        v_next[c] = v[c] + dt * (0.1f * lv + reaction - (feed + kill) * v[c]);""",
    )


def heat_3d(scale: Scale) -> Case:
    n = scale.extent(160, 384, power=3)
    return Case(
        {
            "next": output(n**3),
            "t": floats(n**3),
            "alpha": f32(0.1),
            "nx": i32(n),
            "ny": i32(n),
            "nz": i32(n),
        },
        (n, n, n),
        (32, 4, 2),
        """
        int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
        if (x >= nx || y >= ny || z >= nz) return;
        int c = (z*ny + y) * nx + x;
        if (x == 0 || y == 0 || z == 0 || x == nx - 1 || y == ny - 1 || z == nz - 1)
            next[c] = t[c];
        else
            next[c] = t[c] + alpha * (t[c - 1] + t[c + 1] + t[c - nx] + t[c + nx]
                                      + t[c - nx*ny] + t[c + nx*ny] - 6 * t[c]);""",
    )


def wave(scale: Scale) -> Case:
    """One leapfrog step of the acoustic wave equation, eighth order in space."""
    n = scale.extent(1280, 5632, power=2)
    return Case(
        {
            "next": output(n * n),
            "now": floats(n * n, -1, 1),
            "before": floats(n * n, -1, 1),
            "speed": floats(n * n, 1, 3),
            "weights": floats(5, -1, 1),
            "dt": f32(0.1),
            "radius": i32(4),
            "n": i32(n),
        },
        (n, n),
        (32, 8),
        """
        int x = get_global_id(0), y = get_global_id(1), c = y*n + x;
        if (x < radius || y < radius || x >= n - radius || y >= n - radius) return;
        float laplacian = 2 * weights[0] * now[c];
        for (int r = 1; r <= radius; r++)
            laplacian += weights[r] * (now[c - r] + now[c + r] + now[c - r*n] + now[c + r*n]);
        float courant = speed[c] * dt;
        next[c] = 2 * now[c] - before[c] + courant * courant * laplacian;""",
    )


def red_black_sor(scale: Scale) -> Case:
    n = scale.extent(2048, 7936, power=2)
    return Case(
        {
            "u": writable(floats(n * n)),
            "f": floats(n * n),
            "omega": f32(1.9),
            "colour": i32(0),
            "n": i32(n),
        },
        (n, n),
        (32, 8),
        """
        int x = get_global_id(0), y = get_global_id(1), c = y*n + x;
        if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1 || (x + y) % 2 != colour) return;
        float average = 0.25f * (u[c - 1] + u[c + 1] + u[c - n] + u[c + n] + f[c]);
        u[c] += omega * (average - u[c]);""",
    )


def diffusion_double(scale: Scale) -> Case:
    """Varying conductivity, averaged harmonically at the faces, with insulated walls."""
    n = scale.extent(1024, 4608, power=2)
    return Case(
        {
            "next": output(n * n, "double"),
            "u": doubles(n * n),
            "kappa": doubles(n * n, 0.5, 2),
            "dt": f64(0.05),
            "n": i32(n),
        },
        (n, n),
        None,
        """
        int x = get_global_id(0), y = get_global_id(1), c = y*n + x;
        double sum = 0;
        if (x > 0) sum += flux(u, kappa, c, c - 1);
        if (x < n - 1) sum += flux(u, kappa, c, c + 1);
        if (y > 0) sum += flux(u, kappa, c, c - n);
        if (y < n - 1) sum += flux(u, kappa, c, c + n);
        next[c] = u[c] + dt * sum;""",
        """
        double flux(const __global double *u, const __global double *kappa, int a, int b) {
            return 2 * kappa[a] * kappa[b] / (kappa[a] + kappa[b]) * (u[b] - u[a]);
        }""",
    )


KERNELS = gray_scott, heat_3d, wave, red_black_sor, diffusion_double
