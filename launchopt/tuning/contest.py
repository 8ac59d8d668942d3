"""Builds one plan at a time, and sets it against the best so far."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pyopencl as cl

from .. import storage
from ..compiler.pipeline import Compiled, Specializer
from ..history import Trial, Variant
from ..passes.errors import Declined
from ..passes.facts import Plan
from .replay import Replay, Runnable, race

MISMATCH = "it gave other bits"
_DISPATCH = 12e-6  # seconds that launching a variant costs over the original, on a slow host
_SLOW = 0.02  # seconds of a launch
_MOST_SPILLED = 256  # bytes for each GPU thread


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
        self.private: tuple[Variant, bytes] | None = None  # a faster one that holds user data
        self._rank = 0.0
        self._programs: dict[str, cl.Program] = {}
        self._seen: set[object] = set()
        self._sound: frozenset[str] | None = None  # transformations that have given the right bits

    @property
    def code(self) -> str:
        return self.best.compiled.emitted.source if self.best else ""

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

    def _agrees(self, built: Built) -> bool:
        return self.replay.verify(built.runnable, self.specializer.target.relaxed)

    def verify(self, built: Built) -> bool:
        if right := self._agrees(built):
            self._sound = built.plan.transformations | (self._sound or frozenset())
        return right

    def enter(self, plan: Plan) -> Trial:
        replay, built = self.replay, self.build(plan)
        if (identity := (built.compiled.emitted.source, built.compiled.grid)) in self._seen:
            raise Declined("it is the same as an earlier candidate")
        self._seen.add(identity)
        if (
            self.best
            and self._private_bytes(built) > self._private_bytes(self.best) + _MOST_SPILLED
        ):
            raise Declined("it spills registers")
        replay.time(built.runnable)
        rivals = [built.runnable, self.best.runnable if self.best else replay.original]
        slow, clear = self.seconds > _SLOW, self.seconds / (2 if self.seconds > 1 else 8)
        if slow and not self.best and (mine := race(replay, rivals[:1])[0]) < clear:
            theirs = self.seconds  # so clear a win is not worth more runs of so slow an original
        else:
            mine, theirs = race(replay, rivals)
        if self.best and 0.8 * theirs < mine < 0.98 * theirs:  # a narrow win has to repeat
            mine, theirs = race(replay, rivals)
        if self.best and mine > 0.98 * theirs:
            return Trial(plan, self._rank * min(theirs / mine, 0.999))
        if not self.verify(built):
            return Trial(plan, problem=MISMATCH)
        speedup = (self._rank if self.best else 1) * theirs / mine
        if speedup < 2:  # too close to trust a product of ratios
            mine, theirs = race(replay, [built.runnable, replay.original])
            speedup = theirs / mine
        self.best, self._rank = built, max(speedup, 1.01 * self._rank)
        self.winner = self._adopted(built, speedup)
        return Trial(plan, self._rank)

    def challenge(self, plan: Plan) -> Trial:
        """Set a plan that binds tables against the best, which stays the best."""
        assert self.best
        compiled = self.specializer.compile(plan)
        # Its own name in the driver's cache, so that removing it there disturbs no other process.
        source = f"typedef int lo_{secrets.token_hex(8)};\n{compiled.emitted.source}"
        emitted = replace(compiled.emitted, source=source)
        built = self.build(plan, replace(compiled, emitted=emitted))
        if not self.verify(built):
            return Trial(plan, problem=MISMATCH)
        mine, theirs = race(self.replay, [built.runnable, self.best.runnable])
        if mine * self.margin < theirs:
            self.private = self._adopted(built, self._rank * theirs / mine)
        return Trial(plan, self._rank * theirs / mine)

    def _adopted(self, built: Built, speedup: float) -> tuple[Variant, bytes] | None:
        if self.seconds / speedup + _DISPATCH >= self.seconds / self.margin:
            return None
        emitted, grid = built.compiled.emitted, built.compiled.grid
        key = storage.key("binary", self.replay.driver.id, emitted.source, str(grid))
        return Variant(built.plan, grid, emitted.params, key, speedup), built.program.binaries[0]

    def _private_bytes(self, built: Built) -> int:
        driver, query = self.replay.driver, cl.kernel_work_group_info.PRIVATE_MEM_SIZE
        size: Any = built.runnable.kernel.get_work_group_info(query, driver.device)
        return int(size) * driver.gpu

    def blame(self, plan: Plan) -> frozenset[str] | None:
        """What to ban, now that `plan` gave other bits. None if binding alone does too."""
        if self._sound is None:
            try:
                plain = self.build(Plan(tail=plan.tail))
            except Declined:  # so nothing shows that binding is sound
                return None
            if not self._agrees(plain):
                return None
            self._sound = frozenset()
        suspects = (plan.transformations - self._sound) or plan.transformations
        for name in sorted(suspects) if len(suspects) > 1 else ():
            with suppress(Declined, cl.Error):
                if self._agrees(self.build(plan.without(name))):
                    suspects = frozenset({name})
                    break
        if self.best and not suspects.isdisjoint(self.best.plan.transformations):
            self.best, self._rank, self.winner = None, 0.0, None
        return suspects
