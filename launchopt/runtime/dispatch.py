"""The path of every launch."""

from collections.abc import Callable
from operator import index
from typing import Any

import pyopencl as cl

from .._activation import switch
from ..settings import log, settings
from . import monitor, recorder
from .arguments import state_of
from .monitor import running
from .router import Route
from .routers import router_of
from .stock import enqueue as stock_enqueue

_UNKNOWN_ARGUMENT = "it takes shared virtual memory, or an argument of an unknown type"


class Kernel(cl.Kernel):
    """A `pyopencl.Kernel` that is specialized whether or not launchopt is enabled."""


def _entry_point(always: bool) -> Callable[..., cl.Event]:
    def enqueue_nd_range_kernel(
        queue: Any,
        kernel: Any,
        global_work_size: Any,
        local_work_size: Any,
        global_work_offset: Any = None,
        wait_for: Any = None,
        g_times_l: Any = False,
        allow_empty_ndrange: Any = False,
    ) -> Any:
        """As `pyopencl.enqueue_nd_range_kernel`, running a faster variant where there is one."""
        sizes, local, offset = global_work_size, local_work_size, global_work_offset
        route = None
        if switch.on or always or isinstance(kernel, Kernel):
            try:
                state = kernel._launchopt
                table = state.router.table
                lazy = state.objects is not None
                values = state.current() if lazy else state.values
                if (route := table.only) is None:
                    route = table.routes[sizes, local, offset, g_times_l, table.scalars(values)]
                    if lazy and not route.attentive:
                        table.remember((sizes, local, offset), state.packed, route)
            except AttributeError, LookupError, TypeError:
                route = _find_route(queue, kernel, (sizes, local, offset, g_times_l))
        elif hasattr(kernel, "_launchopt") and kernel._launchopt.lazy:
            kernel._launchopt.objects = ()
        if route is None:
            return stock_enqueue(
                queue, kernel, sizes, local, offset, wait_for, g_times_l, allow_empty_ndrange
            )
        event = None
        # pyopencl refuses flags that are not bools.
        if route.attentive and type(g_times_l) is type(allow_empty_ndrange) is bool:
            event, wait_for = _attend(
                route, queue, kernel, (sizes, local, offset, g_times_l), wait_for
            )
        if event is None:
            event = stock_enqueue(
                queue, kernel, sizes, local, offset, wait_for, g_times_l, allow_empty_ndrange
            )
        route.tally.launches += 1
        running[route] = event
        return event

    return enqueue_nd_range_kernel


enqueue = _entry_point(always=False)
enqueue_always = _entry_point(always=True)


def _find_route(queue: Any, kernel: Any, sizes: tuple[Any, ...]) -> Route | None:
    try:
        values = (state := state_of(kernel)).current()
        router = state.router or router_of(kernel, queue)
        monitor.start()
        return router.route(sizes, values)
    except Exception:  # pyopencl is about to say what is wrong, if anything is
        log.debug("cannot route a launch", exc_info=True)
        return None


def _attend(
    route: Route, queue: Any, kernel: Any, sizes: tuple[Any, ...], wait_for: Any
) -> tuple[Any, Any]:
    """Record the launch or run its variant. Returns the variant's event, and the wait list."""
    router, values = route.router, kernel._launchopt.values
    assert router and router.family and route.geometry
    try:
        if len(values) != router.count:
            return None, wait_for
        if None in values.values():
            router.tally.reason = _UNKNOWN_ARGUMENT
            route.relax()
            return None, wait_for
        index(sum(sizes[0]) + sum(sizes[1] or ()) + sum(sizes[2] or ()))  # 8.0 == 8, but raises
        wait_for = None if wait_for is None else list(wait_for)
        site = router.site(route, values)
        if site.searchable:
            if copies := recorder.record(route, site, queue, values, wait_for):
                wait_for = [*(wait_for or ()), *copies]
            if settings().mode == "sync" and (fresh := router.route(sizes, values)).geometry:
                site = router.site(fresh, values)
        if route.wanted or site.launcher is None:
            route.relax()
        if site.launcher is None:
            return None, wait_for
        event = site.launcher.launch(queue, kernel, values, route.geometry, wait_for)
    except Exception:  # the original runs, and raises stock's own error if there is one
        log.debug("%s runs as stock", router.family.name, exc_info=True)
        return None, wait_for
    router.tally.count(site.launcher.variant)
    return event, wait_for
