"""Remembers, for each way that a kernel is launched in one context, what to do about it."""

from __future__ import annotations

import operator
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyopencl as cl

from .. import storage
from ..devices import identify
from ..history import Signature, Variant
from ..passes.facts import Pointer
from ..recording import Geometry
from ..settings import log, settings
from . import memory, policy, stock
from .arguments import Values, state_of
from .builds import program_of
from .family import Family, family_of
from .launcher import Launcher
from .report import Tally, tally_for

_MOST_ROUTES = 2048
_routers: weakref.WeakValueDictionary[object, Router] = weakref.WeakValueDictionary()
# Kept for programs that are dropped and built again. They keep their context alive.
_recent: deque[Router] = deque(maxlen=512)


@dataclass(frozen=True)
class Site:
    """A route whose buffers lie in one particular way."""

    pointers: tuple[Pointer, ...]
    signature: Signature
    launcher: Launcher | None
    searchable: bool


class Route:
    """Launches with one NDRange and the same scalars, as far as those are bound."""

    def __init__(
        self, tally: Tally, router: Router | None = None, geometry: Geometry | None = None
    ) -> None:
        self.tally, self.router, self.geometry = tally, router, geometry
        self.attentive = False  # whether a launch needs more than counting
        self.wanted = False
        self.site: Site | None = None  # the latest one
        self.sites: dict[object, Site] = {}


class Router:
    def __init__(
        self, tally: Tally, family: Family | None, kernel: cl.Kernel, device: cl.Device
    ) -> None:
        self.tally, self.family, self.device = tally, family, device
        self.context, self.count = kernel.context, kernel.num_args
        self.idle = Route(tally)
        self._launchers: dict[str, Launcher | None] = {}
        self.reset()

    def reset(self) -> None:
        self.routes: dict[object, Route] = {}
        self.scalars: Callable[[Values], object] = len
        self._indices: list[int] | None = None

    def route(self, sizes: tuple[Any, ...], values: Values) -> Route:
        family = self.family
        if family is None or family.history.declined or len(values) != self.count:
            return self.idle
        if (indices := self._indices) is None:
            self._indices = indices = family.bound_indices(values)
            self.routes, self.scalars = {}, operator.itemgetter(*indices) if indices else len
        routes, key = self.routes, (*map(_hashable, sizes), self.scalars(values))
        if key in routes:
            return routes[key]
        if (geometry := Geometry.parse(*sizes)) is None:
            return self.idle
        family.observe(geometry, {index: values[index] for index in indices})
        if len(routes) >= _MOST_ROUTES:
            routes.clear()
        route = routes[key] = Route(self.tally, self, geometry)
        mode = settings().mode
        route.wanted = mode == "background" and (
            family.wanted or policy.allowance(family.account) > 0
        )
        early = mode == "background" and family.early_recordings < policy.FEW_VALUES
        route.attentive = family.has_variants or route.wanted or early or mode == "sync"
        return route

    def site(self, route: Route, values: Values) -> Site:
        handles = {index: value for index, value in values.items() if type(value) is int}
        key = memory.layout(handles)
        if (site := route.sites.get(key)) is None:
            assert self.family and route.geometry
            family, scalars = self.family, scalars_of(values)
            pointers = memory.pointer_facts({i: memory.extent(h) for i, h in handles.items()})
            signature = family.signature(route.geometry, scalars, pointers)
            entry = family.best_entry(
                signature, route.geometry, {i: scalars[i] for i in family.bound_indices(scalars)}
            )
            launcher = self._launcher(entry.variant) if entry.variant else None
            if launcher is None:
                self.tally.reason = (
                    family.refused.get(signature) or entry.reason or self.tally.reason
                )
            blocking = settings().mode == "sync"
            site = Site(pointers, signature, launcher, family.may_search(signature, blocking))
            route.sites[key] = site
        route.site = site
        return site

    def _launcher(self, variant: Variant) -> Launcher | None:
        assert self.family
        if variant.binary not in self._launchers:
            self._launchers[variant.binary] = None
            try:
                binary = storage.store().get_bytes(variant.binary)
                if binary is None:  # evicted or damaged, so it is searched for again
                    del self._launchers[variant.binary]
                    self.family.save(lambda history: history.without_binary(variant.binary))
                    return None
                options = " ".join(self.family.program.code_options)
                program = stock.load_binary(self.context, self.device, binary, options)
                self._launchers[variant.binary] = Launcher(
                    variant, cl.Kernel(program, self.family.name)
                )
            except cl.Error as error:
                log.info("%s: cannot load its variant: %s", self.family.name, error)
                self.tally.reason = "the driver refuses its variant"
        return self._launchers[variant.binary]


def scalars_of(values: Values) -> dict[int, bytes]:
    return {index: value for index, value in values.items() if type(value) is bytes}


def _hashable(size: Any) -> Any:
    return size if size is None or isinstance(size, bool | int) else tuple(size)


def router_of(kernel: cl.Kernel, queue: cl.CommandQueue) -> Router:
    state, context = state_of(kernel), kernel.context
    devices, name, program = context.devices, kernel.function_name, program_of(kernel)
    device = devices[0] if len(devices) == 1 else queue.device
    reason = None
    if state.exposed:
        reason = "other code holds its handle"
    elif program is None:
        reason = "launchopt did not see it built from source"
    key = reason or (program and program.digest), name, context.int_ptr, device.int_ptr
    if (router := _routers.get(key)) is None:
        family = family_of(program, name, identify(device)) if program and not reason else None
        tally = family.tally if family else tally_for(f"{name}: {reason}", name, reason)
        router = _routers[key] = Router(tally, family, kernel, device)
        if family:
            family.routers.add(router)
        if _recent and _recent[-1].context != context:
            _recent.clear()
        _recent.append(router)
    state.router = router if len(devices) == 1 else None
    return router
