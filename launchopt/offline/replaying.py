"""Runs a recorded launch again, and compares its outputs with the recorded ones."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .arrays import Bytes, Difference, Tolerance, differences, views
from .edits import Edit
from .folder import Launch, require_memory
from .formats import Error, Value, sha256
from .questions import Answer, Candidate, Question
from .station import Device, Place

COPIES = 6  # of a launch's data, in this process, in the worker and on a CPU device
_MANY_RUNS = 200


@dataclass(frozen=True)
class Replayed:
    """`verdict` is one of these:

    identical  every buffer and image has the recorded bits
    close      floats differ, within the tolerance
    different  `differences` says where
    unsteady   the recorded kernel disagrees with itself, so nothing can be verified
    failed     it did not build or run; `problem` says why
    """

    launch: Launch
    verdict: str
    problem: str | None = None
    differences: tuple[Difference, ...] = ()
    seconds: float | None = None
    recorded_seconds: float | None = None  # of the recorded kernel, timed beside an edited one
    _segments: list[Bytes] = field(default_factory=list, repr=False)

    def outputs(self) -> dict[str, Any]:
        """The arguments by name, as this replay left them."""
        if self.verdict == "failed":
            raise Error(f"{self.launch.kernel}: {self.problem}")
        return views(self.launch.outline, self._segments)


def tolerance(rtol: float | None, atol: float | None) -> Tolerance | None:
    return None if rtol is None and atol is None else (rtol or 0.0, atol or 0.0)


def replay(
    launch: Launch,
    device: Device | None = None,
    *,
    edit: Edit | None = None,
    defines: Mapping[str, Value] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Replayed:
    """Verify and time a launch, or an edited form of it. Without a tolerance, bit for bit."""
    require_memory(COPIES * launch.size, launch.path)
    recorded, edited = Candidate(launch.outline), None
    if edit or defines:
        (edit := edit or Edit()).require_used(launch.outline, list(defines or ()))
        edited = Candidate(edit.apply(launch.outline, defines or {}))
    with nullcontext(device) if device else Device(like=launch.device) as device:
        return verify(launch, device, launch.segments(), recorded, edited, tolerance(rtol, atol))


def verify(
    launch: Launch,
    place: Place,
    data: list[Bytes],
    recorded: Candidate,
    edited: Candidate | None,
    limits: Tolerance | None,
) -> Replayed:
    question = Question("replay", edited or recorded, edited and recorded, tolerance=limits)
    answer, blobs = place.ask(question, data)
    if answer.problem:
        return Replayed(launch, "failed", answer.problem)
    segments = [np.frombuffer(b, np.uint8) if b else d for b, d in zip(blobs, data, strict=True)]
    found = _compare(launch, segments, limits)
    wrong, original = any(each.beyond for each in found), answer
    # A few runs can agree by chance, so the recorded kernel gets many before anything is blamed.
    if (wrong or answer.unsteady or answer.overruns) if edited else (wrong and not answer.unsteady):
        question = Question("replay", recorded, tolerance=limits, runs=_MANY_RUNS)
        original = place.ask(question, data)[0]
    verdict, problem = _verdict(answer, original, wrong)
    verdict = "close" if found and verdict == "identical" else verdict
    seconds = answer.seconds, answer.rival_seconds or None
    return Replayed(launch, verdict, problem, found, *seconds, segments)


def _compare(
    launch: Launch, segments: list[Bytes], limits: Tolerance | None
) -> tuple[Difference, ...]:
    found: list[Difference] = []
    for index, (segment, mine) in enumerate(zip(launch.document.segments, segments, strict=True)):
        expected = launch.folder.data(segment.after, segment.size)  # a damaged file shows too
        if sha256(mine) != segment.after:
            found += differences(launch.outline, index, expected, mine, limits)
    return tuple(found)


def _verdict(mine: Answer, original: Answer, wrong: bool) -> tuple[str, str | None]:
    overrun = "it writes outside one of its buffers" if mine.overruns else None
    if overrun and not original.overruns:
        return "different", overrun
    if original.unsteady:
        return "unsteady", original.unsteady
    return "different" if wrong or mine.unsteady else "identical", mine.unsteady or overrun
