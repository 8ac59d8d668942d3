"""Tunes one recorded launch within a budget, and hands its winners to the cache."""

import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import storage
from ..cache.keys import digest
from ..codec import encode
from ..settings import settings
from . import formats
from .arrays import Tolerance
from .configurations import Config, Configurations, config_of
from .edits import Edit, Unfit
from .folder import Folder, Launch, Pathlike, listed, require_memory
from .formats import Error, Trial, Value, sha256
from .keeping import keep, require_cache
from .knobs import KNOBS, plan_from
from .outline import device_document
from .proposals import Proposal, Proposals
from .questions import Answer, Candidate, Question, candidate
from .replaying import COPIES, tolerance, verify
from .results import Cached, Journal, Tuning
from .station import Device, Place

DEFAULT_SECONDS = 60.0
_CLEAR_WIN = 0.98  # as in the background search
_OLD_PLANS = 3
_TRIALS_CACHED = 30
_MOST_DUPLICATES = 200  # in a row


class Unverifiable(Error):
    """The launch as recorded gives no outputs to check trials against."""


def tune(
    launch: Launch,
    place: Place | None = None,
    *,
    trials: int | None = None,
    seconds: float | None = None,
    defines: Mapping[str, Iterable[Value]] | None = None,
    constraints: str | Sequence[str] = (),
    edit: Edit | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    only: Mapping[str, Collection[Any]] | None = None,
    variants: bool = True,
    exhaustive: bool = False,
    restart: bool = False,
    results: Pathlike | None = None,
    seed: int = 0,
    watch: Callable[[Tuning], None] = lambda _: None,
) -> Tuning:
    """Tune on a `Device` or a `Cluster`. The keywords are the options of `launchopt tune`.

    The budget includes the trials of earlier runs. `watch` gets the results after each trial, and
    once more at the end, even if KeyboardInterrupt is then raised.
    """
    if unknown := sorted((only or {}).keys() - set(KNOBS)):
        raise Error(f"--only {unknown[0]}: no such knob; they are {', '.join(KNOBS)}")
    configurations = Configurations(launch.outline, edit, defines or {}, listed(constraints))
    proposals = Proposals(configurations, only or {}, exhaustive, seed)
    if trials is seconds is None and not exhaustive:
        seconds = DEFAULT_SECONDS
    if variants:
        require_cache()
    with nullcontext(place) if place else Device(like=launch.device) as place:
        tuner = _Tuner(launch, place, proposals, tolerance(rtol, atol), variants)
        tuner.open(Folder(Path(results)) if results else launch.folder, edit, restart)
        try:
            tuner.run(trials or math.inf, math.inf if seconds is None else seconds, watch)
        except KeyboardInterrupt:
            tuner.finish(watch)
            raise
        tuner.finish(watch)
    return tuner.tuning


