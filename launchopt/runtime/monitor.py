"""Finds out which kernels take the time, by looking now and then at their latest events.

Sampling needs no profiling queue, and costs a launch one store.
"""

import os
import threading
import time

import pyopencl as cl

from ..settings import settings
from . import policy
from .events import is_pending
from .router import Route, quiet

_INTERVAL, _IDLE_INTERVAL = 0.02, 0.2
_RELOOK = 1.0  # seconds between looks at a kernel whose launches are no longer told apart
running: dict[Route, cl.Event] = {}
_thread: threading.Thread | None = None
_stop = threading.Event()
_inherited: list[cl.Event] = []


def start() -> None:
    global _thread
    if _thread is None:
        _thread = threading.Thread(target=_watch, name="launchopt-monitor", daemon=True)
        _thread.start()


def stop() -> None:
    _stop.set()
    if _thread is not None:
        _thread.join()
    running.clear()
    quiet.clear()


def _watch() -> None:
    last, interval = time.monotonic(), _INTERVAL
    while not _stop.wait(interval):
        elapsed, last = min(time.monotonic() - last, 2 * _IDLE_INTERVAL), time.monotonic()
        interval = _INTERVAL if running else min(2 * interval, _IDLE_INTERVAL)
        busy = []
        for route in list(running):
            if (event := running.pop(route, None)) is not None and is_pending(event):
                running.setdefault(route, event)
                busy.append(route)
        for route in busy:
            _charge(route, elapsed / len(busy))
        quiet.clear()


def _charge(route: Route, seconds: float) -> None:
    router, site = route.router, route.site
    if router is None or (family := router.family) is None:
        return
    speedup = site.launcher.variant.speedup if site and site.launcher else 1.0
    for account in (family.unsaved, policy.process):
        account.cost += seconds
        account.saved += seconds * (speedup - 1)
    if settings().mode != "background" or not policy.allowance(family.account):
        return
    if route.geometry is None:
        if time.monotonic() > router.table.made + _RELOOK:
            router.reset()
    elif site is None or site.searchable:
        route.wanted = route.attentive = family.wanted = True


def _forget() -> None:
    global _thread, _stop
    _thread, _stop = None, threading.Event()
    _inherited.extend(running.values())  # the driver's threads are gone, so these are left alone
    running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
