"""The tuning space of plans, found by following the background search's own guesses and moves.

So a field of `Plan` joins it as soon as `tuning/strategy.py` has a move for that field, and every
plan in it is one that the search could reach.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import msgspec

from ..history import Trial
from ..passes.facts import Plan
from ..tuning.strategy import Space, candidates
from .formats import Error

Setting = dict[str, Any]  # a value for each knob
_STARTS = 3  # some guesses are dead ends


def flattened(fields: Mapping[str, Any]) -> Setting:
    """`copies` becomes copies0 to copies2. What is absent counts as 0."""
    setting: Setting = {}
    for name, value in fields.items():
        if isinstance(value, tuple | list):
            setting |= {f"{name}{index}": each for index, each in enumerate(value)}
        elif value is not None:
            setting[name] = int(value) if isinstance(value, bool) else value
    return setting


@lru_cache(maxsize=1 << 14)
def setting_of(plan: Plan) -> Setting:
    return flattened(asdict(plan))


def plan_from(fields: Mapping[str, Any]) -> Plan | None:
    """A stored plan. Fields that were added since take their defaults, and others are dropped."""
    try:
        return msgspec.convert(fields, Plan)
    except msgspec.ValidationError:
        return None


def describe(fields: Mapping[str, Any] | None) -> str:
    if fields is None:
        return "stock"
    usual, words = flattened(asdict(Plan())), []
    for name, value in fields.items():
        if any(usual.get(knob, 0) != each for knob, each in flattened({name: value}).items()):
            text = "x".join(map(str, value)) if isinstance(value, tuple | list) else value
            words.append(name if value is True else f"{name}={text}")
    return " ".join(words) or "binding alone"


def knob_names() -> set[str]:
    dims = ("", "0", "1", "2")
    return {name + dim for name in asdict(Plan()) for dim in dims}


class Knobs:
    """`only` keeps some knobs to the given values."""

    def __init__(self, space: Space, only: Mapping[str, Collection[Any]]) -> None:
        self.space, self.only = space, only
        self.guesses = list(candidates(space, ()))
        self._neighbours = lru_cache(maxsize=4096)(self._moves)

    def _moves(self, plan: Plan) -> list[Plan]:
        return list(candidates(self.space, [Trial(plan, speedup=2.0)]))

    @cached_property
    def _reachable(self) -> dict[str, list[Any]]:
        """Only a plan that shows a new value is followed, since there are far too many plans."""
        found: dict[str, set[Any]] = defaultdict(set)
        pending, followed = list(self.guesses), []
        while pending:
            setting = setting_of(plan := pending.pop(0))
            if any(value not in found[name] for name, value in setting.items()):
                for name, value in setting.items():
                    found[name].add(value)
                followed.append(setting)
                pending += self._neighbours(plan)
        for name in found:
            found[name] |= {0 for setting in followed if name not in setting}
        return {name: sorted(values, key=lambda v: (v != 0, v)) for name, values in found.items()}

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        """Each knob's values, in order."""
        values = dict(self._reachable)
        for name, wanted in self.only.items():
            offered = values.get(name, [0])
            values[name] = [each for each in offered if each in wanted]
            if not values[name]:
                raise Error(f"--only {name}: for this kernel its values are {offered}")
        return values

    def allows(self, plan: Plan) -> bool:
        return all(setting_of(plan).get(name, 0) in each for name, each in self.only.items())

    def _distance(self, plan: Plan, wanted: Setting) -> float:
        total, setting = 0.0, setting_of(plan)
        for name, values in self._reachable.items():
            pair = setting.get(name, 0), wanted.get(name, 0)
            steps = (
                abs(values.index(pair[0]) - values.index(pair[1]))
                if set(pair) <= set(values)
                else pair[0] != pair[1]
            )
            total += steps * (4 if name in self.only else 1)
        return total

    def nearest(self, wanted: Setting) -> Plan | None:
        """Not every combination of values is a plan, so this moves towards it as far as it can."""
        wanted = wanted | {
            name: self.values[name][-1]
            for name in self.only
            if wanted.get(name, 0) not in self.values[name]
        }
        distance = cache(partial(self._distance, wanted=wanted))
        ends = []
        for plan in sorted(self.guesses, key=distance)[:_STARTS]:
            while distance(closer := min(self._neighbours(plan), key=distance)) < distance(plan):
                plan = closer
            if not distance(plan):
                return plan
            ends.append(plan)
        return min(filter(self.allows, ends), key=distance, default=None)

    def within(self, plan: Plan) -> Plan | None:
        return plan if self.allows(plan) else self.nearest(setting_of(replace(plan, tail=0)))

    def __iter__(self) -> Iterator[Plan]:
        yield from filter(self.allows, self.guesses)
        for values in itertools.product(*self.values.values()):
            if plan := self.nearest(dict(zip(self.values, values, strict=True))):
                yield plan
