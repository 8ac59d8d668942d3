"""Patches pyopencl so that programs, arguments and launches pass through launchopt."""

import atexit
import os
import sys

from ..settings import log

_WORKER = ["-P", "-m", "launchopt.tuning.worker"]  # which wants pyopencl as it is
_WORTH_SAVING = 0.05  # seconds of kernel time
_installed = False


def install() -> None:
    global _installed
    if _installed or sys.orig_argv[1:4] == _WORKER:
        return
    _installed = True
    try:
        from . import stock
    except AttributeError as error:
        log.warning("launchopt is off, because this pyopencl is not one that it knows: %s", error)
        return
    import pyopencl as cl

    from . import arguments, builds, dispatch, events
    from .fusion import entry
    from .fusion import hooks as fusion

    builds.install()
    arguments.install()
    events.install()
    fusion.install()
    enqueue = entry.delaying(dispatch.enqueue)
    cl.enqueue_nd_range_kernel = stock.core.enqueue_nd_range_kernel = enqueue
    atexit.register(_shut_down)


def _shut_down() -> None:
    from . import monitor, report, service
    from .family import families
    from .fusion.scheduler import scheduler

    service.stop()  # first, so that no search starts or goes on
    scheduler.release(learn=False)
    monitor.stop()
    for family in list(families.values()):
        if family.unsaved.cost > _WORTH_SAVING:
            family.save()
    report.save()
    if report.tallies or os.environ.get("LAUNCHOPT_REPORT"):
        report.write()
