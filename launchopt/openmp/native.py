"""The loaded program, and the support code that was linked into it."""

import ctypes
import os
import tempfile
from ctypes import CFUNCTYPE, POINTER, Structure, c_double, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from . import toolchain
from .builds import Build
from .plan import CompileError

HOST, TEAM, SOLO = range(3)
REFUSED, DONE, FAILED = range(3)
Enter, Leave = CFUNCTYPE(c_int, c_int), CFUNCTYPE(None, c_int)
Launch = CFUNCTYPE(c_int, c_int, c_void_p, c_int, c_int)
Fault = CFUNCTYPE(c_int, c_void_p, c_int)
Span = tuple[int, int]  # a start and a size


class State(Structure):
    _fields_ = (
        ("enter", Enter),
        ("leave", Leave),
        ("launch", Launch),
        ("seconds", c_double),
        ("alarm", c_double),
        ("frame", c_int64),
        ("stack_start", c_int64),
        ("stack_end", c_int64),
        ("arrays", POINTER(c_int64)),
    )


class SiteState(Structure):
    _fields_ = (("ask", c_int64), ("calls", c_int64), ("seconds", c_double))


class LoopState(Structure):
    _fields_ = (("closed", c_int64), ("host_runs", c_int64), ("lone_runs", c_int64))


@dataclass(frozen=True)
class Object:
    """An allocation or a variable. If it has `pages`, nothing but the program's data is on them."""

    exact: Span
    pages: Span | None = None


def view(start: int, size: int) -> NDArray[np.uint8]:
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(start)), np.uint8)


class Native:
    def __init__(self, build: Build) -> None:
        # Private arrays live on the stacks of threads, where gcc's runtime gives them more room.
        if "OMP_STACKSIZE" not in os.environ:
            os.environ.setdefault("KMP_STACKSIZE", "64M")
        os.environ.setdefault("KMP_WARNINGS", "off")
        ctypes.CDLL(toolchain.runtime())
        with tempfile.TemporaryDirectory(prefix="launchopt-") as folder:
            (path := Path(folder, "program.so")).write_bytes(build.library)
            try:
                self.library = library = ctypes.CDLL(str(path))
            except OSError as error:
                raise CompileError(str(error)) from None
        self.state = State.in_dll(library, "lo_state")
        # A list, since indexing a C array makes an object each time.
        self.sites = list((SiteState * len(build.plan.sites)).in_dll(library, "lo_sites"))
        self.loops = (LoopState * len(build.plan.loops)).in_dll(library, "lo_loops")
        self.heap = (c_int64 * 2).in_dll(library, "lo_heap")
        self.arrays: list[Span] = []
        library.lo_find.argtypes = c_void_p, c_void_p
        library.lo_find_allocations.argtypes = c_void_p, c_int64, c_void_p
        library.lo_protect.argtypes = c_void_p, c_size_t, c_int
        library.lo_move_pages.argtypes = c_void_p, c_size_t, c_void_p
        library.lo_malloc.argtypes, library.lo_malloc.restype = (c_size_t,), c_void_p
        library.lo_free.argtypes = library.lo_touch.argtypes = (c_void_p,)
        library.lo_new_pages.argtypes, library.lo_new_pages.restype = (c_size_t,), c_void_p

    def set_arrays(self, arrays: list[Span]) -> None:
        """Those that a call from Python may reach."""
        self.arrays = arrays
        self.state.arrays = (c_int64 * (2 * len(arrays) + 2))(*(n for span in arrays for n in span))

    def find(self, address: int) -> Object | None:
        found = (c_int64 * 4)()
        if self.library.lo_find(address, found):
            return Object((found[0], found[1]), (found[2], found[3]) if found[3] else None)
        spans = (span for span in self.arrays if span[0] <= address < sum(span))
        return next(map(Object, spans), None)

    def allocations(self, addresses: NDArray[np.int64]) -> NDArray[np.int64]:
        """For each, the start and size of its allocation and of that one's pages, or zeros."""
        addresses, found = np.ascontiguousarray(addresses), np.empty((len(addresses), 4), np.int64)
        self.library.lo_find_allocations(addresses.ctypes.data, len(addresses), found.ctypes.data)
        return found
