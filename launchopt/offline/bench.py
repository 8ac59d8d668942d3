"""In the worker: answers the questions of the offline tools."""

import platform
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyopencl as cl

from ..codec import decode, encode
from ..devices import DeviceId
from ..passes.errors import Declined, Postponed
from ..tuning.choice import WHOLE_RANGE
from ..tuning.contest import MISMATCH
from ..tuning.driver import Driver
from ..tuning.job import Progress
from ..tuning.replay import Replay, interleave
from ..tuning.search import Tell
from .arrays import Bytes, Difference, differences
from .declarations import declarations
from .questions import Answer, Candidate, Question
from .subject import Plain, Subject, Timer

Reply = tuple[Answer, Sequence[Any]]
_MOST_OPEN = 4  # the recorded program, the best with and without a plan, and the one being tried
_BUILD_PATIENCE = 60.0
_HOPELESS = 3.0  # times the rival, after which a candidate is not timed again
_CLOSE = 1.1
_REPEATS = 5


@dataclass
class _Open:
    plain: Plain
    subject: Subject | None
    wrong: str | None  # how its outputs differ from the recorded program's


class Bench:
    """Holds the data of one launch. Everything else can be made again from a question."""

    def __init__(self, driver: Driver, data: list[Bytes], tell: Tell) -> None:
        self.driver, self.data, self.tell = driver, data, tell
        self._open: dict[object, _Open] = {}

    def describe(self, question: Question) -> Reply:
        found = declarations(self.driver, question.candidate.outline.recording)
        return Answer(declarations=found), ()

    def analyse(self, question: Question) -> Reply:
        """Without running the kernel."""
        assert question.candidate.job
        subject = Subject(
            self.driver, question.candidate.job, self.data, self.tell, lambda _: False
        )
        subject.run()
        return replace(_findings(subject), space=subject.space, problem=subject.reason or None), ()

    def replay(self, question: Question) -> Reply:
        """Returns each segment as the launch leaves it, or no bytes if that is as it was."""
        rivals = [self._opened(each, question) for each in [question.rival] if each]
        plain = self._opened(question.candidate, question).plain
        unsteady = plain.unsteadiness(question.runs, self._agreement(question))
        mine, *theirs = interleave([plain.timer, *(each.plain.timer for each in rivals)])
        answer = Answer(
            "timed", None, mine, sum(theirs), unsteady=unsteady, overruns=plain.overruns
        )
        return answer, [o if c else b"" for o, c in zip(plain.outputs, plain.changed, strict=True)]

    def measure(self, question: Question) -> Reply:
        plan, rival = question.candidate.plan, question.rival
        theirs = self._timer(rival, question) if rival else None
        opened = self._opened(question.candidate, question)
        if opened.wrong:
            return Answer("wrong", opened.wrong), ()
        subject, code = opened.subject, ""
        if plan is not None:
            if not (subject and subject.contest):
                return Answer("failed", subject.reason if subject else None), ()
            subject.banned |= set(question.banned)
            try:
                trial, code = subject.check(plan, question.known)
            except Declined as reason:  # even binding alone gives other bits
                return replace(_findings(subject), status="wrong", problem=str(reason)), ()
            if trial.problem:
                status = "wrong" if trial.problem in (MISMATCH, WHOLE_RANGE) else "failed"
                return replace(_findings(subject), status=status, problem=trial.problem), ()
            if code in question.known:
                return Answer("duplicate", code=code), ()
        answer = _findings(subject) if subject else Answer()
        return _timed(
            replace(answer, code=code), self._timer(question.candidate, question), theirs
        ), ()

    def adopt(self, question: Question) -> Reply:
        subject = self._opened(question.candidate, question).subject
        self._open.pop(_key(question.candidate))  # a contest is entered only once
        if not (subject and subject.contest and question.candidate.plan):
            return Answer("failed", subject.reason if subject else None), ()
        subject.banned |= set(question.banned)
        binary = subject.adopt(question.candidate.plan)
        return _findings(subject), [binary] if binary else []

    def _timer(self, candidate: Candidate, question: Question) -> Timer:
        opened = self._opened(candidate, question)
        if candidate.plan is None:
            return opened.plain.timer
        if not (opened.subject and opened.subject.contest):
            raise Declined("it cannot be specialized here")
        return opened.subject.timer(candidate.plan)

    def _opened(self, candidate: Candidate, question: Question) -> _Open:
        key, recorded = _key(candidate), question.recorded
        right = self._opened(recorded, question) if recorded and _key(recorded) != key else None
        self._open[key] = found = self._open.pop(key, None) or self._make(
            candidate, question, right
        )
        for oldest in list(self._open)[:-_MOST_OPEN]:
            del self._open[oldest]
        return found

    def _make(self, candidate: Candidate, question: Question, right: _Open | None) -> _Open:
        made: list[_Open] = []
        patience = _BUILD_PATIENCE + 100 * right.plain.timer() if right else 0.0

        def admit(replay: Replay | None) -> bool:
            self.tell(Progress(patience), ())  # the wrong parameters can make a loop endless
            plain = (
                Plain(replay, self.data)
                if replay
                else Plain.unanalysed(self.driver, candidate.outline, self.data)
            )
            wrong = self._fault(question, right.plain, plain) if right else None
            made.append(_Open(plain, subject, wrong))
            self.tell(Progress(), ())
            return not made[0].wrong

        job = candidate.job
        subject = Subject(self.driver, job, self.data, self.tell, admit) if job else None
        if subject:
            subject.run()
        try:
            if not made:
                admit(None)
        except cl.Error:
            declarations(self.driver, candidate.outline.recording)  # clang names the faulty line
            raise
        return made[0]

    def _differences(self, question: Question, *runs: list[Bytes]) -> list[Difference]:
        outline = (question.recorded or question.candidate).outline
        return [
            difference
            for index, (expected, found) in enumerate(zip(*runs, strict=True))
            if not np.array_equal(expected, found)
            for difference in differences(outline, index, expected, found, question.tolerance)
            if difference.beyond
        ]

    def _agreement(self, question: Question) -> Callable[[list[Bytes], list[Bytes]], bool]:
        return lambda expected, found: not self._differences(question, expected, found)

    def _fault(self, question: Question, right: Plain, plain: Plain) -> str | None:
        if plain.overruns and not right.overruns:
            return "it writes outside one of its buffers"
        if found := self._differences(question, right.outputs, plain.outputs):
            return str(found[0])
        return plain.unsteadiness(question.runs, self._agreement(question))


