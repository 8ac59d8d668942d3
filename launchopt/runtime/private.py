"""Variants that hold the contents of the user's tables. They live in this process alone."""

import atexit
import os
import re
import shutil
from pathlib import Path
from typing import Any

import pyopencl as cl

from ..recording import Geometry
from . import memory
from .arguments import Values
from .launcher import Launcher

# A PoCL binary starts with the name of the folder that it is unpacked into.
_POCL_FOLDER = re.compile(rb"\Apoclbin\0.{16,32}?([A-P]{2}/[A-P]{37})", re.DOTALL)


class TableLauncher(Launcher):
    def launch(
        self,
        queue: cl.CommandQueue,
        original: cl.Kernel,
        values: Values,
        geometry: Geometry,
        wait_for: Any,
    ) -> Any:
        """The check inside the kernel reads cells that the original might not."""
        for index, length in self.variant.grid.lengths:
            if not isinstance(handle := values[index], int) or memory.extent(handle).size < length:
                raise ValueError("a table is shorter than the one that was bound")
        return super().launch(queue, original, values, geometry, wait_for)


def leave_no_copy(binary: bytes) -> None:
    """PoCL runs a program from its cache folder, so that copy can only go at exit."""
    if found := _POCL_FOLDER.match(binary):
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pocl", "kcache")
        folder = Path(os.environ.get("POCL_CACHE_DIR") or home, found[1].decode())
        atexit.register(_remove, folder, os.getpid())


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child may end first
        shutil.rmtree(folder, ignore_errors=True)
