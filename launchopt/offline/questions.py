"""What the offline tools ask of the worker, and what it answers."""

from dataclasses import dataclass

from ..devices import DeviceId
from ..passes.facts import Plan
from ..tuning.job import Job, Progress
from ..tuning.strategy import Space
from .arrays import Tolerance
from .outline import Declaration, Outline


@dataclass(frozen=True)
class Candidate:
    outline: Outline
    job: Job | None = None  # None if it is only to be run as written
    plan: Plan | None = None  # None for the driver's own build


def candidate(outline: Outline, device: DeviceId) -> Candidate:
    """With the signature that the application will ask for, and what the cache knows."""
    family, recording = outline.family(device), outline.recording
    signature = family.signature(recording.geometry, outline.scalars, outline.pointers)
    history = family.history
    if history.declined:
        return Candidate(outline)
    return Candidate(
        outline, Job(device, 0, recording, signature, history.entries, history.banned, 0.0)
    )


@dataclass(frozen=True)
class Question:
    action: str  # a public method of `Bench`
    candidate: Candidate
    rival: Candidate | None = None  # to be timed against
    recorded: Candidate | None = None  # whose outputs are the right ones
    tolerance: Tolerance | None = None
    runs: int = 3  # that must agree with each other
    known: tuple[str, ...] = ()  # code that has been timed already
    banned: tuple[str, ...] = ()


@dataclass(frozen=True)
class Answer:
    status: str = "timed"  # as in a stored trial
    problem: str | None = None
    seconds: float = 0.0
    rival_seconds: float = 0.0
    code: str = ""  # a digest of what was built
    declarations: tuple[Declaration, ...] = ()
    unsteady: str | None = None  # how its own runs disagree
    overruns: bool = False
    space: Space | None = None  # None if it cannot be specialized
    tail: int = 0
    steered: bool = False  # data decides one of its addresses or loop bounds
    tables: bool = False  # it has small tables, which only an application may bind
    learned: Progress | None = None  # for the cache
    host: str = ""
