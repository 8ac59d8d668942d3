"""The build backend: setuptools, plus launchopt.pth at the root of every wheel.

Python runs that file at start-up, which is how LAUNCHOPT=1 reaches an unchanged program.
setuptools has no setting that puts a file there, least of all in an editable wheel.
A `.start` file (PEP 829) cannot test the variable first, and its imports would slow every Python.
"""

import base64
import hashlib
import zipfile
from pathlib import Path
from typing import Any

from setuptools import build_meta

HOOK = Path(__file__).with_name("launchopt.pth")

build_sdist = build_meta.build_sdist
get_requires_for_build_editable = build_meta.get_requires_for_build_editable
get_requires_for_build_sdist = build_meta.get_requires_for_build_sdist
get_requires_for_build_wheel = build_meta.get_requires_for_build_wheel
prepare_metadata_for_build_editable = build_meta.prepare_metadata_for_build_editable
prepare_metadata_for_build_wheel = build_meta.prepare_metadata_for_build_wheel


def build_wheel(wheel_directory: str, *args: Any, **kwargs: Any) -> str:
    name = build_meta.build_wheel(wheel_directory, *args, **kwargs)
    _add_hook(Path(wheel_directory, name))
    return name


def build_editable(wheel_directory: str, *args: Any, **kwargs: Any) -> str:
    name = build_meta.build_editable(wheel_directory, *args, **kwargs)
    _add_hook(Path(wheel_directory, name))
    return name


def _add_hook(wheel: Path) -> None:
    hook = HOOK.read_bytes()
    checksum = base64.urlsafe_b64encode(hashlib.sha256(hook).digest()).rstrip(b"=").decode()
    with zipfile.ZipFile(wheel) as archive:
        members = [(member, archive.read(member)) for member in archive.infolist()]
    with zipfile.ZipFile(wheel, "w") as archive:
        entry = zipfile.ZipInfo(HOOK.name)
        entry.external_attr = 0o100644 << 16
        archive.writestr(entry, hook)
        for member, data in members:
            # Installers verify, and later uninstall, what RECORD lists.
            if member.filename.endswith(".dist-info/RECORD"):
                data = f"{HOOK.name},sha256={checksum},{len(hook)}\n".encode() + data
            archive.writestr(member, data)
