"""Builds one plan at a time, and sets it against the best so far."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import pyopencl as cl

from .. import storage
from ..compiler.pipeline import Compiled, Specializer
from ..history import Trial, Variant
from ..passes.errors import Declined
from ..passes.facts import Plan
from .replay import Replay, Runnable, race

MISMATCH = "it gave other bits"
_DISPATCH = 6e-6  # seconds that launching a variant costs over launching the original


@dataclass(frozen=True)
class Built:
    plan: Plan
    compiled: Compiled
    program: cl.Program
    runnable: Runnable


class Contest:
    """`margin` is the speed-up that counts as a clear win over the original."""

    def __init__(self, replay: Replay, specializer: Specializer, margin: float) -> None:
        self.replay, self.specializer, self.margin = replay, specializer, margin
        first = replay.time(replay.original)  # some drivers compile at the first launch
        self.seconds = race(replay, [replay.original])[0] if first < 1 else first
        self.best: Built | None = None
        self.winner: tuple[Variant, bytes] | None = None  # the best, with its binary, if it pays
        self._rank = 0.0
        self._programs: dict[str, cl.Program] = {}
        self._seen: set[object] = set()
        self._sound: frozenset[str] | None = None  # transformations that have given the right bits

    def build(self, plan: Plan, compiled: Compiled | None = None) -> Built:
        recording, compiled = self.replay.recording, compiled or self.specializer.compile(plan)
        source = compiled.emitted.source
        if source not in self._programs:
            self._programs[source] = self.replay.driver.build(
                source, recording.program.code_options
            )
        kernel = cl.Kernel(self._programs[source], recording.name)
        runnable = self.replay.bind(kernel, compiled.emitted.params, compiled.grid)
        return Built(plan, compiled, self._programs[source], runnable)

    def release(self, built: Built) -> None:
        """A long search cannot keep the program of every loser."""
        self._programs.pop(built.compiled.emitted.source, None)

    def verify(self, built: Built) -> bool:
        if right := self.replay.verify(built.runnable):
            self._sound = built.plan.transformations | (self._sound or frozenset())
        return right

    def enter(self, plan: Plan) -> Trial:
        replay, built = self.replay, self.build(plan)
        if (identity := (built.compiled.emitted.source, built.compiled.grid)) in self._seen:
            raise Declined("it is the same as an earlier candidate")
        self._seen.add(identity)
        replay.time(built.runnable)
        rivals = [built.runnable, self.best.runnable if self.best else replay.original]
        mine, theirs = race(replay, rivals)
        if self.best and 0.8 * theirs < mine < 0.98 * theirs:  # a narrow win has to repeat
            mine, theirs = race(replay, rivals)
        if self.best and mine > 0.98 * theirs:
            return Trial(plan, self._rank * min(theirs / mine, 0.999))
        if not self.verify(built):
            return Trial(plan, problem=MISMATCH)
        speedup = (self.seconds if self.best else theirs) / mine
        if speedup < 2:  # too close to trust timings that were not interleaved
            mine, theirs = race(replay, [built.runnable, replay.original])
            speedup = theirs / mine
        self.best, self._rank, self.winner = built, max(speedup, 1.01 * self._rank), None
        if self.seconds / speedup + _DISPATCH < self.seconds / self.margin:
            key = storage.key("binary", replay.driver.id, *map(str, identity))
            variant = Variant(
                plan, built.compiled.grid, built.compiled.emitted.params, key, speedup
            )
            self.winner = variant, built.program.binaries[0]
        return Trial(plan, self._rank)

    def blame(self, plan: Plan) -> frozenset[str] | None:
        """What to ban, now that `plan` gave other bits. None if binding alone does too."""
        if self._sound is None:
            try:
                plain = self.build(Plan(tail=plan.tail))
            except Declined:  # so nothing shows that binding is sound
                return None
            if not self.replay.verify(plain.runnable):
                return None
            self._sound = frozenset()
        suspects = (plan.transformations - self._sound) or plan.transformations
        for name in sorted(suspects) if len(suspects) > 1 else ():
            with suppress(Declined, cl.Error):
                if self.replay.verify(self.build(plan.without(name)).runnable):
                    suspects = frozenset({name})
                    break
        if self.best and not suspects.isdisjoint(self.best.plan.transformations):
            self.best, self._rank, self.winner = None, 0.0, None
        return suspects
