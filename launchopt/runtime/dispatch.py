"""The path of every launch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyopencl as cl

from .._activation import switch
from ..passes.errors import Declined
from ..settings import log, settings
from . import events, monitor, service
from .arguments import Values, state_of
from .monitor import running
from .router import Route, Site, router_of
from .stock import enqueue as stock_enqueue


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
                router = state.router
                route = router.routes[sizes, local, offset, g_times_l, router.scalars(state.values)]
            except (AttributeError, KeyError, TypeError):
                route = _find_route(queue, kernel, (sizes, local, offset, g_times_l))
        if route is None:
            return stock_enqueue(
                queue, kernel, sizes, local, offset, wait_for, g_times_l, allow_empty_ndrange
            )
        event = None
        if route.attentive:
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
        state = state_of(kernel)
        router = state.router or router_of(kernel, queue)
        monitor.start()
        # An iterator would be used up before pyopencl saw it.
        plain = all(each is None or hasattr(each, "__len__") for each in sizes[:3])
        return router.route(sizes, state.values) if plain else router.idle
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
        if len(values) != router.count or None in values.values():
            router.tally.reason = (
                "it takes shared virtual memory, or an argument of an unknown type"
            )
            return None, wait_for
        range(
            sum(sizes[0]) + sum(sizes[1] or ()) + sum(sizes[2] or ())
        )  # 8.0 == 8, but is an error
        wait_for = None if wait_for is None else list(wait_for)
        site = router.site(route, values)
        if site.searchable:
            wait_for = _record(route, site, queue, values, wait_for)
            if settings().mode == "sync":
                site = router.site(router.route(sizes, values), values)
        route.wanted = False
        if site.launcher is None:
            route.attentive = router.family.has_variants or settings().mode == "sync"
            return None, wait_for
        event = site.launcher.launch(queue, values, route.geometry, wait_for)
    except Exception:  # the original runs, and raises stock's own error if there is one
        log.debug("%s runs as stock", router.family.name, exc_info=True)
        return None, wait_for
    router.tally.count(site.launcher.variant)
    return event, wait_for


def _record(route: Route, site: Site, queue: Any, values: Values, wait_for: Any) -> Any:
    """Returns what the launch must now wait for."""
    assert route.router and route.router.family and route.geometry
    family, mode = route.router.family, settings().mode
    early = mode == "background" and not route.wanted
    if mode == "cached" or (mode == "sync" and not events.gate_is_open()):
        return wait_for
    if (early and not service.wants_early(family, site.signature)) or service.is_queued(family):
        return wait_for
    try:
        request = service.Request.record(
            route.router, site, route.geometry, queue, values, wait_for, early
        )
    except (Declined, cl.MemoryError) as reason:
        family.refused[site.signature] = str(reason)
        family.reroute()
        return wait_for
    if request is None:
        return wait_for
    if mode == "sync":
        service.search(request, blocking=True)
    else:
        service.submit(request, early)
    return [*(wait_for or ()), *request.snapshot.events]
