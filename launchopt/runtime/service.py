"""The queue of recorded launches, and the thread that has them searched."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from . import events, reserve
from .family import Family, families
from .request import Request
lazy from .searcher import Searcher

_POLL, _IDLE_POLL = 0.02, 5.0


class _Service:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.queued: list[Request] = []  # the one being searched included
        self.waiting = 0
        self.surveying = False  # surveys are quick, and no search starts between them
        self.closed = False
        self.thread: threading.Thread | None = None
        self.searcher: Searcher | None = None

    def start(self) -> Searcher:
        with self.changed:
            if self.searcher is None:
                self.searcher = Searcher()
                self.thread = threading.Thread(
                    target=self._serve, args=(self.searcher,), name="launchopt-service", daemon=True
                )
                self.thread.start()
            self.changed.notify_all()
            return self.searcher

    def _serve(self, searcher: Searcher) -> None:
        while not self.closed:
            self._serve_one(searcher)

    def _serve_one(self, searcher: Searcher) -> None:
        with self.changed:
            ready = [each for each in self.queued if each.snapshot.ready and not self.surveying]
            if not ready and not self.closed:
                self.changed.wait(_POLL if self.queued else _IDLE_POLL)
        if not ready:
            searcher.rest()
            return
        request = max(ready, key=_urgency)
        blocking = self.waiting > 0
        searcher.search(request, blocking)
        with self.changed:
            # If `wait` came during a slice, the rest of the budget is now due.
            due = self.waiting and request.family.search_seconds(request.signature, blocking=True)
            if blocking or not due:
                self.queued.remove(request)
            self.changed.notify_all()


def _urgency(request: Request) -> tuple[bool, float]:
    """A chain comes first, since it can make the searches of its kernels needless."""
    return request.family.program.chain is not None, request.family.account.cost


_service = _Service()
_inherited: list[object] = []


@contextmanager
def surveying() -> Iterator[None]:
    _service.surveying = True
    try:
        yield
    finally:
        _service.surveying = False


def is_surveying() -> bool:
    return _service.surveying


def is_queued(family: Family) -> bool:
    return any(request.family is family for request in _service.queued)


def submit(request: Request) -> None:
    with _service.changed:
        _service.queued.append(request)
    _service.start()


def searcher() -> Searcher:
    return _service.start()


def search(request: Request, blocking: bool) -> None:
    """In the calling thread."""
    _service.start().search(request, blocking)


def wait() -> None:
    """Search every launch that has been recorded, and return when those searches have settled."""
    service = _service
    with service.changed:
        service.queued += reserve.take()
        service.waiting += 1
        pending = service.queued[:]  # other threads may go on adding for ever
    try:
        for request in pending:
            service.start()
            if events.finish(request.snapshot.events):
                with service.changed:
                    while request in service.queued and not service.closed:
                        service.changed.wait(0.1)
    finally:
        with service.changed:
            service.waiting -= 1
    for family in list(families.values()):
        family.early_recordings, family.wanted, family.missed = 0, family.missed, False
        family.reroute()


def stop() -> None:
    with _service.changed:
        _service.closed = True
        _service.changed.notify_all()
    if _service.searcher and _service.thread:
        _service.searcher.close()
        _service.thread.join(2)


def _after_fork() -> None:
    global _service
    if _service.searcher and _service.searcher.worker:
        _service.searcher.worker.disown()
    # Releasing their buffers could wait for driver threads that are gone.
    _inherited.append((_service, reserve.take()))
    _service = _Service()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
