"""The cache as launchopt uses it: which store, and under which keys."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from .cache.keys import code_version, digest
from .codec import decode, encode
from .devices import DeviceId
from .history import History
from .settings import settings

if TYPE_CHECKING:
    from .cache.store import Store


@cache
def store() -> Store:
    from .cache.store import Store

    return Store(settings().cache_dir)


@cache
def _environment() -> str:
    return digest(code_version(Path(__file__).parent), str(settings().clang))


def key(kind: str, device: DeviceId, *parts: str) -> str:
    """Nothing made by other code, or for another device or driver, is ever found."""
    return f"{kind}/{digest(_environment(), repr(device), *parts)}"


def load_history(name: str) -> History:
    return decode(History, (store().get(name) or {}).get("history", {}))


def update_history(
    name: str, label: dict[str, str], change: Callable[[History], History]
) -> History:
    """`label` says which kernel it is, for people."""

    def changed(old: dict[str, object] | None) -> dict[str, object]:
        return {**label, "history": encode(change(decode(History, (old or {}).get("history", {}))))}

    return decode(History, store().update(name, changed)["history"])
