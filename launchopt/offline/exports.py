"""Moves variants between caches: as they are within a release, and as plans between releases."""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock

from .. import storage
from ..cache.store import Store
from ..codec import decode, encode
from ..devices import identify
from ..history import Entry, History
from ..recording import Recording
from ..settings import settings
from . import formats
from .folder import Pathlike
from .formats import LARGEST_DOCUMENT, Error, naming, replacing, sha256
from .keeping import require_cache
from .outline import (
    Declaration,
    Outline,
    device_document,
    to_document,
    unaligned,
)
from .rebuilding import Imported, Rebuilder
from .station import local_devices

_INDEX = "export.json"


def export_cache(path: Pathlike) -> int:
    """Write what this release can use of the cache to one file. Returns how many variants."""
    store = storage.store()
    with replacing(Path(path)) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        sources: dict[str, bytes] = {}

        def keep(text: bytes) -> str:
            sources[sha256(text)] = text
            return sha256(text)

        entries: list[str] = []
        variants, unusable = list(_variants(keep)), set(storage.unusable())
        if not variants:
            raise Error(f"{store.folder} holds no variant of this release; warm it first")
        for key in store.keys(storage.environment()):
            if key not in unusable and (value := store.get_bytes(key)) is not None:
                archive.writestr(f"entries/{len(entries)}", value)
                entries.append(key)
        for name, text in sources.items():
            archive.writestr(f"sources/{name}.cl", text)
        archive.writestr(
            _INDEX, formats.dumps(formats.Export(storage.environment(), variants, entries))
        )
    return len(variants)


def _variants(keep: Callable[[bytes], str]) -> Iterator[formats.Variant]:
    for *_, history in storage.histories():
        for entry in history.entries:
            if not ((variant := entry.variant) and history.allows(variant.plan)):
                continue
            if origin := storage.origin(entry):
                outline = _outline(origin.launch, entry, history)
                device = device_document(origin.device)
                call, plan = to_document(outline, keep), encode(variant.plan)
                fused = outline.recording.program.chain is not None
                yield formats.Variant(device, origin.relaxed, call, plan, variant.speedup, fused)


def _outline(recording: Recording, entry: Entry, history: History) -> Outline:
    facts, parameters = entry.signature.facts, history.parameters or ()
    varying = [
        f"a{i}" for i, p in enumerate(parameters) if p.binds and i not in dict(facts.scalars)
    ]
    for name, sizes in (("size", facts.global_size), ("offset", facts.offset)):
        varying += (f"{name}{dim}" for dim, size in enumerate(sizes) if size is None)
    declarations = (Declaration(),) * len(recording.arguments)
    return Outline(recording, declarations, unaligned(facts.pointers), tuple(varying))


class _Archive(ExitStack):
    """Members are read by name and never unpacked, so none can land outside the cache."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        try:
            with naming(path):
                self._zip = self.enter_context(zipfile.ZipFile(path))
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise Error(f"{path}: damaged, or not an export: {error}") from error

    def read(self, name: str) -> bytes:
        try:
            if self._zip.getinfo(name).file_size > LARGEST_DOCUMENT:
                raise Error(f"{self.path}: {name} is larger than {LARGEST_DOCUMENT >> 20} MiB")
            return self._zip.read(name)
        except KeyError as error:
            raise Error(f"{self.path}: damaged, or not an export: it lacks {name}") from error
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            RuntimeError,
            ValueError,
        ) as error:
            raise Error(f"{self.path}: damaged: {name}: {error}") from error

    def source(self, digest: str) -> bytes:
        return self.read(f"sources/{digest}.cl")


def import_cache(
    path: Pathlike, rebuild: bool = False, watch: Callable[[Imported, int], None] = lambda *_: None
) -> list[Imported]:
    """Add an export to the cache. Like any program, it must come from someone you trust.

    Variants are copied if the same release made them, and otherwise, or with `rebuild`, built again
    from their plans. `watch` gets each result, and how many there will be.
    """
    require_cache()
    results = []
    with _Archive(Path(path)) as archive:
        export = formats.loads(formats.Export, archive.read(_INDEX), path)
        with naming(settings().cache_dir):  # every rank of a node may import at once
            archive.enter_context(FileLock(settings().cache_dir / "import.lock", mode=0o600))
        if export.release == storage.environment() and not rebuild:
            _copy(archive, export)
            here = [device_document(identify(device)) for device in local_devices()]
            found: Iterator[Imported] = (_copied(each, here) for each in export.variants)
        else:
            rebuilder = archive.enter_context(Rebuilder())
            found = (rebuilder.rebuild(each, archive.source) for each in export.variants)
        for result in found:
            results.append(result)
            watch(result, len(export.variants))
    return results


def _copied(variant: formats.Variant, here: list[formats.Device]) -> Imported:
    """The cache may be meant for other machines, so what is of no use here is no error."""
    reason = None
    if variant.device not in here:
        reason = "unused here, where the device, its cores or its driver differ; try --rebuild"
    elif variant.relaxed != settings().relaxed:
        reason = "unused with this value of LAUNCHOPT_FP"
    return Imported(variant.call.kernel, variant.device.name, "copied", variant.speedup, reason)


def _copy(archive: _Archive, export: formats.Export) -> None:
    store, prefix = storage.store(), f"{export.release}/"
    numbered = [(key, f"entries/{number}") for number, key in enumerate(export.entries)]
    for key, member in numbered:  # so that a damaged file changes nothing
        archive.read(member)
        if not key.startswith(prefix):
            raise Error(f"{archive.path}: damaged: {member} belongs to another release")
    # Histories come last, since a running program would follow them to their binaries.
    for key, member in sorted(numbered, key=lambda pair: "/kernel/" in pair[0]):
        if store.get_bytes(key) is None:
            store.put_bytes(key, archive.read(member))
        elif "/kernel/" in key:
            theirs = json.loads(archive.read(member))
            history, mine = decode(History, theirs.pop("history")), storage.load_history(key)
            if _merged(mine, history) != mine:
                storage.update_history(key, theirs, partial(_merged, theirs=history))
    require_cache()
    # The store keeps in memory what the disk does not take.
    if missing := set(export.entries) - set(Store(store.folder).keys(prefix)):
        raise Error(f"{store.folder} did not take {len(missing)} entries; is it full, or in use?")


def _merged(mine: History, theirs: History) -> History:
    def speedup(entry: Entry) -> float:
        return entry.variant.speedup if entry.variant else 0.0

    for entry in theirs.entries:
        if speedup(entry) > speedup(mine.entry(entry.signature)):
            mine = mine.with_entry(entry)
    return replace(
        mine,
        parameters=mine.parameters or theirs.parameters,
        declined=mine.declined or theirs.declined,
        banned=tuple(sorted({*mine.banned, *theirs.banned})),
    )
