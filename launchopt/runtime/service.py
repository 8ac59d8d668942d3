"""Hands recorded launches to the worker, one at a time, and stores what comes back."""

from __future__ import annotations

import os
import threading
import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from .. import storage
from ..history import Entry, History, Signature, Trial
from ..passes.facts import Plan, Pointer
from ..recording import Geometry, Recording
from ..settings import log, settings
from . import events, monitor, policy, report
from .arguments import Values
from .family import Family, families
from .router import Router, Site, scalars_of
from .snapshot import Layout, Snapshot

if TYPE_CHECKING:
    from ..tuning.client import Worker
    from ..tuning.job import Progress

_IDLE_SECONDS = 15.0  # then the worker ends, and its memory is free again
_TURN_PATIENCE = 60.0
_MOST_LOSSES = 4


@dataclass(frozen=True, eq=False)
class Request:
    family: Family
    geometry: Geometry
    scalars: dict[int, bytes]
    pointers: tuple[Pointer, ...]
    snapshot: Snapshot

    @property
    def signature(self) -> Signature:
        """As of now: a scalar may have proved changeable since the launch."""
        return self.family.signature(self.geometry, self.scalars, self.pointers)

    @staticmethod
    def record(
        router: Router,
        site: Site,
        geometry: Geometry,
        queue: Any,
        values: Values,
        wait_for: Any,
        early: bool,
    ) -> Request | None:
        assert router.family
        layout = Layout(values, router.device)
        if early:
            router.family.early_recordings += 1
            if _state.early_bytes + sum(layout.sizes) > policy.EARLY_BYTES:
                return None
            _state.early_bytes += sum(layout.sizes) + (1 << 16)
        layout.require_room()
        return Request(
            router.family, geometry, scalars_of(values), site.pointers, layout.take(queue, wait_for)
        )


class _State:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.searching = threading.RLock()
        self.early: list[Request] = []
        self.early_bytes = 0
        self.queued: list[Request] = []  # the one being searched included
        self.thread: threading.Thread | None = None
        self.worker: Worker | None = None
        self.last_used = 0.0
        self.waiting = 0
        self.closed = False


_state = _State()


def is_queued(family: Family) -> bool:
    return any(request.family is family for request in _state.queued)


def wants_early(family: Family, signature: Signature) -> bool:
    return (
        family.early_recordings < policy.FEW_VALUES
        and not family.history.entry(signature).trials
        and not any(r.family is family and r.signature == signature for r in _state.early)
    )


def submit(request: Request, early: bool) -> None:
    with _state.changed:
        if early:
            _state.early.append(request)
            return
        request.family.wanted = False
        _state.queued.append(request)
        _wake()


def _wake() -> None:
    if _state.thread is None:
        _state.thread = threading.Thread(target=_serve, name="launchopt-service", daemon=True)
        _state.thread.start()
    _state.changed.notify_all()


def wait() -> None:
    """Search every launch that has been recorded, and return when those searches have settled."""
    with _state.changed:
        _state.queued += _state.early
        _state.early, _state.early_bytes = [], 0
        _state.waiting += 1
        try:
            while any(r.snapshot.ready or events.gate_is_open() for r in _state.queued):
                _wake()
                _state.changed.wait(0.1)
        finally:
            _state.waiting -= 1
    for family in list(families.values()):  # those too large to record early are recorded next
        family.early_recordings, family.wanted = 0, family.early_recordings > 0
        family.reroute()


def _serve() -> None:
    while not _state.closed:
        with _state.changed:
            ready = [request for request in _state.queued if request.snapshot.ready]
            if not ready:
                _state.changed.wait(0.02 if _state.queued else _IDLE_SECONDS)
        if ready:
            request = max(ready, key=lambda request: request.family.account.cost)
            search(request, blocking=_state.waiting > 0)
            with _state.changed:
                if not (_state.waiting and _unsettled(request)):
                    _state.queued.remove(request)
                _state.changed.notify_all()
            del request, ready
        elif time.monotonic() > _state.last_used + _IDLE_SECONDS:
            with _state.searching:
                _dismiss_worker()


def _unsettled(request: Request) -> bool:
    """A slice ran before `wait` was called, so the rest of the budget is still due."""
    entry = request.family.history.entry(request.signature)
    return (
        bool(entry.trials)
        and not entry.finished
        and request.family.may_search(entry.signature, True)
    )


