"""Searches one recording for a variant that gives the same bits sooner."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import psutil
import pyopencl as cl

from ..cache.keys import digest
from ..compiler.pipeline import Specializer
from ..compiler.summary import describe_parameters, traits
from ..history import Entry, Trial
from ..passes.analysis.memory import written
from ..passes.errors import Declined, Postponed
from ..passes.facts import Plan, padded
from ..passes.tables import LARGEST_TABLE
from ..recording import Recording
from ..runtime.policy import worth
from ..settings import log, settings
from .choice import WHOLE_RANGE, first_untried
from .contest import MISMATCH, Contest
from .driver import Driver
from .job import Job, Progress
from .replay import Replay
from .segment import Bytes
from .strategy import Space, candidates

Tell = Callable[[Progress, Sequence[bytes]], None]
_SHORTEST = 30e-6  # a quicker kernel waits for Python, which a variant only gives more to do
_BUILD_PATIENCE = 30.0
_MARGIN, _BUSY_MARGIN = 1.08, 1.3
_WRONG = "its variants do not give the same bits"
_RELAXING = "relaxing"


class _OutOfTolerance(Exception):
    """The kernel magnifies small differences, so it keeps its exact floats."""


class Search:
    def __init__(self, driver: Driver, job: Job, data: Sequence[Bytes], tell: Tell) -> None:
        self.driver, self.job, self.data, self.tell = driver, job, data, tell
        self.entry = Entry(job.signature)
        self.banned = set(job.banned)

    def run(self) -> None:
        try:
            try:
                self._run()
            except _OutOfTolerance:
                self.banned.add(_RELAXING)
                self.job = replace(self.job, entries=())
                self._run()
        except Postponed as reason:
            self.tell(Progress(postponed=str(reason)), ())

    def _run(self) -> None:
        recording = self.job.recording
        try:
            exact = _RELAXING in self.banned
            kernel, target = self.driver.load(recording.program, recording.name, exact)
            names = self.driver.parameter_names(recording.program, recording.name)
            parameters = describe_parameters(kernel, names)
        except Declined as reason:
            self.tell(Progress(declined=str(reason)), ())
            return
        given = [(a.kind.replace("null", "buffer"), len(a.value)) for a in recording.arguments]
        if given != [(each.kind, each.size) for each in parameters]:
            raise Postponed("its arguments do not have the sizes of its parameters")
        signature = self.job.signature.restricted(parameters)
        known = (entry for entry in self.job.entries if entry.signature == signature)
        self.entry = next(known, Entry(signature))
        self.tell(Progress(10 * _BUILD_PATIENCE, parameters=parameters, entry=self.entry), ())
        self.started, self.spent = time.monotonic(), self.entry.spent
        typical, dump = typical_values(recording), self._dump if settings().dump else None
        specializer = Specializer(
            kernel, recording.name, signature.facts, target, typical, dump, self._tables()
        )
        try:
            self._explore(specializer, Replay(self.driver, recording, self.data, parameters))
        except (Declined, cl.LogicError) as reason:
            self._publish(reason=str(reason), variant=None, finished=True, contended=False)

    def _tables(self) -> dict[str, bytes]:
        """Only for drivers that are known to keep no copy of a variant."""
        recording = self.job.recording
        if not self.driver.is_known_cpu or recording.program.chain:
            return {}
        return {
            f"a{index}": bytes(self.data[each.segment][each.start : each.start + each.size])
            for index, each in enumerate(recording.arguments)
            if each.kind == "buffer" and each.size <= LARGEST_TABLE
        }

    def _dump(self, name: str, text: str) -> None:
        recording, root = self.job.recording, settings().dump
        assert root
        label = digest(recording.program.digest, repr(self.entry.signature))[:8]
        (folder := root / f"{recording.name}-{label}").mkdir(parents=True, exist_ok=True)
        (folder / f"{len(self.entry.trials):03}-{name}").write_text(text)

    def _publish(self, binary: Sequence[bytes] = (), code: str = "", **changes: Any) -> None:
        spent = self.spent + time.monotonic() - self.started
        self.entry = replace(self.entry, spent=spent, **changes)
        banned = tuple(self.banned)
        self.tell(Progress(_BUILD_PATIENCE, entry=self.entry, code=code, banned=banned), binary)

    def _open(self, specializer: Specializer, replay: Replay) -> Contest:
        job = self.job
        arguments = enumerate(job.recording.arguments)
        specializer.require_in_bounds({i: a.size for i, a in arguments if a.kind == "buffer"})
        contest = Contest(replay, specializer, _BUSY_MARGIN if job.busy else _MARGIN)
        self.entry = replace(self.entry, seconds=contest.seconds)
        if contest.seconds < _SHORTEST + replay.driver.waking:
            raise Declined("its launches are too short to gain anything")
        replay.establish(idle=not written(specializer.bound))
        return contest

    def _explore(self, specializer: Specializer, replay: Replay) -> None:
        job, load = self.job, _other_load()
        contest = self._open(specializer, replay)
        self._resume(contest)
        longest, seconds = 0.0, min(job.seconds, worth(contest.seconds, job.brief))
        while plan := self._next_plan(specializer):
            began = time.monotonic()
            if began + longest / 2 > self.started + seconds and contest.best and longest:
                break
            self._try(contest, plan)
            longest = max(longest, time.monotonic() - began)
        self._bind_tables(contest)
        capacity = (time.monotonic() - self.started) * (psutil.cpu_count() or 1)
        loaded = not self.driver.gpu and _other_load() - load > 0.25 * capacity
        problems = (trial.problem for trial in self.entry.trials if not contest.best)
        reason = specializer.obstacle or next(filter(None, problems), "nothing was clearly faster")
        self._publish(
            finished=plan is None,
            obstacle=specializer.obstacle,
            tables=contest.private is not None,
            contended=self.entry.contended or job.busy or loaded,
            reason=None if self.entry.variant else reason,
        )

    def _bind_tables(self, contest: Contest) -> None:
        crashed = any(trial.plan.tables for trial in self.entry.trials)
        if contest.best and contest.specializer.tables and not crashed:
            plan = replace(
                contest.best.plan, tables=True, unroll=max(contest.best.plan.unroll, 600)
            )
            if self.banned.isdisjoint(plan.transformations):
                self._judge(contest, plan, contest.challenge)
        if contest.private:
            variant, binary = contest.private
            self.tell(Progress(_BUILD_PATIENCE, entry=self.entry, private=variant), [binary])

    def _resume(self, contest: Contest) -> None:
        """Make the best plan of an earlier search the one to beat."""
        if self.entry.finished and self.entry.contended:
            self.entry = replace(self.entry, trials=(), finished=False, contended=False)
        timed = (trial for trial in self.entry.trials if not trial.problem)
        if best := self.entry.variant or max(timed, key=lambda t: t.speedup, default=None):
            others = tuple(trial for trial in self.entry.trials if trial.plan != best.plan)
            self.entry = replace(self.entry, trials=others)
            self._try(contest, best.plan)

    def _next_plan(self, specializer: Specializer) -> Plan | None:
        plans = candidates(self._space(specializer), self.entry.trials)
        return first_untried(plans, self.entry.trials, self.banned, specializer.tail)

    def _space(self, specializer: Specializer) -> Space:
        geometry, span = self.job.recording.geometry, specializer.work.span
        extent = geometry.local_size if specializer.cooperative else geometry.global_size
        free = not specializer.obstacle and "regrouping" not in self.banned
        return Space(
            padded((span,) if span else extent),
            self.driver.gpu,
            self.driver.id.units,
            specializer.cooperative,
            traits(specializer.flat, len(geometry.global_size)) if free else None,
            not self.driver.gpu and "AVX512F" not in self.driver.id.processor.split(),
        )

    def _judge(self, contest: Contest, plan: Plan, enter: Callable[[Plan], Trial]) -> Trial:
        """One trial. If it gives other bits, this bans whatever is to blame."""
        self.tell(Progress(_BUILD_PATIENCE + 100 * contest.seconds, trying=plan), ())
        try:
            trial = enter(plan)
        except (Declined, cl.Error, RecursionError) as problem:
            log.debug("%s: %s", plan, problem)
            trial = Trial(plan, problem=str(problem).splitlines()[0])
        name = self.job.recording.name
        log.info("%s: %.2fx %s %s", name, trial.speedup, plan, trial.problem or "")
        if trial.problem == MISMATCH:
            if (suspects := contest.blame(plan)) is not None:
                self.banned |= suspects
            elif contest.specializer.tail and not plan.tail:
                trial = Trial(plan, problem=WHOLE_RANGE)
            else:
                self.tell(Progress(declined=_WRONG), ())
                raise Declined(_WRONG)
        return trial

    def _try(self, contest: Contest, plan: Plan) -> None:
        def enter(plan: Plan) -> Trial:
            trial = contest.enter(plan)
            if trial.problem == MISMATCH and contest.specializer.target.relaxed:
                raise _OutOfTolerance
            return trial

        trial = self._judge(contest, plan, enter)
        variant, binary = contest.winner or (None, b"")
        fresh = variant is not None and variant.plan == plan
        code, trials = contest.code * fresh, (*self.entry.trials, trial)
        self._publish([binary] * fresh, code, trials=trials, variant=variant, reason=None)


def typical_values(recording: Recording) -> dict[str, int]:
    """What the recording has for each parameter that a variant may leave unbound."""
    typical = recording.geometry.named()
    for index, argument in enumerate(recording.arguments):
        if argument.kind == "scalar" and len(argument.value) <= 8:
            typical[f"a{index}"] = int.from_bytes(argument.value, "little", signed=True)
        elif argument.kind == "buffer":
            typical[f"bytes{index}"] = argument.size
        elif argument.kind == "image":
            names = (f"{name}{index}" for name in ("order", "type", "width", "height", "depth"))
            typical.update(zip(names, argument.details, strict=False))
    return typical


def _other_load() -> float:
    """CPU seconds that other processes have used."""
    machine, mine = psutil.cpu_times(), psutil.Process().cpu_times()
    return float(machine.user + machine.system - sum(mine[:4]))
