"""Puts what the worker has found into the cache, where the application looks for it."""

from .. import storage
from ..devices import DeviceId
from ..recording import Recording
from ..tuning.job import Progress
from .formats import Error


def require_cache() -> None:
    if problem := storage.store().problem:
        raise Error(f"cannot save to the cache: {problem}; set LAUNCHOPT_CACHE_DIR")


def keep(device: DeviceId, recording: Recording, learned: Progress, blobs: list[bytes]) -> None:
    if blobs and learned.entry:
        storage.keep_variant(device, recording, learned.entry, blobs[0], learned.code)
    key = storage.key("kernel", device, recording.program.digest, recording.name)
    storage.update_history(key, {"name": recording.name, "device": device.name}, learned.added_to)
