"""A loaded program: answers its calls at each region and loop, and says what happened."""

import atexit
import math
import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, NoReturn

lazy import pyopencl as cl

from ..devices import ensure_driver
from ..passes.errors import Declined
from ..placement.features import Features
from ..placement.ledger import Ledger
from ..placement.model import current_model
from ..settings import log, settings
from . import builds, native
from .native import HOST, REFUSED, SOLO, TEAM, Native, Span, view
from .plan import Loop, Sources
lazy from ..runtime import report
lazy from ..runtime.report import Tally
lazy from .device import Device, open_device
lazy from .launcher import Launcher

_ALIGN = 64
_SMALL_LOOP = 1e7  # operations and accesses
PLACES = ("auto", "device", "host")


class Program:
    def __init__(
        self, sources: Sources, place: str, timed: bool = False, specialized: bool = True
    ) -> None:
        if place not in PLACES:
            raise ValueError(f"place must be one of {', '.join(PLACES)}, not {place!r}")
        self.build, self.place = builds.build(sources), place
        self.plan, self.timed = self.build.plan, timed or bool(settings().report)
        self.native = Native(self.build)
        self.device: Device | None = None
        self.launchers: dict[int, Launcher] = {}
        self.reasons = {i: loop.reason for i, loop in enumerate(self.plan.loops) if loop.reason}
        for number in self.reasons:
            self.native.loops[number].closed = True
        self._specialized, self._whole = specialized, sources.whole
        self._opening: Future[Device] | None = None
        self._tried: set[int] = set()  # sites
        self._absent: str | None = None  # why no device is used
        self._ledgers: dict[str, Ledger] = {}
        self._site, self._started, self._solo = -1, 0.0, False
        self._ran: set[Launcher] = set()
        state = self.native.state
        state.enter, state.leave = native.Enter(self._enter), native.Leave(self._leave)
        state.launch, state.alarm = native.Launch(self._launch), math.inf
        if settings().report or not sources.whole:  # it imports pyopencl, which takes a while
            report.amendments.append(self._amend)
            atexit.register(report.write)
        atexit.register(self.close)

    @contextmanager
    def running(self, job: str, arrays: Sequence[Span] = ()) -> Iterator[None]:
        """Runs of the same `job` are alike enough to share their timings."""
        if job not in self._ledgers:
            sizes = [len(site.loops) for site in self.plan.sites]
            self._ledgers[job] = Ledger(f"{self.build.digest} {job}", sizes, bool(current_model()))
        self.ledger = self._ledgers[job]
        if list(arrays) != self.native.arrays:
            self.native.set_arrays(list(arrays))
            for launcher in self.launchers.values():
                launcher.forget()
        self._direct()
        if any(site.ask for site in self.native.sites):
            self._start_opening()
            if self.place == "device" or not self._whole:
                self._open()
        try:
            yield
        finally:
            self._count_host()

    @contextmanager
    def staged(self, span: Span, written: bool) -> Iterator[int]:
        """Where a call should find one of Python's arrays.

        Their pages cannot be protected, so they stay on a device only as copies in the heap.
        """
        library, started = self.native.library, time.perf_counter()
        asking = next((n for n, site in enumerate(self.native.sites) if site.ask), None)
        pays = self.device and self.device.mirrored and not self.plan.keeps_pointers
        if asking is None or not pays or not (room := library.lo_malloc(span[1] + _ALIGN)):
            yield span[0]
            return
        library.lo_touch(room)
        copy = view(start := room + (span[0] - room) % _ALIGN, span[1])
        copy[:] = view(*span)
        seconds = time.perf_counter() - started
        yield start
        if written:
            library.lo_touch(room)
            view(*span)[:] = copy
        library.lo_free(room)
        if self.ledger.has_run_on_device(asking):
            self.ledger.fetched_for(asking, seconds * (1 + written))

    def _count_host(self) -> None:
        for number, site in enumerate(self.native.sites):
            if site.calls:
                self.ledger.ran_on_host(number, site.calls, site.seconds)
                site.calls, site.seconds = 0, 0.0
        self.native.state.seconds = 0.0

    def _direct(self) -> None:
        """Tell the program which sites must ask, and when the others should."""
        self._count_host()
        automatic = self.place == "auto" and not self._absent
        chosen = self.ledger.choose(self.device is not None) if automatic else set()
        for number, site in enumerate(self.native.sites):
            usable = any(loop not in self.reasons for loop in self.plan.sites[number].loops)
            site.ask = usable and not self._absent and (self.place == "device" or number in chosen)
        self.native.state.alarm = self.ledger.patience() if automatic else math.inf

    def _start_opening(self) -> Future[Device]:
        """A program's serial start can hide the time that a device and its kernels take."""
        if self._opening is None:
            sites = zip(self.plan.sites, self.native.sites, strict=True)
            numbers = {n for site, state in sites if state.ask for n in site.loops}
            ahead = self._whole and (self.place == "device" or self.ledger.is_settled())
            self._opening = Future()
            arguments = [self.plan.loops[n] for n in sorted(numbers)], ahead, self._opening
            threading.Thread(target=self._prepare, args=arguments, daemon=True).start()
        return self._opening

    def _prepare(self, loops: list[Loop], build: bool, opening: Future[Device]) -> None:
        try:
            started = time.perf_counter()
            ensure_driver()
            device = open_device(self.native, self.timed, self._charge, self.place == "auto")
            self.ledger.started(time.perf_counter() - started)
            device.prepare(loops, build)
            opening.set_result(device)
        except BaseException as error:
            opening.set_exception(error)

    def _open(self) -> None:
        if self.device or self._absent:
            return
        try:
            self.device = self._start_opening().result()
        except Declined as reason:
            self._absent = str(reason)
            self.ledger.no_device()
            if self.place == "device":
                log.warning("launchopt: running on the host, since %s", reason)
            self._direct()

    def _charge(self, site: int, seconds: float) -> None:
        """The host has waited for data that `site` left on the device."""
        if self._site < 0 <= site:
            self.ledger.fetched_for(site, seconds)

    def _overhead(self) -> float:
        assert self.device
        return self.device.preparing + (
            self.device.mirrored.first_seconds if self.device.mirrored else 0.0
        )

    def _enter(self, number: int) -> int:
        try:
            if not (state := self.native.sites[number]).ask:
                self._direct()
            waiting = not self.device and state.ask
            if waiting and (self._start_opening().done() or self.ledger.is_worth_waiting(number)):
                self._open()
            if not (self.device and state.ask):
                return HOST
            self._site, self._started = number, time.perf_counter() - self._overhead()
            site = self.plan.sites[number]
            self._solo = site.solo and self.reasons.keys().isdisjoint(site.loops)
            # At first a loop may be refused, and then it needs its team.
            return SOLO if site.region and self._solo and number in self._tried else TEAM
        except BaseException as error:
            _stop(error)

    def _leave(self, number: int) -> None:
        assert self.device
        try:
            if self.device.mirrored:
                self.device.queue.finish()  # so that the program's own timers tell the truth
            size, seconds = 0, time.perf_counter() - self._overhead() - self._started
            for launcher in self._ran:
                size = max(size, launcher.size)
                if self.timed:
                    launcher.settle()
            self._site = -1
            self._tried.add(number)
            launched = bool(self._ran)
            self._ran.clear()
            if self.ledger.ran_on_device(number, seconds, size, launched):
                self._direct()
        except BaseException as error:
            _stop(error)

    def _launch(self, number: int, address: int, threads: int, agreed: int) -> int:
        try:
            launcher = self.launchers.get(number) or self._add(number)
            if not agreed:
                raise Declined("it uses a value or an array that differs between threads")
            if threads == 1 and not self._solo:
                return REFUSED  # nothing shows which memory is the thread's own
            outcome = launcher.run(address, self._site, not self.plan.sites[self._site].region)
        except BaseException as error:
            if not isinstance(error, Declined | cl.Error):
                _stop(error)
            self.reasons[number] = str(error).strip().splitlines()[0]
            self.native.loops[number].closed = True
            if self.device and self.device.mirrored:  # tables were followed, but not protected
                self.device.mirrored.layout += 1
            log.debug("%s stays on the host: %s", self.plan.loops[number].name, error)
            self._direct()
            return REFUSED
        self._ran.add(launcher)
        return outcome

    def _add(self, number: int) -> Launcher:
        assert self.device
        self.launchers[number] = Launcher(
            self.plan.loops[number], self.device, self._veto, self._specialized
        )
        return self.launchers[number]

    def _veto(self, features: Features) -> bool:
        """Whether a loop's trial is so sure to lose that it is not worth making."""
        if self.place != "auto" or not self.ledger.needs_advice(self._site):
            return False
        work = features.operations + features.accesses
        if work < _SMALL_LOOP and len(self.plan.sites[self._site].loops) > 1:
            return False  # it follows the data of its region
        if model := current_model():
            return not model.prefers_gpu(features)
        return work > _SMALL_LOOP * features.items  # a kernel cannot be stopped once it runs

    def rows(self) -> list[dict[str, Any]]:
        """One for each work-sharing loop."""
        rows = []
        for number, loop in enumerate(self.plan.loops):
            launcher, host_runs = self.launchers.get(number), self.native.loops[number].host_runs
            launches = launcher.launches if launcher else 0
            reason = self.reasons.get(number) or (self._why_host(number) if host_runs else None)
            rows.append(
                {
                    "name": loop.name,
                    "file": loop.file,
                    "line": loop.line,
                    "place": "device" if launches else "host",
                    "launches": launches + host_runs,
                    "device_launches": launches,
                    "lone_launches": self.native.loops[number].lone_runs,
                    "transposed": sorted(launcher.transposed) if launcher else [],
                    "kernel_seconds": launcher.seconds if launcher and self.timed else None,
                    "host_reason": reason or (None if launches else "it never ran"),
                }
            )
        return rows

    def _why_host(self, number: int) -> str:
        if self.place == "host":
            return "the place is `host`"
        if self._absent or self.place == "device":
            return self._absent or "its region is nested, switched off, or has one thread"
        sites = (n for n, site in enumerate(self.plan.sites) if number in site.loops)
        return self.ledger.explain(list(sites))

    def _amend(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        for row in self.rows():
            # Each way of aliasing has a kernel of its own.
            kernels = [each for each in rows if each["name"] == row["name"] and "file" not in each]
            rows = [each for each in rows if each not in kernels]
            usual = Tally(row["name"], "it follows pointers" if row["device_launches"] else None)
            merged = max(
                kernels, key=lambda each: each["specialized_launches"], default=usual.row()
            )
            merged["specialized_launches"] = sum(each["specialized_launches"] for each in kernels)
            rows.append(
                merged | row | ({} if row["device_launches"] else {"reason": row["host_reason"]})
            )
        return rows

    def close(self) -> None:
        if self._ledgers:
            self._count_host()
        if self._ledgers and self._whole:
            self.ledger.ended()
        for ledger in self._ledgers.values():
            ledger.save()


def _stop(error: BaseException) -> NoReturn:
    """An exception cannot pass through the program's frames, and its data may be half written."""
    log.error("launchopt: the program cannot go on: %r", error, exc_info=log.isEnabledFor(10))
    os._exit(130 if isinstance(error, KeyboardInterrupt) else 1)
