"""compyle: the velocities of 4,000 point vortices, a step, and the kinetic energy."""

import numpy as np
from compyle.api import Elementwise, Reduction, annotate, declare, wrap


@annotate(int="i, count", gdoublep="x, y, strength, u, v")
def velocity(i, x, y, strength, u, v, count):
    j = declare("int")
    across = 0.0
    up = 0.0
    for j in range(count):
        dx = x[i] - x[j]
        dy = y[i] - y[j]
        factor = strength[j] / (dx * dx + dy * dy + 1e-4)
        across -= factor * dy
        up += factor * dx
    u[i] = across
    v[i] = up


@annotate(i="int", u="gdoublep", v="gdoublep", return_="double")
def energy(i, u, v):
    return u[i] * u[i] + v[i] * v[i]


def make_job():
    count, backend = 4000, "opencl"
    x, y, strength, u, v = wrap(*np.random.default_rng(0).random((5, count)), backend=backend)
    induce = Elementwise(velocity, backend=backend)
    total = Reduction("a+b", map_func=energy, backend=backend)

    def job():
        induce(x, y, strength, u, v, count)
        return {"energy": np.array(total(u, v)), "u": u.get(), "v": v.get()}

    return job
