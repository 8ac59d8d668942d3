"""Takes one request at a time through the worker, and stores what comes back."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from .. import storage
from ..history import Entry, Trial
from ..passes.facts import Plan
from ..recording import Recording
from ..settings import log, settings
from ..tuning.client import Worker, WorkerLost
from ..tuning.job import Job, Progress
from . import policy, private
from .request import Request

IDLE_SECONDS = 15.0  # then the worker ends, and its memory is free again
_TURN_PATIENCE = 60.0
_MOST_LOSSES = 4


class Searcher:
    """Owns the worker."""

    def __init__(self) -> None:
        self.worker: Worker | None = None
        self._lock = threading.Lock()
        self._last_used = 0.0
        self._closed = False

    def search(self, request: Request, blocking: bool) -> None:
        family = request.family
        with self._lock:
            search, started = _Search(request, blocking), time.monotonic()
            try:
                self._persist(search)
            except Exception as error:
                log.info("%s: the search failed", family.name, exc_info=True)
                search.refuse(f"its search failed: {error}")
                self._dismiss()
            except BaseException:  # Ctrl-C: the worker's next message would answer another question
                self._dismiss()
                raise
            self._last_used = time.monotonic()
            if not blocking:
                for account in (family.unsaved, policy.process):
                    account.spent += self._last_used - started - search.queueing
            family.searched.add(request.signature)
            family.searches += blocking or not family.history.entry(request.signature).variant
            family.save()

    def _persist(self, search: _Search) -> None:
        data = search.request.snapshot.read()
        for _ in range(_MOST_LOSSES):
            if self._closed:
                return
            worker = self.worker = self.worker or Worker()
            try:
                search.attempt(worker, data)
                return
            except WorkerLost as lost:
                self._dismiss()
                if self._closed or not search.blame(lost):
                    break
        search.refuse("the worker process keeps failing on it")

    @contextmanager
    def turn(self, device: str) -> Iterator[Worker]:
        """The worker, for one question that is no search."""
        with self._lock:
            try:
                if self._closed:
                    raise WorkerLost
                worker = self.worker = self.worker or Worker()
                if not worker.take_turn(device, _TURN_PATIENCE):
                    raise WorkerLost(from_outside=True)
                yield worker
            except BaseException:
                self._dismiss()
                raise
            self._last_used = time.monotonic()

    def _dismiss(self) -> None:
        worker, self.worker = self.worker, None
        if worker is not None:
            worker.close()

    def rest(self) -> None:
        with self._lock:
            if time.monotonic() >= self._last_used + IDLE_SECONDS:
                self._dismiss()

    def close(self) -> None:
        """Cuts short a search that another thread is in."""
        self._closed = True
        self._dismiss()


class _Search:
    def __init__(self, request: Request, blocking: bool) -> None:
        self.request, self.family, self.blocking = request, request.family, blocking
        self.entry: Entry | None = None
        self.trying: Plan | None = None
        self.doubted = False  # whether the worker has crashed with no candidate to blame
        self.queueing = 0.0  # seconds behind other processes, which cost this one nothing

    def refuse(self, reason: str) -> None:
        self.family.refuse(self.request.signature, reason)

    def attempt(self, worker: Worker, data: list[Any]) -> None:
        self.entry = self.trying = None
        device, started = self.family.device, time.monotonic()
        position = device.position(self.request.snapshot.device)
        granted = worker.take_turn(f"{device} {position}", _TURN_PATIENCE)
        self.queueing += max(0.0, time.monotonic() - started - 1)
        if granted:
            self.family.save()  # another process may have done the work
            for progress, blobs in worker.run(job := self._job(position), data):
                if progress.private and progress.entry:
                    entry = replace(progress.entry, variant=progress.private)
                    self.family.private[entry.signature] = entry, blobs[0]
                    self.family.searched.add(entry.signature)
                    private.leave_no_copy(blobs[0])
                elif job and blobs and progress.entry:
                    made = progress.entry, blobs[0], progress.code
                    storage.keep_variant(job.device, job.recording, *made)
                self._note(progress)
        elif self.blocking:
            self.refuse("another process was searching on its device")

    def _job(self, position: int) -> Job | None:
        request, family = self.request, self.family
        history, signature = family.history, request.signature
        if not (seconds := family.search_seconds(signature, self.blocking)):
            return None
        return Job(
            family.device,
            position,
            Recording(family.program, family.name, request.geometry, request.snapshot.arguments),
            signature,
            history.entries,
            history.banned,
            seconds if self.blocking else min(seconds, policy.allowance(family.account)),
            busy=not self.blocking,
            brief=self.blocking and settings().budget is None,
        )

    def _note(self, progress: Progress) -> None:
        self.entry, self.trying = progress.entry or self.entry, progress.trying
        if progress.postponed:
            self.refuse(progress.postponed)
        elif not progress.trying:
            self.family.save(progress.added_to)

    def blame(self, lost: WorkerLost) -> bool:
        """Charge a crash or a hang to one candidate. Returns whether the search can go on."""
        entry, plan = self.entry, self.trying
        if lost.from_outside:  # says nothing about the kernel, so nothing is stored
            return True
        if entry is None or (plan is None and lost.hung):
            return False
        if plan is None and not self.doubted:  # between candidates, the original may be blameless
            self.doubted = True
            return True
        if plan is None:
            entry = replace(entry, reason=f"its replay {lost}", finished=True, contended=False)
        else:
            others = (trial for trial in entry.trials if trial.plan != plan)
            trials = (*others, Trial(plan, problem=f"it {lost}"))
            variant = None if entry.variant and entry.variant.plan == plan else entry.variant
            entry = replace(entry, trials=trials, variant=variant)
        self.family.save(lambda history: history.with_entry(entry))
        return True
