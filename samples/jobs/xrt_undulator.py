"""xrt: the Stokes parameters of an undulator's radiation, at 20 energies and 41x41 angles."""

import numpy as np
from xrt.backends.raycing.sources import Undulator


def make_job():
    source = Undulator(
        eE=3.0, eI=0.5, period=18.5, n=108, K=0.52, eMin=3900, eMax=4250,
        xPrimeMax=0.03, zPrimeMax=0.03, gNodes=32, targetOpenCL=(0, 0),
    )  # fmt: skip
    energies, angles = np.linspace(3900, 4250, 20), np.linspace(-30e-6, 30e-6, 41)

    def job():
        found = source.intensities_on_mesh(energies, angles, angles)
        return dict(zip(("intensity", "linear", "diagonal", "circular"), found, strict=True))

    return job
