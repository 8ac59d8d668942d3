"""Puts a launch's numbers into a nest: how often each loop runs, and whether accesses meet."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import prod

from ..passes.analysis.integers import Range
from ..passes.analysis.races import solvable
from .plan import Axis, Counter, Overlap, Polynomial

UNKNOWN = 1 << 40


class Extents:
    def __init__(
        self,
        counters: Sequence[Counter],
        quotients: Sequence[tuple[Polynomial, Polynomial]],
        word: Callable[[str], int],
    ) -> None:
        self._counters, self._quotients, self._word = counters, quotients, word
        self._trips: dict[int, int] = {}

    def _range(self, name: str) -> Range:
        if name[0] in "wd":
            return (value := self._word(name)), value
        if name[0] == "q":
            left, right = (self.range(each)[0] for each in self._quotients[int(name[1:])])
            value = abs(left) // abs(right or 1) * (-1 if left * right < 0 else 1)
            return value, value
        return (
            (0, max(self.trips(int(name[1:])) - 1, 0)) if name[0] in "tu" else (-UNKNOWN, UNKNOWN)
        )

    def range(self, polynomial: Polynomial) -> Range:
        low = high = 0
        for names, factor in polynomial:
            ends = [factor]
            for name in names:
                ends = [end * each for end in (min(ends), max(ends)) for each in self._range(name)]
            low, high = low + min(ends), high + max(ends)
        return low, high

    def trips(self, number: int) -> int:
        """The most iterations of that loop."""
        if number not in self._trips:
            counter = self._counters[number]
            span, step = self.range(counter.span)[1], self.range(counter.step)[0]
            known = step > 0 and span < UNKNOWN // 2
            self._trips[number] = max(-(-span // step), 0) if known else UNKNOWN
        return self._trips[number]

    def _meet(self, overlap: Overlap) -> bool:
        factors: dict[str, int] = defaultdict(int)
        for names, factor in overlap.difference:
            moving = [name for name in names if name[0] in "tu"]
            if len(moving) > 1:
                return True
            factors["".join(moving)] += factor * prod(
                self._range(n)[0] for n in names if n not in moving
            )
        gap, unknowns = factors.pop("", 0), []
        if paired := bool(overlap.pair) and factors[overlap.pair[0]] == -factors[overlap.pair[1]]:
            mine, theirs = (self._range(name)[1] for name in overlap.pair)
            factor, _ = map(factors.pop, overlap.pair)
            unknowns.append((factor, (-theirs, mine), True))
        unknowns += [
            (factor, self._range(name), False) for name, factor in factors.items() if factor
        ]
        return any(solvable(unknowns, a - gap, b - gap, not paired) for a, b in overlap.windows)

    def is_parallel(self, axis: Axis) -> bool:
        return axis.pairs is not None and not any(all(map(self._meet, pair)) for pair in axis.pairs)
