"""Searches one recording for a variant that gives the same bits sooner."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import pyopencl as cl

from .. import storage
from ..cache.keys import digest
from ..compiler.pipeline import Compiled, Specializer
from ..compiler.summary import describe_parameters, traits
from ..history import Entry, Trial, Variant
from ..passes.errors import Declined, Postponed
from ..passes.facts import Plan, padded
from ..recording import Recording
from ..runtime.policy import blocking_budget
from ..settings import log, settings
from .driver import Driver
from .job import Job, Progress
from .replay import Replay, Runnable, race
from .segment import Bytes
from .strategy import Space, candidates

Tell = Callable[[Progress, Sequence[bytes]], None]
_DISPATCH = 4e-6  # seconds that launching a variant costs over launching the original
_SHORTEST = 12e-6  # a kernel this quick is all overhead
_BUILD_PATIENCE = 30.0
_MISMATCH = "it gave other bits"


@dataclass(frozen=True)
class _Built:
    plan: Plan
    compiled: Compiled
    program: cl.Program
    runnable: Runnable


class Search:
    def __init__(self, driver: Driver, job: Job, data: Sequence[Bytes], tell: Tell) -> None:
        self.driver, self.job, self.data, self.tell = driver, job, data, tell
        self.entry = Entry(job.signature)
        self.banned = set(job.banned)
        self.programs: dict[str, cl.Program] = {}
        self.seen: set[object] = set()
        self.best: _Built | None = None
        self.speedup = 1.0
        self.verified: set[str] | None = None  # transformations that have given the right bits

    def run(self) -> None:
        try:
            self._run()
        except Postponed as reason:
            self.tell(Progress(postponed=str(reason)), ())

    def _run(self) -> None:
        recording = self.job.recording
        try:
            kernel, target = self.driver.load(recording.program, recording.name)
            parameters = describe_parameters(kernel)
        except Declined as reason:
            self.tell(Progress(declined=str(reason)), ())
            return
        kinds = [each.kind.replace("null", "buffer") for each in recording.arguments]
        sizes = [len(each.value) for each in recording.arguments]
        if kinds != [each.kind for each in parameters] or sizes != [
            each.size for each in parameters
        ]:
            raise Postponed("its arguments do not have the sizes of its parameters")
        signature = self.job.signature.restricted(parameters)
        self.entry = next(
            (e for e in self.job.entries if e.signature == signature), Entry(signature)
        )
        self.tell(Progress(10 * _BUILD_PATIENCE, parameters=parameters, entry=self.entry), ())
        self.started, self.spent, self.load = time.monotonic(), self.entry.spent, _other_load()
        self.specializer = Specializer(
            kernel, recording.name, signature.facts, target, typical_values(recording)
        )
        try:
            self.replay = Replay(self.driver, recording, self.data, parameters)
            self._explore()
        except (Declined, cl.LogicError) as reason:
            self._publish(reason=str(reason), variant=None, finished=True, contended=False)

    def _publish(self, binary: Sequence[bytes] = (), **changes: object) -> None:
        spent = self.spent + time.monotonic() - self.started
        self.entry = replace(self.entry, spent=spent, **changes)  # type: ignore[arg-type]
        self.tell(Progress(_BUILD_PATIENCE, entry=self.entry, banned=tuple(self.banned)), binary)

    def _space(self) -> Space:
        specializer, geometry = self.specializer, self.job.recording.geometry
        extent = geometry.local_size if specializer.cooperative else geometry.global_size
        if specializer.work.span:
            extent = (specializer.work.span,)
        free = not specializer.obstacle and "regrouping" not in self.banned
        found = traits(specializer.flat, len(geometry.global_size)) if free else None
        return Space(
            padded(extent), self.driver.gpu, self.driver.id.units, specializer.cooperative, found
        )

    def _explore(self) -> None:
        replay, arguments = self.replay, enumerate(self.job.recording.arguments)
        self.specializer.require_in_bounds({i: a.size for i, a in arguments if a.kind == "buffer"})
        first = replay.time(replay.original)
        self.entry = replace(
            self.entry, seconds=race(replay, [replay.original])[0] if first < 1 else first
        )
        if self.entry.seconds < _SHORTEST:
            raise Declined("its launches are too short to gain anything")
        replay.establish()
        self.space = self._space()
        if self.entry.finished:  # but timed under contention
            self.entry = replace(self.entry, trials=(), finished=False, contended=False)
        earlier = max(self.entry.trials, key=lambda trial: trial.speedup, default=None)
        if resumed := (self.entry.variant or earlier):
            others = tuple(trial for trial in self.entry.trials if trial.plan != resumed.plan)
            self.entry = replace(self.entry, trials=others)
            self._try(resumed.plan)
        longest, seconds = 0.0, self.job.seconds
        if self.job.brief:
            seconds = min(seconds, blocking_budget(self.entry.seconds) - self.spent)
        while plan := self._next_plan():
            began = time.monotonic()
            if began + longest / 2 > self.started + seconds and self.best and longest:
                break
            self._try(plan)
            longest = max(longest, time.monotonic() - began)
        wall = time.monotonic() - self.started
        loaded = (
            not self.driver.gpu and _other_load() - self.load > 0.25 * wall * psutil.cpu_count()
        )
        problems = (trial.problem for trial in self.entry.trials if not self.best)
        reason = self.specializer.obstacle or next(
            filter(None, problems), "nothing was clearly faster"
        )
        self._publish(
            finished=plan is None,
            contended=self.entry.contended or self.job.busy or loaded,
            reason=None if self.entry.variant else reason,
        )

    def _next_plan(self) -> Plan | None:
        tried = {trial.plan for trial in self.entry.trials}
        plans = candidates(self.space, self.entry.trials)
        return next(
            (p for p in plans if p not in tried and self.banned.isdisjoint(p.transformations)), None
        )

    def _build(self, plan: Plan) -> _Built:
        recording = self.job.recording
        if folder := settings().dump:
            label = digest(recording.program.digest, repr(self.entry.signature))[:8]
            self.specializer.dump = _dumper(
                folder / f"{recording.name}-{label}", len(self.entry.trials), plan
            )
        compiled = self.specializer.compile(plan)
        source = compiled.emitted.source
        if source not in self.programs:
            self.programs[source] = self.driver.build(source, recording.program.code_options)
        kernel = cl.Kernel(self.programs[source], recording.name)
        runnable = self.replay.bind(kernel, compiled.emitted.params, compiled.grid)
        return _Built(plan, compiled, self.programs[source], runnable)

    def _try(self, plan: Plan) -> None:
        self.tell(Progress(_BUILD_PATIENCE + 100 * self.entry.seconds, trying=plan), ())
        binary: list[bytes] = []
        try:
            trial = self._judge(self._build(plan), binary)
        except (Declined, cl.Error, RecursionError) as problem:
            log.debug("%s: %s", plan, problem)
            trial = Trial(plan, problem=str(problem).splitlines()[0])
        log.info(
            "%s: %.2fx %s %s", self.job.recording.name, trial.speedup, plan, trial.problem or ""
        )
        self._publish(binary, trials=(*self.entry.trials, trial))
        if trial.problem == _MISMATCH:
            self._ban(plan)

    def _judge(self, built: _Built, binary: list[bytes]) -> Trial:
        replay, identity = self.replay, (built.compiled.emitted.source, built.compiled.grid)
        if identity in self.seen:
            raise Declined("it is the same as an earlier candidate")
        self.seen.add(identity)
        replay.time(built.runnable)  # some drivers compile at the first launch
        rivals = [built.runnable, self.best.runnable if self.best else replay.original]
        mine, theirs = race(replay, rivals)
        if self.best and 0.8 * theirs < mine < 0.98 * theirs:  # a narrow win has to repeat
            mine, theirs = race(replay, rivals)
        if self.best and mine > 0.98 * theirs:
            return Trial(built.plan, self.speedup * min(theirs / mine, 0.999))
        if not replay.verify(built.runnable):
            return Trial(built.plan, problem=_MISMATCH)
        self.verified = built.plan.transformations | (self.verified or set())
        seconds, variant = self.entry.seconds, None
        speedup = (seconds if self.best else theirs) / mine
        if speedup < 2:  # too close to trust timings that were not interleaved
            mine, theirs = race(replay, [built.runnable, replay.original])
            speedup = theirs / mine
        self.best, self.speedup = built, max(speedup, 1.01 * self.speedup if self.best else 0)
        if seconds / speedup + _DISPATCH < seconds / (1.3 if self.job.busy else 1.08):
            binary.append(built.program.binaries[0])
            key = storage.key("binary", self.driver.id, *map(str, identity))
            params = built.compiled.emitted.params
            variant = Variant(built.plan, built.compiled.grid, params, key, speedup)
        self.entry = replace(self.entry, variant=variant, reason=None)
        return Trial(built.plan, self.speedup)

    def _ban(self, plan: Plan) -> None:
        """Blame what is new in `plan`. If binding alone is wrong too, the kernel is left alone."""
        if self.verified is None:
            plain = self._build(Plan())
            if not self.replay.verify(plain.runnable):
                self.tell(Progress(declined="its variants do not give the same bits"), ())
                raise Declined("its variants do not give the same bits")
            self.verified = set()
        suspects = (plan.transformations - self.verified) or plan.transformations
        for name in sorted(suspects) if len(suspects) > 1 else ():
            try:
                if self.replay.verify(self._build(plan.without(name)).runnable):
                    suspects = frozenset({name})
                    break
            except (Declined, cl.Error):
                continue
        self.banned |= suspects
        if self.best and not self.banned.isdisjoint(self.best.plan.transformations):
            self.best, self.speedup = None, 1.0
            self.entry = replace(self.entry, variant=None)
        self._publish()


def typical_values(recording: Recording) -> dict[str, int]:
    """What the recording has for each parameter that a variant may leave unbound."""
    typical = recording.geometry.named()
    for index, argument in enumerate(recording.arguments):
        if argument.kind == "scalar" and len(argument.value) <= 8:
            typical[f"a{index}"] = int.from_bytes(argument.value, "little", signed=True)
        elif argument.kind == "image":
            names = (f"{name}{index}" for name in ("order", "type", "width", "height", "depth"))
            typical.update(zip(names, argument.details, strict=False))
    return typical


def _other_load() -> float:
    """CPU seconds that other processes have used."""
    machine, mine = psutil.cpu_times(), psutil.Process().cpu_times()
    return float(machine.user + machine.system - sum(mine[:4]))


def _dumper(folder: Path, trial: int, plan: Plan) -> Callable[[str, str], None]:
    def dump(name: str, text: str) -> None:
        comment = "//" if name.endswith(".cl") else ";"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{trial:03}-{name}").write_text(f"{comment} {plan}\n{text}")

    return dump
