"""Finds a kernel's router by content, so that a rebuilt program gets its variants back at once."""

import weakref
from collections import deque

import pyopencl as cl

from ..devices import identify
from . import reserve
from .arguments import state_of
from .builds import program_of
from .family import family_of
from .report import tally_for
from .router import Router

# What is kept for a context keeps it alive, and on a GPU a context is large.
_MOST_CONTEXTS = 2
_MOST_KEPT = 512
_routers: weakref.WeakValueDictionary[object, Router] = weakref.WeakValueDictionary()
_kept: dict[cl.Context, deque[Router]] = {}


def router_of(kernel: cl.Kernel, queue: cl.CommandQueue) -> Router:
    state, context = state_of(kernel), kernel.context
    devices, name, program = context.devices, kernel.function_name, program_of(kernel)
    device = devices[0] if len(devices) == 1 else queue.device
    reason = None
    if state.exposed:
        reason = "other code holds its handle"
    elif program is None:
        reason = "launchopt did not see what it was built from"
    key = reason or (program and program.digest), name, kernel.num_args, context, device
    if (router := _routers.get(key)) is None:
        family = family_of(program, name, identify(device)) if program and not reason else None
        label = device.name.strip()
        tally = family.tally if family else tally_for(f"{name}: {reason}", name, reason, label)
        router = _routers[key] = Router(tally, family, kernel, device)
        if family:
            family.routers[id(router)] = router
        _keep(router)
    state.router = router if len(devices) == 1 else None
    return router


def _keep(router: Router) -> None:
    _kept[router.context] = kept = _kept.pop(router.context, None) or deque(maxlen=_MOST_KEPT)
    kept.append(router)
    for context in list(_kept)[:-_MOST_CONTEXTS]:
        reserve.forget(context)
        for dropped in _kept.pop(context, ()):
            dropped.reset()  # its routes refer back to it, which would wait for the collector
