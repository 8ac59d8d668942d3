"""Naming a device, finding it again in another process, and having a driver at all."""

import importlib
import os
import platform
from dataclasses import dataclass
from functools import cache
from pathlib import Path
lazy import importlib.metadata
lazy import subprocess
lazy import sys

lazy import pyopencl as cl

# The starts of variables by which a driver builds other code, and so can give other bits.
_BUILD_VARIABLES = tuple(
    """CL_CONFIG_USE_VECTORIZER CL_CONFIG_CPU_VECTORIZER CL_CONFIG_CPU_TARGET_ARCH
    CL_CONFIG_USE_FAST_RELAXED_MATH CL_CONFIG_LLVM_OPTIONS POCL_EXTRA_BUILD_FLAGS POCL_KERNELLIB
    POCL_LLVM_CPU_NAME POCL_VECTORIZER POCL_WORK_GROUP_METHOD AMD_OCL_BUILD_OPTIONS""".split()
)


@dataclass(frozen=True)
class DeviceId:
    """Devices with equal ids can share variants."""

    name: str
    driver: str
    units: int
    processor: str

    def position(self, device: cl.Device) -> int:
        """Which of the devices with this id it is. A sub-device is none that can be opened."""
        found = alike(self)
        return found.index(device) if device in found else len(found)


def identify(device: cl.Device) -> DeviceId:
    chosen = sorted(f"{k}={os.environ[k]}" for k in os.environ if k.startswith(_BUILD_VARIABLES))
    parts = device.platform.name, device.platform.version, device.driver_version, *chosen
    processor = _processor() if device.type & cl.device_type.CPU else ""
    return DeviceId(device.name.strip(), " ".join(parts), device.max_compute_units, processor)


def host() -> DeviceId:
    """The machine's own processor, as what host code is compiled for."""
    return DeviceId("host", " ".join(platform.libc_ver()), os.cpu_count() or 1, _processor())


@cache
def _processor() -> str:
    """A CPU driver compiles for the features of the machine that it finds itself on."""
    features = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    return " ".join([platform.machine(), *(name for name, has in features.items() if has)])


def alike(wanted: DeviceId) -> list[cl.Device]:
    devices = (device for each in cl.get_platforms() for device in each.get_devices())
    return [device for device in devices if identify(device) == wanted]


def ensure_driver() -> str | None:
    """Point OpenCL at the `[cpu]` extra's runtime if the machine has no driver of its own.

    OpenCL looks for drivers once, so this asks another process and must precede any use.
    Returns the setting that it made.
    """
    if os.environ.get("OCL_ICD_VENDORS") or os.environ.get("OCL_ICD_FILENAMES"):
        return None
    try:
        files = importlib.metadata.files("intel-opencl-rt") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    library = next((f for f in files if f.name in ("libintelocl.so", "intelocl64.dll")), None)
    probe = "import pyopencl as cl; assert any(p.get_devices() for p in cl.get_platforms())"
    if library and subprocess.run([sys.executable, "-Pc", probe], capture_output=True).returncode:
        variable = "OCL_ICD_FILENAMES" if os.name == "nt" else "OCL_ICD_VENDORS"
        os.environ[variable] = os.path.normpath(Path(library.locate()))
        return f"{variable}={os.environ[variable]}"
    return None
