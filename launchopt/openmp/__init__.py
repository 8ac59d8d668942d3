"""Runs OpenMP C through OpenCL, on whichever processor is faster."""

import os
from collections.abc import Iterable, Mapping

from .plan import CompileError, Sources
lazy from .library import Library
lazy from .program import Program

__all__ = ["CompileError", "load"]
_Path = str | os.PathLike[str]


def load(
    *files: _Path,
    place: str = "auto",
    defines: Mapping[str, object] | None = None,
    include_dirs: Iterable[_Path] = (),
    libraries: Iterable[str] = (),
) -> Library:
    """Compile C files, and return an object whose attributes are their functions.

    Pointers take numpy arrays. `place` is "auto", "device" or "host".
    """
    if not files:
        raise TypeError("load needs at least one C file")
    options = [f"-D{name}={value}" for name, value in (defines or {}).items()]
    options += (f"-I{os.fspath(folder)}" for folder in include_dirs)
    linked = tuple(f"-l{name}" for name in libraries)
    return Library(
        Program(
            Sources(tuple(os.fspath(file) for file in files), tuple(options), linked, False), place
        )
    )
