"""Times loops on the host and on the GPU, and fits the model to them."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
lazy from sklearn.ensemble import GradientBoostingRegressor
lazy from sklearn.model_selection import GroupKFold

from ..openmp.library import Library
from ..openmp.plan import Sources
from ..openmp.program import Program
from ..passes.errors import Declined
from .features import Features
from .model import Model, Tree

VERSION = 1
SIZES = tuple(1 << power for power in range(10, 25, 2))
_SOURCE = Sources((str(Path(__file__).with_name("training.c")),), whole=False)
_RUNS, _ENOUGH = 15, 0.03  # at most so many runs, or so many seconds
_FOLDS = 7


@dataclass(frozen=True)
class Sample:
    kernel: str
    features: Features
    host: float  # seconds
    gpu: float


@dataclass(frozen=True)
class Measurements:
    machine: str
    samples: tuple[Sample, ...]
    version: int = VERSION


def _seconds(library: Library, which: int, moving: bool) -> float:
    library.time_loop(which, moving)  # builds the kernel, and puts the data where it belongs
    times: list[float] = []
    while len(times) < 2 or (len(times) < _RUNS and sum(times) < _ENOUGH):
        times.append(library.time_loop(which, moving))
    return float(np.median(times))


class Bench:
    def __init__(self) -> None:
        self._program = Program(_SOURCE, "device", specialized=False)
        self._host, self._gpu = Library(Program(_SOURCE, "host")), Library(self._program)
        self.count = self._gpu.count_loops()
        if not (device := self._program.device) or not device.gpu:
            raise Declined("there is no GPU to compare the host with; see `launchopt doctor`")
        name = device.device.name.strip()
        self.machine = f"{len(os.sched_getaffinity(0))} cores and {name}"

    def samples(self, size: int) -> Iterator[Sample]:
        cases = [(which, moving) for moving in (False, True) for which in range(self.count)]
        self._host.prepare(size)
        self._gpu.prepare(size)
        on_host = [_seconds(self._host, which, False) for which in range(self.count)] * 2
        time.sleep(0.3)  # the team's threads spin for a while
        for (which, moving), host in zip(cases, on_host, strict=True):
            before = {each: each.launches for each in self._program.launchers.values()}
            gpu = _seconds(self._gpu, which, moving)
            for launcher in self._program.launchers.values():
                if launcher.launches > before.get(launcher, 0) and launcher.features:
                    features = replace(launcher.features, moved=launcher.size * moving)
                    yield Sample(launcher.loop.name.rpartition("_")[0], features, host, gpu)


def _tree(fitted: Any, scale: float, shift: float) -> Tree:
    values = (fitted.value[:, 0, 0] * scale + shift).round(5)
    parts = fitted.feature, fitted.threshold.round(5), fitted.children_left, fitted.children_right
    return Tree(*(tuple(each.tolist()) for each in (*parts, values)))


def fit(samples: Sequence[Sample], machine: str) -> Model:
    vectors = np.array([each.features.vector() for each in samples])
    # Only the sign decides, so a landslide must not outweigh the close cases.
    advantages = np.clip([np.log(each.host / each.gpu) for each in samples], -4, 4)
    boosted = GradientBoostingRegressor(n_estimators=100, subsample=0.8, random_state=0)
    trees = [each.tree_ for (each,) in boosted.fit(vectors, advantages).estimators_]
    start = float(advantages.mean())
    return Model(
        machine, tuple(_tree(t, boosted.learning_rate, start * (t is trees[0])) for t in trees)
    )


def evaluate(samples: Sequence[Sample]) -> dict[str, tuple[float, float]]:
    """For each rule: how often it is right, and its share of the best speed as a geometric mean.

    The model is judged on kernels that it was not trained on, at any size.
    """
    kernels, chosen = [each.kernel for each in samples], np.zeros(len(samples), bool)
    for train, test in GroupKFold(min(_FOLDS, len(set(kernels)))).split(chosen, groups=kernels):
        model = fit([samples[index] for index in train], "")
        chosen[test] = [model.prefers_gpu(samples[index].features) for index in test]
    host, gpu = np.array([(each.host, each.gpu) for each in samples]).T
    rules = {"model": chosen, "always host": chosen & False, "always GPU": chosen | True}
    shares = {
        name: np.minimum(host, gpu) / np.where(rule, gpu, host) for name, rule in rules.items()
    }
    return {
        name: (float((s == 1).mean()), float(np.exp(np.log(s).mean())))
        for name, s in shares.items()
    }
