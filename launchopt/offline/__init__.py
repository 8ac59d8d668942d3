"""Record launches, then replay, tune and warm them without their application."""

# This installs the hooks, which must not find a module of this package half imported.
import pyopencl  # noqa: F401

lazy from .cluster import Cluster
lazy from .edits import Edit
lazy from .exports import export_cache, import_cache
lazy from .folder import Launch, load
lazy from .formats import Error
lazy from .recorder import record
lazy from .replaying import Replayed, replay
lazy from .results import Tuning, load_tuning, write_csv, write_json
lazy from .station import Device
lazy from .tuner import tune
lazy from .warming import warm

__all__ = [
    "Cluster", "Device", "Edit", "Error", "Launch", "Replayed", "Tuning", "export_cache",
    "import_cache", "load", "load_tuning", "record", "replay", "tune", "warm", "write_csv",
    "write_json",
]  # fmt: skip
