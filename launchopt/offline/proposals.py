"""Which trial comes next: steps from the best plan so far, and Optuna's choices where those end."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ..history import Trial
from ..passes.facts import Plan
from ..tuning.choice import first_untried
from ..tuning.strategy import candidates
from . import formats
from .configurations import Config, Configurations
from .knobs import Knobs, setting_of
from .questions import Answer
from .sampler import Sampler

_RECENT = 40  # trials that the background search's strategy is shown, besides the best
_MODEL_ASKS, _RANDOM_ASKS = 3, 40
_LEAP_AFTER = 6  # trials
_MOST_COMPARED = 2000  # configurations, in looking for the nearest


class Proposal(NamedTuple):
    config: Config
    plan: Plan | None  # None for the driver's own build, which every configuration starts with


class Proposals:
    def __init__(
        self,
        configurations: Configurations,
        only: Mapping[str, Collection[Any]],
        exhaustive: bool,
        seed: int,
    ) -> None:
        self.configurations, self._only, self._exhaustive = configurations, only, exhaustive
        self.results: dict[Config, dict[Plan | None, formats.Trial]] = defaultdict(dict)
        self.pending: set[Proposal] = set()
        self.banned: dict[Config, set[str]] = defaultdict(set)
        self.seeds: list[Proposal] = []
        self.knobs: dict[Config, Knobs | None] = {}  # of the configurations that have been opened
        self._tails: dict[Config, int] = {}
        self._sweeps: dict[Config, Iterator[Plan]] = {}
        self._summits: set[Proposal] = set()  # from which the strategy has no step left
        self._seed, self._random, self._turn = seed, random.Random(seed), 0
        self._sampler: Sampler | None = None

    def opened(self, config: Config, answer: Answer) -> None:
        self.knobs[config] = Knobs(answer.space, self._only) if answer.space else None
        self._tails[config] = answer.tail
        if config is None:
            knobs, axes = self.knobs[None], self.configurations.axes
            axes = {f"-D{name}": values for name, values in axes.items()}
            self._sampler = Sampler(axes | (knobs.values if knobs else {}), self._seed)

    def add(self, proposal: Proposal, trial: formats.Trial) -> None:
        assert self._sampler
        config, plan = proposal
        self.results[config][plan] = trial
        if (values := config or self.configurations.as_recorded) or not self.configurations.axes:
            point = {f"-D{name}": value for name, value in values or ()}
            self._sampler.tell(point | setting_of(plan or Plan()), trial.seconds)

    def best(self, among: Iterable[Config], variant: bool | None = None) -> Proposal | None:
        """`variant` keeps it to trials with a plan, or to those without."""
        timed = (
            (trial.seconds, Proposal(config, plan))
            for config in among
            for plan, trial in self.results.get(config, {}).items()
            if trial.seconds and trial.status != "duplicate"
            if variant in (None, plan is not None)
            if plan is None or plan.transformations.isdisjoint(self.banned[config])
        )
        return min(timed, key=lambda pair: pair[0], default=(0, None))[1]

    def trials(self, config: Config) -> list[Trial]:
        """As the background search keeps them."""
        stock = self.results[config][None].seconds or 0.0
        return [
            Trial(plan, stock / t.seconds)
            if t.seconds and t.status != "duplicate"
            else Trial(plan, problem=t.problem or t.status)
            for plan, t in self.results[config].items()
            if plan
        ]

    def has_climbed(self, config: Config) -> bool:
        """Whether the background search would have nothing left to try."""
        return not self._only and self._climb(config) is None

    def next(self) -> Proposal | None:
        """None if nothing is left, or nothing until a pending trial ends."""
        best = self.best(config for config in self.results if config is not None)
        sources = [
            lambda: self._climb(None),
            lambda: best and self._climb(best.config),
            self._sample,
        ]
        if self.configurations.allowed:  # or a short budget would never get to the macros
            self._turn += 1
            turn = (0, 2, 1, 2)[self._turn % 4]
            sources = sources[turn:] + sources[:turn]
        sources = [] if self._exhaustive else [self._next_seed, self._first_guess, *sources]
        for source in (*sources, self._sweep):
            if proposal := source():
                self.pending.add(proposal)
                return proposal
        return None

    def _first(self, config: Config, plans: Iterable[Plan | None]) -> Proposal | None:
        """The first of `plans` that is new. They are only looked at once `config` is open."""
        stock = self.results.get(config, {}).get(None)
        if config not in self.knobs and (stock is None or stock.seconds):
            return None if Proposal(config, None) in self.pending else Proposal(config, None)
        if not self.knobs.get(config):
            return None
        running = (Trial(p.plan) for p in self.pending if p.config == config and p.plan)
        trials = [*self.trials(config), *running]
        plan = first_untried(filter(None, plans), trials, self.banned[config], self._tails[config])
        return Proposal(config, plan) if plan else None

    def _next_seed(self) -> Proposal | None:
        while self.seeds:
            config, plan = self.seeds[0]
            knobs = self.knobs.get(config)
            found = self._first(config, [knobs.within(plan) if knobs and plan else None])
            if config in self.knobs or not found:
                del self.seeds[0]
            if found:
                return found
        return None

    def _first_guess(self) -> Proposal | None:
        """How fast the driver's build is says little about how fast a variant will be."""
        busy = {proposal.config for proposal in self.pending}
        bare = (c for c, knobs in self.knobs.items() if knobs and len(self.results[c]) == 1)
        return next(filter(None, (self._climb(c) for c in bare if c not in busy)), None)

    def _climb(self, config: Config) -> Proposal | None:
        summit = self.best([config], variant=True) or Proposal(config, None)
        if summit in self._summits:
            return None

        def plans() -> Iterator[Plan | None]:
            knobs, trials = self.knobs[config], self.trials(config)
            assert knobs
            shown = [t for t in trials[:-_RECENT] if t.plan == summit.plan] + trials[-_RECENT:]
            allowed = [t for t in shown if t.plan.transformations.isdisjoint(self.banned[config])]
            yield from (knobs.within(plan) for plan in knobs.guesses if plan.regroups)
            if summit.plan and summit.plan.regroups and len(trials) == _LEAP_AFTER:
                yield knobs.leap(summit.plan)
            yield from (knobs.held(plan, summit.plan) for plan in candidates(knobs.space, allowed))
            if summit.plan:
                yield from knobs.around(summit.plan)

        found = self._first(config, plans())
        if found is None and summit.plan:
            self._summits.add(summit)
        return found

    def _sample(self) -> Proposal | None:
        assert self._sampler
        for attempt in range(_MODEL_ASKS + _RANDOM_ASKS):
            if attempt < _MODEL_ASKS:
                point = self._sampler.ask()
            else:
                point = {name: self._random.choice(v) for name, v in self._sampler.axes.items()}
            config = self._config(point, attempt)
            config = None if config == self.configurations.as_recorded else config
            knobs = self.knobs.get(config)
            if found := self._first(config, [knobs.nearest(point) if knobs else None]):
                return found
        return None

    def _config(self, point: Mapping[str, Any], attempt: int) -> Config:
        allowed = self.configurations.allowed
        wanted = {name: point[f"-D{name}"] for name in self.configurations.axes}
        config: Config = tuple(sorted(wanted.items()))
        # A new configuration usually teaches more than another plan for an old one.
        explore = attempt or self._turn % 4 == 1
        started = {
            self.configurations.as_recorded,
            *self.results,
            *(p.config for p in self.pending),
        }
        if not allowed or (config in allowed and not (explore and config in started)):
            return config if allowed else None
        among = [each for each in allowed if not (explore and each in started)] or list(allowed)
        few = self._random.sample(among, min(len(among), _MOST_COMPARED))
        return self.configurations.nearest(wanted, few)

    def _sweep(self) -> Proposal | None:
        same = self.configurations.as_recorded
        for config in (None, *(each for each in self.configurations.allowed if each != same)):
            if knobs := self.knobs.get(config):
                self._sweeps.setdefault(config, iter(knobs))
            if found := self._first(config, self._sweeps.get(config, ())):
                return found
        return None
