"""Remembers, for each way that a kernel is launched in one context, what to do about it."""

import operator
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyopencl as cl

from ..history import Signature, Variant
from ..passes.facts import Pointer
from ..recording import Geometry
from ..settings import log, settings
from . import cores, memory, policy, private, stock
from .arguments import State, Values, packed_places, scalars_of
from .family import Family
from .launcher import Launcher
from .report import Tally

_MOST_ROUTES = 2048
_MOST_IDLE_ROUTES = 64  # while there is no variant, telling more of them apart gains nothing


class Site(NamedTuple):
    """A route whose buffers lie in one particular way."""

    pointers: tuple[Pointer, ...]
    signature: Signature
    launcher: Launcher | None
    searchable: bool


class Route:
    """Launches with one NDRange and the same `scalars`. Without a geometry, any launches."""

    def __init__(
        self,
        tally: Tally,
        router: Router | None = None,
        geometry: Geometry | None = None,
        scalars: dict[int, bytes] | None = None,
    ) -> None:
        self.tally, self.router, self.geometry = tally, router, geometry
        self.scalars = scalars or {}
        self.attentive = False  # whether a launch needs more than counting
        self.promising = False  # whether some layout of its buffers may have a variant
        self.wanted = False  # its next launch is to be recorded and searched
        self.site: Site | None = None  # the latest one
        self.sites: dict[object, Site] = {}

    def relax(self) -> None:
        if self.wanted and self.router and self.router.family:
            self.router.family.wanted = False
        self.wanted, self.attentive = False, self.promising


class Table:
    """Routes, with the way that their keys are made. Other threads replace the two as one."""

    def __init__(self, indices: Sequence[int] | None, only: Route | None = None) -> None:
        self.provisional = indices is None  # made before any launch, so it never gets a route
        self.indices = indices = indices or ()
        self.scalars: Callable[[Values], object] = operator.itemgetter(*indices) if indices else len
        self.routes: dict[object, Route] = {}
        self.only = only  # stands for every launch, which spares making a key
        self.made = time.monotonic()
        # By arguments that were not copied. That is no proof, so it only ever chooses the original.
        self.glanced: dict[object, Route] = {}
        self.glance: Callable[[tuple[Any, ...]], object] = len

    def remember(self, sizes: tuple[Any, ...], packed: tuple[Any, ...], route: Route) -> None:
        if not 0 < len(self.glanced) < _MOST_ROUTES:
            places = [place for index, _, place in packed_places(packed) if index in self.indices]
            if len(places) < len(self.indices):
                return
            self.glance, self.glanced = operator.itemgetter(*places) if places else len, {}
        self.glanced[*sizes, self.glance(packed)] = route


# Lazy kernels whose glanced routes can be taken with no further question. The monitor empties
# this at every look, so that whatever has changed is soon noticed.
quiet: dict[State, Table] = {}


class Router:
    def __init__(
        self, tally: Tally, family: Family | None, kernel: cl.Kernel, device: cl.Device
    ) -> None:
        self.tally, self.family, self.device = tally, family, device
        self.context, self.count = kernel.context, kernel.num_args
        self._idle = Route(tally)
        self._scalars: dict[int, bytes] | None = None  # of the first launch
        self._launchers: dict[str, Launcher | None] = {}
        self.reset()

    def reset(self) -> Table:
        family, scalars = self.family, self._scalars
        cached = settings().mode == "cached"
        if family is None or family.history.declined or (cached and not family.has_variants):
            table = Table((), self._idle)
        else:
            table = Table(None if scalars is None else family.bound_indices(scalars))
        self.table = table
        quiet.clear()
        return table

    def route(self, sizes: tuple[Any, ...], values: Values) -> Route:
        family, table = self.family, self.table
        # Asked of the table, since a reset in another thread can land after the first launch's.
        if table.provisional and len(values) == self.count:
            self._scalars = scalars_of(values)
            table = self.reset()
        # An iterator would be used up before pyopencl saw it.
        plain = all(each is None or hasattr(each, "__len__") for each in sizes[:3])
        if table.only or family is None or not plain or len(values) != self.count:
            return table.only or self._idle
        key = (*map(_hashable, sizes), table.scalars(values))
        if route := table.routes.get(key):
            return route
        if len(table.routes) >= _MOST_ROUTES:
            table.routes.clear()
        geometry, scalars = Geometry.parse(*sizes), {i: values[i] for i in table.indices}
        known = all(type(value) is bytes for value in scalars.values())
        route = self._new_route(family, geometry, scalars) if geometry and known else self._idle
        table.routes[key] = route
        idle = not (family.has_variants or family.wanted or settings().mode == "sync")
        if idle and len(table.routes) > _MOST_IDLE_ROUTES:
            table.only = Route(self.tally, self)
        return route

    def _new_route(self, family: Family, geometry: Geometry, scalars: dict[int, bytes]) -> Route:
        family.observe(geometry, scalars)
        route, mode = Route(self.tally, self, geometry, scalars), settings().mode
        route.promising = mode == "sync" or family.may_serve(geometry, scalars)
        route.wanted = mode == "background" and (
            family.wanted or policy.allowance(family.account) > 0
        )
        early = mode == "background" and family.early_recordings < policy.FEW_VALUES
        route.attentive = route.promising or route.wanted or early
        return route

    def site(self, route: Route, values: Values) -> Site:
        handles = {index: value for index, value in values.items() if type(value) is int}
        key = memory.layout(handles)
        if (site := route.sites.get(key)) is None:
            site = route.sites[key] = self._new_site(route, handles)
        route.site = site
        return site

    def _new_site(self, route: Route, handles: dict[int, int]) -> Site:
        assert self.family and route.geometry
        family, mode = self.family, settings().mode
        pointers = memory.pointer_facts({i: memory.extent(h) for i, h in handles.items()})
        signature = family.signature(route.geometry, route.scalars, pointers)
        entry = family.best_entry(signature, route.geometry, route.scalars)
        launcher = self._launcher(entry.variant) if entry.variant else None
        launches = len(family.program.chain.links) if family.program.chain else 1
        if launcher and entry.seconds > cores.WORTH_SPREADING * launches:
            cores.spread(self.context, self.device)
        elif launcher is None:
            self.tally.reason = family.refused.get(signature) or entry.reason or self.tally.reason
        searchable = mode != "cached" and family.search_seconds(signature, mode == "sync") > 0
        return Site(pointers, signature, launcher, searchable)

    def _launcher(self, variant: Variant) -> Launcher | None:
        assert self.family
        family, key = self.family, variant.binary
        if key not in self._launchers:
            if (binary := family.binary(variant)) is None:  # evicted or damaged
                family.forget_binary(key)
                return None
            try:
                options = " ".join(family.program.code_options)
                program = stock.load_binary(self.context, self.device, binary, options)
                kind = private.TableLauncher if variant.plan.tables else Launcher
                self._launchers[key] = kind(variant, cl.Kernel(program, family.name))
            except cl.Error as error:
                log.info("%s: cannot load its variant: %s", family.name, error)
                self.tally.reason = "the driver refuses its variant"
                self._launchers[key] = None
                family.forget_binary(key)
        return self._launchers[key]


def _hashable(size: Any) -> Any:
    return size if size is None or isinstance(size, int) else tuple(size)