class _Tuner:
    def __init__(
        self,
        launch: Launch,
        place: Place,
        proposals: Proposals,
        limits: Tolerance | None,
        variants: bool,
    ) -> None:
        require_memory(2 * COPIES * launch.size, launch.path)
        self.launch, self.place, self.proposals = launch, place, proposals
        self.limits, self.variants, self.data = limits, variants, launch.segments()
        self._candidates: dict[Config, Candidate] = {}
        self._clock = time.monotonic()
        self._duplicates = 0

    def open(self, folder: Folder, edit: Edit | None, restart: bool) -> None:
        """Time the launch as recorded, and take up the trials of earlier runs."""
        launch, proposals, relaxed = self.launch, self.proposals, settings().relaxed
        device = device_document(self.place.id)
        study = formats.Study(launch.kernel, launch.path.stem, device, relaxed)
        # Trials carry over between runs whose lists of values or constraints differ.
        edited = edit and [
            sha256(edit.text or b""),
            edit.global_size,
            edit.local_size,
            edit.local_memory,
        ]
        label = digest(repr([*vars(self.place.id).values(), relaxed, self.limits, edited]))
        path = folder.new_path("tuning", f"{launch.path.stem}-{label[:8]}.jsonl")
        self.journal, self.tuning = Journal(path, study, restart), Tuning(study, [])
        stock = Proposal(None, None)
        first = verify(launch, self.place, self.data, self._candidate(stock), None, self.limits)
        if first.verdict in ("failed", "unsteady"):
            raise Unverifiable(f"{launch.kernel}: {first.problem}, so no trial can be verified")
        answer = self.place.ask(self._question(stock), self.data)[0]
        if answer.space is None:
            history = launch.outline.family(self.place.id).history
            self.tuning.reason = answer.problem or history.declined if self.variants else None
        proposals.opened(None, answer)
        self._resume()
        if (entry := answer.learned and answer.learned.entry) and entry.variant:
            proposals.seeds.insert(0, Proposal(None, entry.variant.plan))
        self._clock = time.monotonic()  # as in the usual search, probing the driver is not counted
        self._note(stock, None, answer)

    def _resume(self) -> None:
        proposals, old = self.proposals, []
        for trial in self.journal.trials:
            config, plan = config_of(trial.defines), plan_from(trial.plan) if trial.plan else None
            if config is not None and config not in proposals.configurations.allowed:
                continue
            knobs = proposals.knobs[None]
            if trial.plan and not (plan and self.variants and (not knobs or knobs.allows(plan))):
                continue
            if trial.release == storage.environment():
                proposals.add(Proposal(config, plan), trial)
                self.tuning.trials.append(trial)
            elif trial.status == "timed" and trial.seconds:
                old.append((trial.seconds, Proposal(config, plan)))
        # Another release made other code of these plans, so their times no longer hold.
        proposals.seeds += [each for _, each in sorted(old, key=lambda o: o[0])[:_OLD_PLANS]]

    def _candidate(self, proposal: Proposal) -> Candidate:
        if (found := self._candidates.get(proposal.config)) is None:
            outline = self.proposals.configurations.outline(proposal.config)
            found = candidate(outline, self.place.id) if self.variants else Candidate(outline)
            self._candidates[proposal.config] = found
            self.proposals.banned[proposal.config] |= set(found.job.banned if found.job else ())
        return replace(found, plan=proposal.plan)

    def _question(self, proposal: Proposal, rival: Proposal | None = None) -> Question:
        earlier = self.proposals.results.get(proposal.config, {}).values()
        return Question(
            "measure",
            self._candidate(proposal),
            rival and self._candidate(rival),
            self._candidate(Proposal(None, None)),
            self.limits,
            known=tuple({trial.code for trial in earlier if trial.code}),
            banned=tuple(self.proposals.banned[proposal.config]),
        )

    def run(self, trials: float, seconds: float, watch: Callable[[Tuning], None]) -> None:
        running: dict[Future[tuple[Answer, list[bytes]]], tuple[Proposal, Proposal | None]] = {}

        def has_budget() -> bool:
            spent = self.tuning.spent + time.monotonic() - self._clock
            stuck = self._duplicates > _MOST_DUPLICATES and seconds == math.inf != trials
            return self.tuning.count + len(running) < trials and spent < seconds and not stuck

        with ThreadPoolExecutor(max_workers=4096) as threads:  # it only starts those that it needs
            try:
                while True:
                    watch(self.tuning)
                    while len(running) < self.place.slots and has_budget():
                        if (proposal := self.proposals.next()) is None:
                            break
                        # The drivers' own builds are ranked among themselves as well.
                        kind = None if proposal.plan else False
                        rival = self.proposals.best(list(self.proposals.results), kind)
                        try:
                            question = self._question(proposal, rival)
                        except Unfit as error:
                            self._note(proposal, None, Answer("failed", str(error)))
                            continue
                        running[threads.submit(self.place.ask, question, self.data)] = (
                            proposal,
                            rival,
                        )
                    if not running:
                        return
                    for future in wait(running, 1.0, FIRST_COMPLETED).done:
                        self._note(*running.pop(future), future.result()[0])
            finally:
                self.proposals.pending.clear()
                while running and wait(running, 0.05).not_done:
                    self.place.interrupt()

    def _note(self, proposal: Proposal, rival: Proposal | None, answer: Answer) -> None:
        proposals, (config, plan) = self.proposals, proposal
        proposals.pending.discard(proposal)
        if config not in proposals.knobs:
            proposals.opened(config, answer)
        if (learned := answer.learned) and (learned.declined or learned.banned):
            if learned.declined or not proposals.banned[config] >= set(learned.banned):
                recording = proposals.configurations.outline(config).recording
                keep(self.place.id, recording, replace(learned, entry=None), [])
            proposals.banned[config] |= set(learned.banned)
        if learned and learned.declined:
            proposals.knobs[config] = None
        if plan in proposals.results[config]:  # a configuration of an earlier run, opened again
            return
        seconds = answer.seconds or None
        if seconds and rival and (theirs := proposals.results[rival.config][rival.plan].seconds):
            # Only ratios carry over between machines, and from one minute to the next.
            ratio = seconds / answer.rival_seconds
            seconds = theirs * (ratio if ratio < _CLEAR_WIN else max(ratio, 1.001))
        if duplicate := answer.status == "duplicate":
            seconds = next(
                t.seconds for t in proposals.results[config].values() if t.code == answer.code
            )
        self._duplicates = (self._duplicates + 1) * duplicate
        spent, self._clock = time.monotonic() - self._clock, time.monotonic()
        status: Any = answer.status
        problem = None if seconds else (answer.problem or status).strip().splitlines()[0]
        defines = (
            None if config is None else {n: dict(config)[n] for n in proposals.configurations.axes}
        )
        labels = answer.code, spent, storage.environment(), answer.host
        trial = Trial(defines, encode(plan), status, seconds, problem, *labels)
        self.journal.add(trial)
        self.tuning.trials.append(trial)
        proposals.add(proposal, trial)

    def finish(self, watch: Callable[[Tuning], None]) -> None:
        """Cache the best variant of the launch as recorded, and of the best configuration."""
        proposals = self.proposals
        overall = proposals.best(list(proposals.results))
        for config in dict.fromkeys([None, overall and overall.config]):
            if best := proposals.best([config], variant=True):
                self._adopt(best)
        if self.variants and not (self.tuning.cached or self.tuning.reason):
            self.tuning.reason = "nothing was clearly faster"
        watch(self.tuning)

    def _adopt(self, best: Proposal) -> None:
        self._candidates.pop(best.config, None)  # the cache may have gained a variant meanwhile
        question = replace(self._question(best), action="adopt")
        answer, blobs = self.place.ask(question, self.data)
        if not (blobs and answer.learned and (entry := answer.learned.entry) and entry.variant):
            self.tuning.reason = self.tuning.reason or answer.problem
            return
        proposals, variant = self.proposals, entry.variant
        trials = sorted(proposals.trials(best.config), key=lambda trial: -trial.speedup)
        # A background search goes on from here, if it has steps left or tables to bind.
        finished = entry.finished or (proposals.has_climbed(best.config) and not answer.tables)
        entry = replace(
            entry, trials=tuple(trials[:_TRIALS_CACHED]), finished=finished, contended=False
        )
        keep(
            self.place.id,
            question.candidate.outline.recording,
            replace(answer.learned, entry=entry),
            blobs,
        )
        defines = proposals.results[best.config][best.plan].defines
        self.tuning.cached.append(Cached(defines, encode(variant.plan), variant.speedup))
