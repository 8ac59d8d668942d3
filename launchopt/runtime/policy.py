"""When a search is worth its cost, and how long it may take."""

import os
from dataclasses import dataclass

from ..history import Entry
from ..settings import DEFAULT_BUDGET, settings

FEW_VALUES = 4  # a scalar or size that takes more stays an argument
MOST_SEARCHES = 32  # for one kernel in one process
EARLY_BYTES = 64 << 20  # recorded ahead of need, so that `wait` has something to search
REBINDING = 0.01  # seconds of search: enough for the best plan with this process's tables
_BLOCKING_BUDGET = 3.0  # for a quick kernel in `sync` mode
_SHARE_OF_COST = 0.05
_SHARE_OF_SAVINGS = 0.25
_ADVANCE = 3.0  # seconds lent to a process for its first guesses, which usually repay them
# Seconds of kernel time. With few cores the search slows the program, so a short one is spared.
_ADVANCE_AFTER = 2.0 if (os.cpu_count() or 1) > 4 else 4.0
_LEAST_COST = 0.25
_LEAST_SLICE = 1.0
_SHARE_FOR_RETIMING = 0.01


@dataclass
class Account:
    """Seconds that kernels have run, that variants have spared, and that searches have taken."""

    cost: float = 0.0
    saved: float = 0.0
    spent: float = 0.0

    @property
    def credit(self) -> float:
        return _SHARE_OF_COST * self.cost + _SHARE_OF_SAVINGS * self.saved - self.spent


process = Account()


def allowance(kernel: Account) -> float:
    """Seconds that a background search may take now. `kernel` counts earlier runs too."""
    seconds = kernel.credit
    if kernel.cost >= _LEAST_COST and max(kernel.cost, process.cost) >= _ADVANCE_AFTER:
        seconds = max(seconds, _ADVANCE + min(kernel.credit, process.credit))
    return seconds if seconds >= _LEAST_SLICE else 0.0


def worth(launch_seconds: float, brief: bool) -> float:
    """The most seconds of search for a kernel of this length. Programs have many quick ones."""
    seconds = _LEAST_SLICE + 20_000 * launch_seconds
    return min(seconds, max(_BLOCKING_BUDGET, 4000 * launch_seconds)) if brief else seconds


def remaining(entry: Entry, kernel: Account, blocking: bool) -> float:
    """Seconds that the search of one signature has left."""
    given = settings().budget
    budget = DEFAULT_BUDGET if given is None else given
    if entry.seconds:
        budget = min(budget, worth(entry.seconds, brief=blocking and given is None))
    if entry.contended and blocking:  # someone waits, so the timings can be taken again, once
        return max(0.0, 2 * budget - entry.spent)
    # Background timings are always contended. Taking them again must not go on and on.
    if entry.contended and entry.spent < _SHARE_FOR_RETIMING * kernel.cost:
        return budget
    left = 0.0 if entry.finished else budget - entry.spent
    return left if left > 0.2 * budget else 0.0
