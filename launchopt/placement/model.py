"""The model, as plain data: decision trees whose leaves add up to log(host time / GPU time)."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .. import devices, storage
from ..codec import decode, encode
from ..settings import settings
from .features import Features

VERSION = 1
SHIPPED = Path(__file__).with_name("model.json")


@dataclass(frozen=True)
class Tree:
    """Node 0 is the root. A leaf has no children, which is written as -1."""

    feature: tuple[int, ...]
    threshold: tuple[float, ...]
    left: tuple[int, ...]
    right: tuple[int, ...]
    value: tuple[float, ...]

    def predict(self, vector: list[float]) -> float:
        node = 0
        while self.left[node] >= 0:
            node = (
                self.left if vector[self.feature[node]] <= self.threshold[node] else self.right
            )[node]
        return self.value[node]


@dataclass(frozen=True)
class Model:
    machine: str  # where it was measured
    trees: tuple[Tree, ...]
    version: int = VERSION

    def advantage(self, features: Features) -> float:
        vector = features.vector()
        return sum(tree.predict(vector) for tree in self.trees)

    def prefers_gpu(self, features: Features) -> bool:
        return self.advantage(features) > 0


def _key() -> str:
    return storage.key("placement-model", devices.host(), repr((VERSION, settings().discrete)))


def keep(model: Model) -> None:
    storage.store().put(_key(), encode(model))
    current_model.cache_clear()


@cache
def current_model() -> Model | None:
    """This machine's own, or else the one that comes with launchopt, if any does."""
    found = storage.store().get(_key())
    if found is None and SHIPPED.exists():
        found = json.loads(SHIPPED.read_text())
    return decode(Model, found) if found and found.get("version") == VERSION else None
