"""The cache as launchopt uses it: which store, and under which keys."""

from __future__ import annotations

from collections.abc import Callable, Iterator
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
    return digest(code_version(Path(__file__).parent), str(settings().clang))[:16]


def key(kind: str, device: DeviceId, *parts: str) -> str:
    """Nothing made by other code, or for another device or driver, is ever found."""
    return f"{_environment()}/{kind}/{digest(repr((device, settings().relaxed)), *parts)}"


def load_history(name: str) -> History:
    return decode(History, (store().get(name) or {}).get("history", {}))


def update_history(
    name: str, label: dict[str, str], change: Callable[[History], History]
) -> History:
    """`label` says which kernel it is, for people."""

    def changed(old: dict[str, object] | None) -> dict[str, object]:
        return {**label, "history": encode(change(decode(History, (old or {}).get("history", {}))))}

    return decode(History, store().update(name, changed)["history"])


def histories() -> Iterator[tuple[str, str, History]]:
    """The name, the device and the history of each kernel."""
    for name in store().keys(f"{_environment()}/kernel/"):
        if found := store().get(name):
            yield found["name"], found["device"], decode(History, found["history"])


def drop_unusable() -> int:
    """Remove what other releases or settings made, and builds that a faster one has replaced."""
    entries = (entry for *_, history in histories() for entry in history.entries)
    used = {entry.variant.binary for entry in entries if entry.variant}
    names = store().keys()
    stale = [
        n for n in names if not n.startswith(_environment()) or ("/binary/" in n and n not in used)
    ]
    for name in stale:
        store().delete(name)
    return len(stale)