def _key(candidate: Candidate) -> object:
    return candidate.outline, candidate.job is None


def _findings(subject: Subject) -> Answer:
    banned, code = tuple(subject.banned), subject.contest.code if subject.contest else ""
    return Answer(
        problem=None if subject.contest else subject.reason,
        space=subject.space if subject.contest else None,
        tail=subject.tail,
        steered=subject.steered,
        tables=bool(subject.contest and subject.contest.specializer.tables),
        learned=replace(subject.learned, entry=subject.entry, banned=banned, code=code),
    )


def _timed(answer: Answer, mine: Timer, theirs: Timer | None) -> Answer:
    if theirs is None:
        return replace(answer, seconds=interleave([mine])[0])
    rival, first = min(theirs(), theirs()), mine()
    # An interruption can make one short launch look hopeless.
    if first > _HOPELESS * rival and (first > 0.01 or (first := mine()) > _HOPELESS * rival):
        return replace(answer, status="abandoned", seconds=first, rival_seconds=rival)
    races = [interleave([mine, theirs])]
    # A narrow result has to repeat.
    while len(races) < _REPEATS and 1 / _CLOSE**2 < _ratio(races) < (
        _CLOSE if len(races) < 2 else 1
    ):
        races.append(interleave([mine, theirs]))
    rival = statistics.median(race[1] for race in races)
    return replace(answer, seconds=rival * _ratio(races), rival_seconds=rival)


def _ratio(races: list[list[float]]) -> float:
    return statistics.median(mine / theirs for mine, theirs in races)


_bench: Bench | None = None


def answer(
    open_driver: Callable[[DeviceId, int], Driver | None],
    message: Any,
    blobs: list[bytes],
    tell: Tell,
) -> None:
    global _bench
    device, position, fresh, question = decode(tuple[DeviceId, int, bool, Question], message)
    try:
        if fresh:
            _bench = None  # its memory comes free first
            if not (driver := open_driver(device, position)):
                raise Postponed("another process cannot open the device")
            _bench = Bench(driver, [np.frombuffer(blob, np.uint8) for blob in blobs], tell)
        if _bench is None:
            raise Postponed("the worker has no data")
        reply: Reply = getattr(_bench, question.action)(question)
    except (Declined, Postponed, cl.Error, MemoryError) as error:
        reply = Answer("failed", str(error) or "out of memory"), ()
    tell(Progress(answer=encode(replace(reply[0], host=platform.node()))), reply[1])
