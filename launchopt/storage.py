"""The cache as launchopt uses it: which store, and under which keys."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from .cache.keys import code_version, digest
from .codec import decode, encode
from .devices import DeviceId
from .history import Entry, History, Origin, Usage, Variant
from .recording import Recording
from .settings import settings
lazy from .cache.store import Store

_MOST_USAGES = 1000


@cache
def store() -> Store:
    return Store(settings().cache_dir)


@cache
def environment() -> str:
    """What every key starts with."""
    return digest(code_version(Path(__file__).parent), str(settings().clang))[:16]


def key(kind: str, device: DeviceId, *parts: str) -> str:
    """Nothing made by other code, or for another device or driver, is ever found."""
    return f"{environment()}/{kind}/{digest(repr((device, settings().relaxed)), *parts)}"


def keep_variant(
    device: DeviceId, recording: Recording, entry: Entry, binary: bytes, code: str
) -> None:
    """Store a variant's build, and its launch without the data, for an export to rebuild it."""
    assert entry.variant
    store().put_bytes(entry.variant.binary, binary)
    made = Origin(device, settings().relaxed, recording, code)
    store().put(_origin_key(entry, entry.variant), encode(made))


def origin(entry: Entry) -> Origin | None:
    found = entry.variant and store().get(_origin_key(entry, entry.variant))
    return decode(Origin, found) if found else None


def _origin_key(entry: Entry, variant: Variant) -> str:
    return f"{variant.binary}/{digest(repr(entry.signature))[:16]}"


def load_history(name: str) -> History:
    return decode(History, (store().get(name) or {}).get("history", {}))


def update_history(
    name: str, label: dict[str, str], change: Callable[[History], History]
) -> History:
    """`label` says which kernel it is, for people."""

    def changed(old: dict[str, object] | None) -> dict[str, object]:
        return {**label, "history": encode(change(decode(History, (old or {}).get("history", {}))))}

    return decode(History, store().update(name, changed)["history"])


def histories() -> Iterator[tuple[str, str, str, History]]:
    """The key, the name, the device and the history of each kernel."""
    for name in store().keys(f"{environment()}/kernel/"):
        if found := store().get(name):
            yield name, found["name"], found["device"], decode(History, found["history"])


def usages() -> dict[str, Usage]:
    """By the keys of their histories, where they have any."""
    found = store().get(f"{environment()}/usage") or {}
    return {name: decode(Usage, each) for name, each in found.items()}


def add_usages(new: Mapping[str, Usage]) -> None:
    """All lie in one entry, so that a short script pays for one write."""

    def added(old: dict[str, Any] | None) -> dict[str, Any]:
        merged = dict(old or {})
        for name, usage in new.items():
            earlier = merged.pop(name, None)
            merged[name] = encode(usage.following(decode(Usage, earlier)) if earlier else usage)
        return dict(list(merged.items())[-_MOST_USAGES:])

    store().update(f"{environment()}/usage", added)


def unusable() -> list[str]:
    """What other releases or settings made, and builds that a faster one has replaced."""
    entries = (entry for *_, history in histories() for entry in history.entries)
    pairs = ((e.variant.binary, _origin_key(e, e.variant)) for e in entries if e.variant)
    used = {name for pair in pairs for name in pair}
    names = store().keys()
    return [
        n for n in names if not n.startswith(environment()) or ("/binary/" in n and n not in used)
    ]


def drop_unusable() -> int:
    for name in (stale := unusable()):
        store().delete(name)
    return len(stale)
