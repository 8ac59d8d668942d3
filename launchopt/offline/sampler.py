"""Optuna's model of which values are fast. Every use of Optuna is in this file."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from .formats import Error

try:
    import optuna
except ImportError as error:
    raise Error("tuning needs Optuna: install launchopt's [tune] extra") from error

_RANDOM_TRIALS = 10


class Sampler:
    """Numbers are sampled by their rank, so that neighbouring values inform each other."""

    def __init__(self, axes: Mapping[str, Sequence[Any]], seed: int) -> None:
        self.axes = {name: list(values) for name, values in axes.items()}
        self._distributions: dict[str, optuna.distributions.BaseDistribution] = {
            name: optuna.distributions.CategoricalDistribution(range(len(values)))
            if len(values) == 2 or any(isinstance(each, str) for each in values)
            else optuna.distributions.IntDistribution(0, len(values) - 1)
            for name, values in self.axes.items()
            if len(values) > 1
        }
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        with warnings.catch_warnings(action="ignore"):
            sampler = optuna.samplers.TPESampler(
                seed=seed, multivariate=True, n_startup_trials=_RANDOM_TRIALS
            )
            self._study = optuna.create_study(sampler=sampler)
        optuna.logging.set_verbosity(verbosity)

    def ask(self) -> dict[str, Any]:
        trial = self._study.ask(self._distributions)
        # What runs is the nearest valid point, which `tell` adds in this one's place.
        self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
        return {name: values[trial.params.get(name, 0)] for name, values in self.axes.items()}

    def tell(self, point: Mapping[str, Any], seconds: float | None) -> None:
        ranks = {
            name: self.axes[name].index(point[name]) if point.get(name) in self.axes[name] else 0
            for name in self._distributions
        }
        value = math.log(seconds) if seconds else math.inf
        self._study.add_trial(
            optuna.trial.create_trial(params=ranks, distributions=self._distributions, value=value)
        )
