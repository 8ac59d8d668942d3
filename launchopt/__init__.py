"""A launch-time specializer for pyopencl: the same bits, sooner.

Importing it starts noting what programs are built from. It does not import pyopencl.
"""

import os

from . import _activation
lazy from .placement.choice import best_device
lazy from .runtime.api import Kernel, enqueue_nd_range_kernel, report, wait

__version__ = "0.1.0"
__all__ = [
    "Kernel",
    "best_device",
    "disable",
    "enable",
    "enqueue_nd_range_kernel",
    "include_dir",
    "report",
    "wait",
]


def enable() -> None:
    """Specialize every kernel of this process, as `LAUNCHOPT=1` does."""
    _activation.switch.on = True


def disable() -> None:
    """Run plain `pyopencl.Kernel` objects as stock again."""
    _activation.switch.on = False


def include_dir() -> str:
    """The folder for `-I` that holds launchopt/local.h."""
    return os.path.join(os.path.dirname(__file__), "include")


_activation.watch_for_pyopencl()
