"""Lattice models, all with periodic boundaries."""

import numpy as np

from .case import Case
from .parameters import Buffer, floats, integers, output
from .sizes import Scale

i32, u32, f32 = np.int32, np.uint32, np.float32


def boltzmann(scale: Scale) -> Case:
    """D2Q9: pull from the neighbours, then collide, or bounce back at an obstacle."""
    n = scale.extent(608, 2592, power=2)
    return Case(
        {
            "next": output(9 * n * n),
            "cells": floats(9 * n * n, 0.08, 0.14),
            "solid": Buffer("uchar", lambda rng: (rng.random(n * n) < 0.02).astype(np.uint8)),
            "omega": f32(1.6),
            "nx": i32(n),
            "ny": i32(n),
        },
        (n, n),
        (32, 4),
        """
        int x = get_global_id(0), y = get_global_id(1), c = y*nx + x;
        if (x >= nx || y >= ny) return;
        float f[9], density = 0, ux = 0, uy = 0;
        for (int q = 0; q < 9; q++) {
            f[q] = cells[q*nx*ny + (y - cy[q] + ny) % ny * nx + (x - cx[q] + nx) % nx];
            density += f[q];
            ux += cx[q] * f[q];
            uy += cy[q] * f[q];
        }
        if (solid[c]) {
            for (int q = 0; q < 9; q++) next[q*nx*ny + c] = f[opposite[q]];
            return;
        }
        ux /= density;
        uy /= density;
        for (int q = 0; q < 9; q++) {
            float u = 3 * (cx[q] * ux + cy[q] * uy);
            float balance = weight[q] * density * (1 + u + 0.5f*u*u - 1.5f * (ux*ux + uy*uy));
            next[q*nx*ny + c] = f[q] + omega * (balance - f[q]);
        }""",
        """
        __constant int cx[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
        __constant int cy[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
        __constant int opposite[9] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
        __constant float weight[9] = {4.f/9, 1.f/9, 1.f/9, 1.f/9, 1.f/9,
                                      1.f/36, 1.f/36, 1.f/36, 1.f/36};""",
    )


def ising(scale: Scale) -> Case:
    """A Metropolis sweep over one colour of the chequerboard."""
    n = scale.extent(1280, 9216, power=2)
    return Case(
        {
            "spins": Buffer(
                "char", lambda rng: 2 * rng.integers(2, size=n * n, dtype=np.int8) - 1, const=False
            ),
            "seeds": Buffer("uint", lambda rng: rng.integers(1, 1 << 32, n * n, u32), const=False),
            "beta": f32(0.4),
            "colour": i32(0),
            "n": i32(n),
        },
        (n, n),
        (32, 8),
        """
        int x = get_global_id(0), y = get_global_id(1), c = y*n + x;
        // With an odd side, the last row and column would touch their own colour across the edge.
        int even = n - n % 2;
        if (x >= even || y >= even || (x + y) % 2 != colour) return;
        int around = spins[y*n + (x + 1) % n] + spins[y*n + (x + n - 1) % n]
                   + spins[(y + 1) % n * n + x] + spins[(y + n - 1) % n * n + x];
        int cost = 2 * spins[c] * around;
        uint r = seeds[c];
        r ^= r << 13; r ^= r >> 17; r ^= r << 5;
        seeds[c] = r;
        if (cost <= 0 || r * 0x1p-32f < exp(-beta * cost)) spins[c] = -spins[c];""",
    )


def life(scale: Scale) -> Case:
    n = scale.extent(1024, 10240, power=2)
    return Case(
        {
            "next": output(n * n, "uchar"),
            "cells": integers(n * n, 2, "uchar"),
            "w": i32(n),
            "h": i32(n),
        },
        (n, n),
        None,
        """
        int x = get_global_id(0), y = get_global_id(1), alive = 0;
        for (int dy = -1; dy <= 1; dy++)
            for (int dx = -1; dx <= 1; dx++)
                if (dx || dy) alive += cells[(y + dy + h) % h * w + (x + dx + w) % w];
        next[y*w + x] = alive == 3 || (alive == 2 && cells[y*w + x]);""",
    )


KERNELS = boltzmann, ising, life
