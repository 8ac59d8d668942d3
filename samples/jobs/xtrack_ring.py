"""xtrack: 5,000 protons, for ten turns of a ring of 16 cells with sextupoles."""

import numpy as np
import xobjects as xo
import xtrack as xt


def make_job():
    context, rng = xo.ContextPyopencl(), np.random.default_rng(0)
    strengths = [[0, 0.3, 0.1], [0, -0.3, -0.1]] * 16
    cells = ((xt.Multipole(knl=knl), xt.Drift(length=2.0)) for knl in strengths)
    line = xt.Line(elements=[element for cell in cells for element in cell])
    line.build_tracker(_context=context)
    x, y = rng.normal(0, 1e-3, (2, 5000))

    def job():
        particles = xt.Particles(_context=context, p0c=1e9, x=x, y=y)
        line.track(particles, num_turns=10)
        return {"x": particles.x.get(), "y": particles.y.get()}

    return job
