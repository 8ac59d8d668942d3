"""Runs the original and its candidates on a recording, to compare and to time them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyopencl as cl

from ..history import Parameter
from ..passes.errors import Declined, Postponed
from ..passes.facts import Grid
from ..recording import Argument, Recording
from ..runtime.launcher import extra_argument
from .chains import separate_launches, with_outputs
from .driver import Driver
from .segment import CANARY, Bytes, Segment

_CLOSE_RACE = 0.04  # seconds


@dataclass(frozen=True)
class Runnable:
    """A kernel whose arguments are set, and the sizes to launch it with."""

    kernel: cl.Kernel
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    offset: tuple[int, ...] | None = None
    ahead: Runnable | None = None  # launched first


class Replay:
    def __init__(
        self,
        driver: Driver,
        recording: Recording,
        data: Sequence[Bytes],
        parameters: Sequence[Parameter],
    ) -> None:
        self.driver, self.recording = driver, recording
        pairs = list(
            zip(recording.arguments, with_outputs(recording.program, parameters), strict=True)
        )
        self.segments = []
        for index, contents in enumerate(data):
            users = [
                (a, p) for a, p in pairs if a.kind in ("buffer", "image") and a.segment == index
            ]
            self.segments.append(Segment(driver, contents, users[0][0], [p for _, p in users]))
        self.outputs = [segment for segment in self.segments if segment.written]
        self.arguments = list(map(self._argument, recording.arguments))
        self.original = self._original()
        self._expected: dict[bool, list[cl.Buffer]] = {}
        self._load(scrambled=False)

    def _original(self) -> Runnable:
        recording, last = self.recording, None
        if recording.program.chain:
            for kernel, sizes in separate_launches(self.driver, recording.program, self.arguments):
                last = replace(Runnable(kernel, *sizes), ahead=last)
            assert last
            return last
        kernel = cl.Kernel(self.driver.build_original(recording.program), recording.name)
        kernel.set_args(*self.arguments)
        return Runnable(kernel, *recording.geometry.sizes)

    def _argument(self, argument: Argument) -> Any:
        if argument.kind in ("scalar", "null"):
            return argument.value or None
        if argument.kind == "local":
            return cl.LocalMemory(argument.size)
        if argument.kind == "sampler":
            modes: Any = argument.details
            return cl.Sampler(self.driver.context, bool(modes[0]), modes[1], modes[2])
        memory = self.segments[argument.segment].memory
        if argument.kind == "image":
            return memory
        return memory.get_sub_region(CANARY + argument.start, argument.size)

    def bind(self, kernel: cl.Kernel, params: Sequence[str], grid: Grid) -> Runnable:
        geometry = self.recording.geometry
        for index, name in enumerate(params):
            if name.startswith("a"):
                kernel.set_arg(index, self.arguments[int(name[1:])])
            else:
                kernel.set_arg(index, extra_argument(name, geometry))
        tail = Runnable(self.original.kernel, *geometry.split(grid.tail)[1].sizes)
        return Runnable(
            kernel, *grid.sizes(geometry.global_size), None, tail if grid.tail else None
        )

    def _launch(self, runnable: Runnable) -> list[cl.Event]:
        events = self._launch(runnable.ahead) if runnable.ahead else []
        sizes = runnable.global_size, runnable.local_size, runnable.offset
        return [*events, cl.enqueue_nd_range_kernel(self.driver.queue, runnable.kernel, *sizes)]

    def time(self, runnable: Runnable) -> float:
        """Launch once on the recorded data, and return the seconds that the kernel took."""
        for segment in self.outputs:
            if segment.read:
                segment.load()
        events = self._launch(runnable)
        cl.wait_for_events(events)
        return max(1e-7, 1e-9 * (events[-1].profile.end - events[0].profile.start))

    def _load(self, scrambled: bool) -> None:
        for segment in self.segments:
            segment.load(scrambled)

    def establish(self, idle: bool) -> None:
        """Learn the original's results, and decline if they cannot vouch for a candidate.

        An `idle` kernel is proven to write nothing, as when an array is copied onto itself.
        """
        changed = idle
        for scrambled in (True, False):
            self._load(scrambled)
            before = [segment.copy() for segment in self.outputs]
            self._launch(self.original)
            for segment, start in zip(self.outputs, before, strict=True):
                changed |= not segment.equals(start)
                if not segment.canaries_equal(start):
                    raise Declined("it writes outside one of its buffers")
            del before
            self._expected[scrambled] = [segment.copy() for segment in self.outputs]
        for _ in range(2):
            for segment in self.segments:
                segment.load(other_canaries=True)  # so that reading them shows
            self._launch(self.original)
            pairs = zip(self.outputs, self._expected[False], strict=True)
            if not all(segment.equals(expected, canaries=False) for segment, expected in pairs):
                raise Declined("its results differ from one run to the next")
        self._load(scrambled=False)
        if not changed:
            raise Postponed("the recorded launch changes nothing")

    def verify(self, runnable: Runnable, relaxed: bool) -> bool:
        """Whether a candidate gives the original's bits, on random data and on the recorded."""
        agree = True
        for scrambled in (True, False):
            self._load(scrambled)
            self._launch(runnable)
            for segment, expected in zip(self.outputs, self._expected[scrambled], strict=True):
                if relaxed and segment.floats and not segment.shape:
                    agree &= segment.is_close(expected)
                    continue
                # Made-up data makes NaNs, whose sign depends on the order of a sum's operands.
                agree &= segment.equals(expected, any_nan=scrambled)
        return agree


def race(replay: Replay, runnables: Sequence[Runnable]) -> list[float]:
    return interleave([partial(replay.time, runnable) for runnable in runnables])


def interleave(timers: Sequence[Callable[[], float]]) -> list[float]:
    """Interleaved timings. The lower quartile ignores interruptions, and one lucky run too."""
    times: list[list[float]] = [[] for _ in timers]
    end = time.monotonic() + _CLOSE_RACE
    for turn in range(1, 200):
        for each, timer in zip(times, timers, strict=True):
            each.append(timer())
        typical = [sorted(each)[len(each) // 4] for each in times]
        clear = len(times) == 1 or max(typical) > 1.5 * min(typical)
        slow = max(typical) > (0.01 if clear else 0.2)
        if turn >= (2 if slow else 7) and (clear or time.monotonic() > end):
            break
    return typical