def search(request: Request, blocking: bool) -> None:
    family = request.family
    with _state.searching:
        started = time.monotonic()
        try:
            _Search(request, blocking).run()
        except Exception as error:
            log.info("%s: the search failed", family.name, exc_info=True)
            family.refused[request.signature] = f"its search failed: {error}"
            _dismiss_worker()
        except BaseException:  # Ctrl-C: the worker's next message would answer another question
            _dismiss_worker()
            raise
        finally:
            _state.last_used = time.monotonic()
        if not blocking:
            for account in (family.unsaved, policy.process):
                account.spent += _state.last_used - started
        family.searches += blocking or not family.history.entry(request.signature).variant
        family.save()
    with _state.changed:
        _wake()  # so that an idle worker is dismissed


class _Search:
    def __init__(self, request: Request, blocking: bool) -> None:
        self.request, self.family, self.blocking = request, request.family, blocking
        self.entry: Entry | None = None
        self.trying: Plan | None = None

    def run(self) -> None:
        from ..tuning.client import Worker, WorkerLost

        family, data = self.family, self.request.snapshot.read()
        for _ in range(_MOST_LOSSES):
            if _state.closed:
                return
            worker = _state.worker = _state.worker or Worker()
            try:
                self._attempt(worker, data)
                return
            except WorkerLost as lost:
                _dismiss_worker()
                if _state.closed or not self._blame(str(lost)):
                    break
        family.refused[self.request.signature] = "the worker process keeps failing on it"

    def _attempt(self, worker: Worker, data: list[Any]) -> None:
        from ..tuning.job import Job

        request, family, snapshot = self.request, self.family, self.request.snapshot
        position = family.device.position(snapshot.device)
        if not worker.take_turn(f"{family.device} {position}", _TURN_PATIENCE):
            family.refused[request.signature] = "another process was searching on its device"
            return
        family.save()  # that other process may have done the work
        job, history, signature = None, family.history, request.signature
        if family.may_search(signature, self.blocking):
            seconds = policy.remaining(history.entry(signature), self.blocking)
            seconds = seconds if self.blocking else min(seconds, policy.allowance(family.account))
            recording = Recording(family.program, family.name, request.geometry, snapshot.arguments)
            brief = self.blocking and settings().budget is None
            job = Job(
                family.device,
                position,
                recording,
                signature,
                history.entries,
                history.banned,
                seconds,
                not self.blocking,
                brief,
            )
        for progress, blobs in worker.run(job, data):
            self._note(progress, blobs)

    def _note(self, progress: Progress, blobs: list[bytes]) -> None:
        self.entry, self.trying = progress.entry or self.entry, progress.trying
        if blobs and progress.entry and progress.entry.variant:
            storage.store().put_bytes(progress.entry.variant.binary, blobs[0])

        def change(history: History) -> History:
            return replace(
                history.with_entry(progress.entry) if progress.entry else history,
                parameters=progress.parameters or history.parameters,
                declined=progress.declined or history.declined,
                banned=tuple(sorted({*history.banned, *progress.banned})),
            )

        if progress.postponed:
            self.family.refused[self.request.signature] = progress.postponed
        elif not progress.trying:
            self.family.save(change)

    def _blame(self, what: str) -> bool:
        """Charge a crash or a hang to one candidate. Returns whether the search can go on."""
        entry, plan = self.entry, self.trying
        if entry is None:
            return False
        if plan is None:
            entry = replace(entry, reason=f"its replay {what}", finished=True, contended=False)
        else:
            trials = (
                *(t for t in entry.trials if t.plan != plan),
                Trial(plan, problem=f"it {what}"),
            )
            variant = None if entry.variant and entry.variant.plan == plan else entry.variant
            entry = replace(entry, trials=trials, variant=variant)
        self.family.save(lambda history: history.with_entry(entry))
        return True


def _dismiss_worker() -> None:
    worker, _state.worker = _state.worker, None
    if worker is not None:
        worker.close()


def shut_down() -> None:
    monitor.stop()
    with _state.changed:
        _state.closed = True
        _state.changed.notify_all()
    _dismiss_worker()
    if _state.thread is not None:
        _state.thread.join(2)
    for family in list(families.values()):
        if family.unsaved.cost > 0.05 and settings().mode != "cached":
            family.save()
    if report.tallies or os.environ.get("LAUNCHOPT_REPORT"):
        report.write()


def _after_fork() -> None:
    global _state
    if _state.worker is not None:
        _state.worker.disown()
    _inherited.append(_state)  # releasing its buffers could wait for driver threads that are gone
    _state = _State()


_inherited: list[_State] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
