"""Notices launches that follow each other, and has the worker survey them once that can pay."""

import os
import threading
import time
from collections.abc import Sequence
from functools import partial

from ...codec import encode
from ...settings import log, settings
from .. import policy, service
from .scheduler import scheduler
from .stages import TRIAL_CREDIT, Member, Stage, members
lazy from ...tuning.job import Survey

_MOST_SURVEYS = 512  # in one process
Sighting = tuple[Stage, Sequence[int]]  # with the handles of its buffers


class _Watch:
    def __init__(self) -> None:
        self.previous: Sighting | None = None  # since the program last waited
        self.pending: dict[Stage, None] = {}
        self.thread: threading.Thread | None = None
        self.surveys = 0


watch = _Watch()


def saw(stage: Stage, handles: Sequence[int], previous: Sighting | None) -> None:
    """A launch has been held, or has gone to the driver."""
    watch.previous = stage, handles
    stage.launches += 1
    if not previous or (stage.surveyed and previous[0].surveyed):
        return
    if (previous[0].family, previous[1]) == (stage.family, handles):
        return  # one launch over and over is no chain
    unknown = {each: None for each in (previous[0], stage) if not each.surveyed}
    if settings().mode == "sync":
        for each in unknown:
            scheduler.without_timer(partial(survey, each))
    elif settings().mode == "background" and len(watch.pending) < _MOST_SURVEYS:
        watch.pending |= unknown
        if policy.process.spent or policy.allowance(stage.family.account):
            _start(least_launches=2)


def _start(least_launches: int) -> None:
    Member.scouting = True
    due = [stage for stage in list(watch.pending) if stage.launches >= least_launches]
    if due and not (watch.thread and watch.thread.is_alive()):
        watch.thread = threading.Thread(
            target=_survey_all, args=(due,), name="launchopt-survey", daemon=True
        )
        watch.thread.start()


def _survey_all(stages: Sequence[Stage]) -> None:
    with service.surveying():
        for stage in stages:
            seconds = survey(stage)
            watch.pending.pop(stage, None)
            for account in (stage.family.unsaved, policy.process):
                account.spent += seconds
    _wake()


def _wake() -> None:
    for member in list(members):
        member.wakes = 0.0
        member.refill(TRIAL_CREDIT)


def survey(stage: Stage) -> float:
    """Returns the seconds that the worker took. Whatever goes wrong, the stage is not held."""
    family, stage.surveyed, seconds = stage.family, True, 0.0
    if family.history.declined or settings().budget == 0 or watch.surveys == _MOST_SURVEYS:
        return seconds
    watch.surveys += 1
    try:
        position = family.device.position(stage.device)
        job = Survey(family.device, position, family.program, family.name, stage.facts)
        with service.searcher().turn(f"{family.device} {position}") as worker:
            started = time.monotonic()
            for progress, _ in worker.run(("launchopt.tuning.chains", encode(job)), ()):
                known = family.history.parameters
                # First, since the program's next launch looks for it once the parameters are known.
                stage.note(progress.parameters, footprint=progress.answer)
                family.save(progress.added_to)
                if known:  # or else it holds scalars that do not steer, and is about to be replaced
                    stage.adopt({"footprint": progress.answer})
            seconds = time.monotonic() - started
    except Exception:
        log.info("%s: the survey failed", family.name, exc_info=True)
    return seconds


def settle() -> None:
    """Survey all that has been seen. Its chains are recorded when they next run."""
    if settings().mode == "background":
        for _ in range(2):  # a thread may be at work on some of them
            _start(least_launches=1)
            if watch.thread:
                watch.thread.join()
        _wake()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=watch.__init__)  # type: ignore[misc]
