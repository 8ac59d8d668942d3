"""Decides whether to record a launch, and where the recording goes."""

from typing import Any

import pyopencl as cl

from ..passes.errors import Declined
from ..settings import settings
from . import events, reserve, service
from .arguments import Values, scalars_of
from .request import Request
from .router import Route, Site
from .snapshot import Layout


def record(
    route: Route, site: Site, queue: cl.CommandQueue, values: Values, wait_for: Any
) -> list[cl.Event]:
    """Returns the copies that the launch must wait for. In `sync` mode, this searches too."""
    assert route.router and route.router.family and route.geometry
    family, mode = route.router.family, settings().mode
    early = mode == "background" and not route.wanted
    if (mode == "sync" and not events.gate_is_open()) or service.is_queued(family):
        return []
    if early and not reserve.wants(family, site.signature):
        return []
    family.early_recordings += early
    try:
        layout = Layout(values, route.router.device)
        if early and not reserve.has_room(sum(layout.sizes)):
            family.missed = True
            return []
        layout.require_room()
        snapshot = layout.take(queue, wait_for)
    except (Declined, cl.MemoryError) as reason:
        family.refuse(site.signature, str(reason))
        return []
    request = Request(family, route.geometry, scalars_of(values), site.pointers, snapshot)
    if early:
        reserve.add(request)
    elif mode == "background":
        service.submit(request)
    elif events.finish(snapshot.events):
        service.search(request, blocking=True)
    return snapshot.events
