"""Picks the next of some plans, given what earlier trials have shown."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ..history import Trial
from ..passes.facts import Plan

WHOLE_RANGE = "over the whole NDRange it gave other bits"


def first_untried(
    plans: Iterable[Plan], trials: Sequence[Trial], banned: Collection[str], tail: int
) -> Plan | None:
    tried = {trial.plan for trial in trials}
    # Once the whole range has given other bits, every plan leaves its tail to the original.
    wrong = any(trial.plan.tail or trial.problem == WHOLE_RANGE for trial in trials)
    fresh = (p for plan in plans if (p := replace(plan, tail=tail * wrong)) not in tried)
    return next((plan for plan in fresh if plan.transformations.isdisjoint(banned)), None)
