"""Launches recorded before they have earned a search, so that `wait` has something to search."""

import pyopencl as cl

from ..history import Signature
from . import policy
from .family import Family
from .request import Request

_LEAST_BYTES = 1 << 16  # what each is counted as, to bound their number too
_requests: list[Request] = []


def wants(family: Family, signature: Signature) -> bool:
    return (
        family.early_recordings < policy.FEW_VALUES
        and not family.history.entry(signature).trials
        and not any(each.family is family and each.signature == signature for each in _requests)
    )


def has_room(size: int) -> bool:
    held = sum(max(each.snapshot.size, _LEAST_BYTES) for each in _requests)
    return held + size <= policy.EARLY_BYTES


def add(request: Request) -> None:
    _requests.append(request)


def take() -> list[Request]:
    taken = _requests[:]
    del _requests[: len(taken)]
    return taken


def forget(context: cl.Context) -> None:
    for request in take():
        if request.snapshot.context == context:
            request.family.missed = True
        else:
            add(request)
