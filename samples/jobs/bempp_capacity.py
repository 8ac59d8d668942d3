"""bempp-cl: the Laplace single-layer matrix of a sphere of 2,048 triangles, and its potential."""

import bempp_cl.api as bempp
import numpy as np


def make_job():
    bempp.DEFAULT_DEVICE_INTERFACE = "opencl"
    space = bempp.function_space(bempp.shapes.regular_sphere(4), "DP", 0)
    charge = bempp.GridFunction(space, coefficients=np.ones(space.global_dof_count))
    points = 2 + np.random.default_rng(0).random((3, 2000))

    def job():
        matrix = bempp.operators.boundary.laplace.single_layer(space, space, space).weak_form()
        field = bempp.operators.potential.laplace.single_layer(space, points) * charge
        return {"matrix": matrix.to_dense(), "field": field}

    return job
