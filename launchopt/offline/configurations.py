"""The user's side of the tuning space: values for macros, cut down by constraints."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from math import prod

from . import formulas
from .edits import Edit, Unfit
from .formats import Error, Value
from .outline import Outline

Config = tuple[tuple[str, Value], ...] | None  # None is the launch as recorded
MOST_CONFIGS = 200_000


def config_of(defines: Mapping[str, Value] | None) -> Config:
    return None if defines is None else tuple(sorted(defines.items()))


class Configurations:
    def __init__(
        self,
        outline: Outline,
        edit: Edit | None,
        defines: Mapping[str, Iterable[Value]],
        constraints: Sequence[str],
    ) -> None:
        self._recorded, self._edit = outline, edit or Edit()
        self.axes = {name: list(dict.fromkeys(values)) for name, values in defines.items()}
        for values in self.axes.values():
            if not any(isinstance(each, str) for each in values):
                values.sort()
        self._edit.require_used(outline, list(self.axes))
        if (count := prod(map(len, self.axes.values()))) > MOST_CONFIGS:
            raise Error(
                f"the macros have {count:,} combinations, and the limit is {MOST_CONFIGS:,}"
            )
        if constraints and not self.axes:
            raise Error("a constraint needs macros to constrain; give them with -D")
        fixed = self._edit.names(outline, {})
        points = (
            dict(zip(self.axes, v, strict=True)) for v in itertools.product(*self.axes.values())
        )
        self.allowed = dict.fromkeys(
            config_of(point)
            for point in (points if edit or self.axes else ())
            if all(formulas.evaluate(each, fixed | point, "constraint") for each in constraints)
        )
        if (edit or self.axes) and not self.allowed:
            raise Error("no combination of the macros meets the constraints")
        self.outline = lru_cache(maxsize=64)(self._outline)
        if self.allowed:
            self._require_one_fit()
        self.as_recorded = self._find_recorded()

    def _find_recorded(self) -> Config:
        """The values that the application has already, if they are among these."""
        options = {each for unit in self._recorded.recording.program.units for each in unit.options}
        config = config_of(
            {n: v for n, values in self.axes.items() for v in values if f"-D{n}={v}" in options}
        )
        with suppress(Unfit):
            if config in self.allowed and self.outline(config) == self._recorded:
                return config
        return None

    def _require_one_fit(self) -> None:
        for config in self.allowed:
            try:
                self.outline(config)
                return
            except Unfit as error:
                problem = error
        raise problem

    def _outline(self, config: Config) -> Outline:
        """Raises Unfit."""
        if config is None:
            return self._recorded
        given = dict(config)  # in the user's order, which is how they are printed
        return self._edit.apply(self._recorded, {name: given[name] for name in self.axes})

    def nearest(self, point: Mapping[str, Value], among: Iterable[Config]) -> Config:
        def distance(config: Config) -> int:
            pairs = ((self.axes[name], value, point[name]) for name, value in config or ())
            return sum(abs(axis.index(mine) - axis.index(theirs)) for axis, mine, theirs in pairs)

        return min(among, key=distance)
