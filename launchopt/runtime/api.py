"""The public names that need pyopencl."""

from typing import Any

from . import report as reports
from . import service
from .dispatch import Kernel, enqueue_always
from .fusion import entry, watch
from .fusion.scheduler import scheduler

__all__ = ["Kernel", "enqueue_nd_range_kernel", "report", "wait"]

enqueue_nd_range_kernel = entry.delaying(enqueue_always)


def report() -> dict[str, Any]:
    """One row for each kernel launched so far, as `LAUNCHOPT_REPORT` gets at exit."""
    scheduler.release()
    return reports.report()


def wait() -> None:
    """Search every launch that has been recorded, and return when those searches have settled."""
    scheduler.release()
    service.wait()
    watch.settle()
