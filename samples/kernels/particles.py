"""Forces between particles, and their motion."""

import numpy as np
from numpy.typing import NDArray

from .case import Case
from .parameters import Buffer, floats, writable
from .sizes import Scale

i32, f32 = np.int32, np.float32


def nbody_float4(scale: Scale) -> Case:
    """The fourth component of a position is the mass."""
    n = scale.extent(3072, 49152, power=2)
    return Case(
        {
            "acceleration": writable(floats(4 * n, ctype="float4")),
            "bodies": floats(4 * n, ctype="float4"),
            "softening": f32(0.01),
            "n": i32(n),
        },
        (n,),
        (64,),
        """
        int i = get_global_id(0);
        if (i >= n) return;
        float4 own = bodies[i], sum = 0;
        for (int j = 0; j < n; j++) {
            float4 d = bodies[j] - own;
            d.w = 0;
            float inverse = 1 / sqrt(d.x*d.x + d.y*d.y + d.z*d.z + softening);
            sum += bodies[j].w * inverse * inverse * inverse * d;
        }
        acceleration[i] = sum;""",
    )


def lennard_jones(scale: Scale) -> Case:
    """Atoms near the sites of a cubic lattice, each with a list of up to 64 neighbours."""
    n, most, side = scale.extent(40_000, 1_600_000), 64, 32

    def positions(rng: np.random.Generator) -> NDArray[np.float32]:
        i = np.arange(n)
        sites = np.stack([i % side, i // side % side, i // side**2, 0 * i], axis=1)
        return (1.1 * sites + rng.uniform(-0.1, 0.1, (n, 4))).astype(f32).ravel()

    def neighbours(rng: np.random.Generator) -> NDArray[np.int32]:
        shifts = np.mgrid[-2:3, -2:3, -2:3].reshape(3, -1).T
        nearest = shifts[np.argsort((shifts**2).sum(axis=1), kind="stable")[1 : most + 1]]
        steps = (nearest @ [1, side, side**2]).astype(i32)
        table = (np.arange(n, dtype=i32) + steps[:, None]) % i32(n)
        return rng.permuted(table, axis=0, out=table).ravel()

    return Case(
        {
            "force": writable(floats(4 * n, ctype="float4")),
            "position": Buffer("float4", positions),
            "neighbours": Buffer("int", neighbours),
            "counts": Buffer("int", lambda rng: rng.integers(48, most + 1, n, dtype=i32)),
            "cutoff": f32(2.5),
            "n": i32(n),
        },
        (n,),
        (128,),
        """
        int i = get_global_id(0);
        if (i >= n) return;
        float3 own = position[i].xyz, sum = 0;
        for (int j = 0; j < counts[i]; j++) {
            float3 d = own - position[neighbours[j*n + i]].xyz;
            float r2 = d.x*d.x + d.y*d.y + d.z*d.z;
            if (r2 < cutoff * cutoff) {
                float inverse2 = 1 / r2, inverse6 = inverse2 * inverse2 * inverse2;
                sum += 24 * inverse2 * inverse6 * (2 * inverse6 - 1) * d;
            }
        }
        force[i] = (float4)(sum, 0);""",
    )


def particle_push(scale: Scale) -> Case:
    """An array of structs, turned by a magnetic field inside reflecting walls."""
    n = scale.extent(1 << 21, 1 << 24)
    return Case(
        {
            "particles": writable(floats(7 * n, 0.01, 1, ctype="Particle")),
            "field": f32(2),
            "dt": f32(0.02),
            "box": f32(1),
            "n": i32(n),
        },
        (n,),
        (128,),
        """
        int i = get_global_id(0);
        if (i >= n) return;
        Particle p = particles[i];
        float t = 0.5f * p.charge * field * dt, s = 2 * t / (1 + t*t);
        float ux = p.vx + p.vy * t, uy = p.vy - p.vx * t;
        p.vx += uy * s;
        p.vy -= ux * s;
        move(&p.x, &p.vx, dt, box);
        move(&p.y, &p.vy, dt, box);
        move(&p.z, &p.vz, dt, box);
        particles[i] = p;""",
        """
        typedef struct { float x, y, z, vx, vy, vz, charge; } Particle;

        void move(float *x, float *v, float dt, float box) {
            *x += *v * dt;
            if (*x < 0) { *x = -*x; *v = -*v; }
            else if (*x > box) { *x = 2*box - *x; *v = -*v; }
        }""",
    )


KERNELS = nbody_float4, lennard_jones, particle_push
