"""The public names that need pyopencl."""

from .dispatch import Kernel
from .dispatch import enqueue_always as enqueue_nd_range_kernel
from .report import report
from .service import wait

__all__ = ["Kernel", "enqueue_nd_range_kernel", "report", "wait"]
