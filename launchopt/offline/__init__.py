"""Record launches, then replay, tune and warm them without their application."""

import importlib
from typing import TYPE_CHECKING

# This installs the hooks, which must not find a module of this package half imported.
import pyopencl  # noqa: F401

_HOMES = dict(
    Cluster="cluster", Device="station", Edit="edits", Error="formats", Launch="folder",
    Replayed="replaying", Tuning="results", export_cache="exports", import_cache="exports",
    load="folder", load_tuning="results", record="recorder", replay="replaying", tune="tuner",
    warm="warming", write_csv="results", write_json="results",
)  # fmt: skip
__all__ = [
    "Cluster", "Device", "Edit", "Error", "Launch", "Replayed", "Tuning", "export_cache",
    "import_cache", "load", "load_tuning", "record", "replay", "tune", "warm", "write_csv",
    "write_json",
]  # fmt: skip

if TYPE_CHECKING:
    from .cluster import Cluster
    from .edits import Edit
    from .exports import export_cache, import_cache
    from .folder import Launch, load
    from .formats import Error
    from .recorder import record
    from .replaying import Replayed, replay
    from .results import Tuning, load_tuning, write_csv, write_json
    from .station import Device
    from .tuner import tune
    from .warming import warm
else:

    def __getattr__(name):  # a recorded application imports this package too
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
