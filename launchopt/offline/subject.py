"""In the worker: one program on the recorded data, with the search's own contest for its plans."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyopencl as cl

from ..cache.keys import digest
from ..compiler.pipeline import Specializer
from ..history import Parameter, Trial
from ..passes.analysis.relevance import steering
from ..passes.facts import Plan
from ..tuning.contest import MISMATCH, Built, Contest
from ..tuning.driver import Driver
from ..tuning.job import Job, Progress
from ..tuning.replay import Replay
from ..tuning.search import Search, Tell
from ..tuning.segment import CANARY, Bytes
from ..tuning.strategy import Space
from .outline import Outline

Timer = Callable[[], float]
_MOST_KEPT = 4
_STEADY_SECONDS = 2.0


class Plain:
    """Runs a kernel as written. It needs no analysis, so it takes whatever the driver does."""

    def __init__(self, replay: Replay, data: Sequence[Bytes]) -> None:
        self.replay = replay
        self.outputs = self._run()
        self.overruns = not all(s.shape or s.canaries_equal(s.recorded) for s in replay.segments)
        self.changed = [not np.array_equal(*pair) for pair in zip(self.outputs, data, strict=True)]
        # Only what a launch changes is held twice.
        triples = zip(self.changed, data, self.outputs, strict=True)
        self.outputs = [after if changed else before for changed, before, after in triples]
        self.timer: Timer = partial(replay.time, replay.original)

    @classmethod
    def unanalysed(cls, driver: Driver, outline: Outline, data: Sequence[Bytes]) -> Plain:
        uses = [Parameter(a.kind, read=True, written=True) for a in outline.recording.arguments]
        plain = cls(replay := Replay(driver, outline.recording, data, uses), data)
        replay.outputs = [s for s, c in zip(replay.segments, plain.changed, strict=True) if c]
        return plain

    def _run(self, other_canaries: bool = False) -> list[Bytes]:
        replay, original = self.replay, self.replay.original
        for segment in replay.segments:
            segment.load(other_canaries=other_canaries)
        sizes = original.global_size, original.local_size, original.offset
        cl.enqueue_nd_range_kernel(replay.driver.queue, original.kernel, *sizes)
        outputs = [np.empty(segment.size, np.uint8) for segment in replay.segments]
        for array, segment in zip(outputs, replay.segments, strict=True):
            memory = segment.copy() if segment.shape else segment.memory
            cl.enqueue_copy(replay.driver.queue, array, memory, src_offset=CANARY)
        return outputs

    def unsteadiness(
        self, runs: int, agree: Callable[[list[Bytes], list[Bytes]], bool]
    ) -> str | None:
        end = time.monotonic() + _STEADY_SECONDS
        for turn in range(1, runs):
            if not agree(self.outputs, self._run()):
                return "its results differ from one run to the next"
            if turn >= 2 and time.monotonic() > end:
                break
        outside = not agree(self.outputs, self._run(other_canaries=True))
        for segment in self.replay.segments:
            segment.load()
        return (
            "its results differ between runs; it may read outside its buffers" if outside else None
        )


class Subject(Search):
    """A search that stops once its contest is open, and then takes its plans from the caller.

    `admit` gets the replay first, and says whether to go on.
    """

    def __init__(
        self,
        driver: Driver,
        job: Job,
        data: Sequence[Bytes],
        tell: Tell,
        admit: Callable[[Replay], bool],
    ) -> None:
        super().__init__(driver, job, data, self._overhear)
        self._forward, self._admit = tell, admit
        self.contest: Contest | None = None
        self.space: Space | None = None
        self.steered, self.tail = False, 0
        self.learned, self.reason = Progress(), ""
        self._kept: dict[Plan, Built] = {}

    def _overhear(self, progress: Progress, _: Sequence[bytes]) -> None:
        reason = progress.declined or progress.postponed
        self.reason = reason or (progress.entry and progress.entry.reason) or self.reason
        self.learned = replace(
            self.learned,
            parameters=progress.parameters or self.learned.parameters,
            declined=progress.declined or self.learned.declined,
        )
        self._forward(Progress(progress.patience), ())

    def _explore(self, specializer: Specializer, replay: Replay) -> None:
        self.steered = not steering(specializer.kernel).isdisjoint(
            param
            for param, argument in zip(
                specializer.kernel.params, self.job.recording.arguments, strict=True
            )
            if argument.kind == "buffer"
        )
        if self._admit(replay):
            self.contest = self._open(specializer, replay)
        self.space, self.tail = self._space(specializer), specializer.tail

    def check(self, plan: Plan, known: Sequence[str]) -> tuple[Trial, str]:
        """Build and verify `plan`, unless its code is `known`. Returns that code's digest too."""
        assert self.contest
        contest, code = self.contest, ""

        def enter(plan: Plan) -> Trial:
            nonlocal code
            compiled = contest.specializer.compile(plan)
            code = digest(compiled.emitted.source, repr(compiled.grid))[:16]
            if code in known:
                return Trial(plan)
            right = contest.verify(self._keep(contest.build(plan, compiled)))
            return Trial(plan, problem=None if right else MISMATCH)

        return self._judge(contest, plan, enter), code

    def _keep(self, built: Built) -> Built:
        assert self.contest
        self._kept[built.plan] = built
        for oldest in list(self._kept)[:-_MOST_KEPT]:
            self.contest.release(self._kept.pop(oldest))
        return built

    def timer(self, plan: Plan) -> Timer:
        assert self.contest
        built = self._kept.pop(plan, None) or self.contest.build(plan)
        return partial(self.contest.replay.time, self._keep(built).runnable)

    def adopt(self, plan: Plan) -> bytes | None:
        """Set `plan` against the cache's variant. Returns the binary of whichever wins."""
        assert self.contest
        plans = [self.entry.variant.plan] if self.entry.variant else []
        self.entry = replace(self.entry, trials=())
        for each in dict.fromkeys([*plans, plan]):
            if self.banned.isdisjoint(each.transformations):
                self._try(self.contest, each)
        return self.contest.winner and self.contest.winner[1]
