"""The tuning space: a plan's fields as knobs, with the values that the passes take for each."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any

import msgspec

from ..passes.facts import Plan
from ..tuning.strategy import STEPS, UNROLL, Space, candidates, fits
from .formats import Error

Setting = dict[str, Any]  # a value for each knob
_GROUP = "group0", "group1", "group2"
_SIZES = "lanes", "helpers", "copies0", "copies1", "copies2", *_GROUP
_MOST_COPIES, _MOST_THREADS, _MOST_STAGED = 64, 1024, 256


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


def _powers(most: int) -> list[int]:
    return [1 << k for k in range(max(most, 1).bit_length())]


def _offered(space: Space) -> dict[str, list[int]]:
    """A tail is no choice, and a variant with tables may not be stored, so neither is a knob."""
    traits, values = space.traits, {"interior": [0, 1]}
    if traits is None or traits.loops:
        values |= {"unroll": list(UNROLL), "steps": list(STEPS)}
    if traits is None:
        return values
    values["lanes"] = _powers(16) if space.gpu else [1, 4, 8, 16]
    values["lane_dim"] = [dim for dim in range(3) if space.extent[dim] > 1]
    for dim, extent in enumerate(space.extent):
        most = 2 * extent - 1
        values[f"copies{dim}"] = _powers(min(most, _MOST_COPIES))
        if not space.cooperative:
            values[f"group{dim}"] = _powers(min(most, _MOST_THREADS) if space.gpu else most)
    if traits.counts and not space.cooperative:
        values["counters"] = [0, 1]
    if traits.feeds and space.gpu and not space.cooperative:
        values |= {"stage": [0, *_powers(min(traits.trips, _MOST_STAGED))], "helpers": _powers(16)}
    return values


def _plan(setting: Setting) -> Plan:
    """Knobs that do not go with the others are left out."""
    staged = bool(setting["stage"])
    group: Any = tuple(setting.get(name) or 1 for name in _GROUP)
    return Plan(
        setting["lanes"],
        setting["lane_dim"],
        (setting["copies0"], setting["copies1"], setting["copies2"]),
        group if any(map(setting.get, _GROUP)) else None,
        setting["unroll"],
        setting["steps"],
        interior=staged or bool(setting["interior"]),
        stage=setting["stage"],
        helpers=setting["helpers"] if staged else 1,
        counters=not staged and bool(setting["counters"]),
    )


KNOBS = sorted({*setting_of(Plan()), *_GROUP} - {"tail", "tables"})


class Knobs:
    """`only` keeps some knobs to the given values."""

    def __init__(self, space: Space, only: Mapping[str, Collection[Any]]) -> None:
        self.space, self.only = space, only
        self.guesses = list(candidates(space, ()))
        self.values: dict[str, list[int]] = {}  # each knob's, in order
        offered, guessed = _offered(space), list(map(setting_of, self.guesses))
        for name in KNOBS:
            values = {*offered.get(name, ()), *(each[name] for each in guessed if name in each)}
            every = sorted(values or {0})
            self.values[name] = [each for each in every if each in only.get(name, every)]
            if not self.values[name]:
                raise Error(f"--only {name}: for this kernel its values are {every}")

    def allows(self, plan: Plan) -> bool:
        return all(setting_of(plan).get(name, 0) in each for name, each in self.only.items())

    def _fits(self, plan: Plan) -> bool:
        free = plan.regroups and plan not in self.guesses
        return self.allows(plan) and (not free or fits(self.space, plan))

    def _step(self, setting: Setting, name: str, by: int) -> Iterator[Setting]:
        values = self.values[name]
        if 0 <= (index := values.index(setting[name]) + by) < len(values):
            yield setting | {name: values[index]}

    def _snapped(self, wanted: Setting) -> Setting:
        return {
            name: min((abs(value - wanted.get(name, 0)), value) for value in values)[1]
            for name, values in self.values.items()
        }

    def nearest(self, wanted: Setting) -> Plan | None:
        """Not every combination of values is a plan, so the largest sizes shrink until it is."""
        setting = self._snapped(wanted)
        while not self._fits(_plan(setting)):
            names = sorted(_SIZES, key=lambda name: -setting[name])
            if not (smaller := [each for name in names for each in self._step(setting, name, -1)]):
                return None
            setting = next((each for each in smaller if self._fits(_plan(each))), smaller[0])
        return _plan(setting)

    def within(self, plan: Plan) -> Plan | None:
        """`plan` if it lies in this space, or else the nearest that does."""
        plan = replace(plan, tail=0, tables=False)
        if (
            not plan.regroups
            and self.allows(plan)
            and plan.unroll in UNROLL
            and plan.steps in STEPS
        ):
            return plan
        return self.nearest(setting_of(plan))

    def held(self, step: Plan, start: Plan | None) -> Plan | None:
        """A step can turn several knobs. Those that it may not turn stay as they were."""
        if self.allows(step):
            return step
        if start is None:
            return None
        wanted, was = setting_of(step), setting_of(start)
        stuck = (name for name, values in self.only.items() if wanted.get(name, 0) not in values)
        plan = _plan(wanted | {name: was.get(name, 0) for name in stuck})
        return plan if self._fits(plan) else None

    def leap(self, plan: Plan) -> Plan | None:
        """Many times its copies, past neighbours that timing noise can make look worse."""
        setting = setting_of(plan)
        return self.nearest(setting | {f"copies{d}": 8 * setting[f"copies{d}"] for d in range(3)})

    def around(self, plan: Plan) -> Iterator[Plan]:
        """One step of each knob, in each direction."""
        setting = self._snapped(setting_of(plan))
        for name, by in itertools.product(KNOBS, (1, -1)):
            yield from filter(self._fits, map(_plan, self._step(setting, name, by)))

    def __iter__(self) -> Iterator[Plan]:
        yield from filter(self.allows, [*self.guesses, Plan()])
        rows = itertools.product(*self.values.values())
        yield from filter(self._fits, (_plan(dict(zip(KNOBS, row, strict=True))) for row in rows))
