"""Gives each of PoCL's threads a core of its own.

Linux often wakes them on one core and moves them apart only at its next tick, by when a variant
has ended at half its speed. POCL_AFFINITY=1 is no safe default: it ignores the process's own
cores, and child processes inherit it.
"""

import ctypes
import os
import threading
from contextlib import suppress

import pyopencl as cl

from . import stock

WORTH_SPREADING = 5e-4  # seconds of a stock launch; with shorter ones, Python needs a core
_PATIENCE = 0.05  # seconds for all the threads to come free
_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_attempts = [None] * 3


def spread(context: cl.Context, device: cl.Device) -> None:
    """Only where there is a thread for every core, so that no core gets more than it had."""
    if not (_attempts and hasattr(os, "sched_setaffinity")) or "POCL_AFFINITY" in os.environ:
        return
    cores = sorted(os.sched_getaffinity(0))
    native = device.execution_capabilities & cl.device_exec_capabilities.NATIVE_KERNEL
    pocl = device.platform.name == "Portable Computing Language"
    if not (pocl and native and 1 < len(cores) == device.max_compute_units):
        return
    del _attempts[-1:]
    meeting = threading.Barrier(len(cores), _attempts.clear, _PATIENCE)

    def pin(_: object) -> None:
        with suppress(threading.BrokenBarrierError, OSError):
            os.sched_setaffinity(0, {cores[meeting.wait()]})  # waiting, it can take no second task

    enqueue = ctypes.CDLL(stock.core.__file__).clEnqueueNativeKernel  # pyopencl does not wrap it
    task = _Task(pin)
    queues = [cl.CommandQueue(context, device) for _ in cores]
    for queue in queues:
        enqueue(ctypes.c_void_p(stock.queue_handle(queue)), task, *[None] * 8)
    for queue in queues:
        stock.finish(queue)
