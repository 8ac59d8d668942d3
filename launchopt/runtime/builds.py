"""Notes what each program is built from, since pyopencl's cache and later edits would hide it.

The note rides on the program's source text, which pyopencl hands to each kernel. It therefore
lives exactly as long as they do.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, wraps
from pathlib import Path
from typing import Any

import pyopencl as cl

from .. import include_dir
from .._activation import switch
from ..cache.keys import digest
from ..program import Program, freeze, split_options
from ..settings import log
from . import rebuilds, stock

_LIBRARY = "launchopt/local.h"  # the header also names itself


class _Notes:
    program: Program | None = None
    built: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """Libraries may pickle or copy a program's source, and a build allows neither."""
        return {}


class _NotedText(_Notes, str):
    pass


class _NotedBytes(_Notes, bytes):
    pass


def program_of(owner: cl.Program | cl.Kernel) -> Program | None:
    return getattr(stock.source_of(owner), "program", None)


def build_of(kernel: cl.Kernel) -> Any:
    """Of a kernel that has a `program_of`. Intel's runtime forgets a program that is released."""
    return stock.source_of(kernel).built


def _note(target: cl.Program, program: Program | None) -> None:
    source = stock.source_of(target) or ""
    noted = _NotedBytes(source) if isinstance(source, bytes) else _NotedText(source)
    noted.program, noted.built = program, stock.driver_program(target)
    stock.set_source(target, noted)


def _freeze(target: cl.Program, options: Any, headers: Any) -> Program | None:
    source = stock.source_of(target)
    if not source or not isinstance(headers, Sequence | None):  # pyopencl must get all of them
        return None
    try:
        given = {name: stock.source_of(header) for name, header in headers or ()}
        words = split_options(stock.full_options(stock.context_of(target), options))
        return Program((freeze(source, words, given),))
    except Exception:  # pyopencl is about to say what is wrong, if anything is
        log.debug("cannot note a program", exc_info=True)
        return None


@cache
def _library_options() -> tuple[str, ...]:
    folder = include_dir()
    # Not every driver's cache notices that a header has changed.
    stamp = digest(Path(folder, _LIBRARY).read_text())[:16]
    return "-I", f'"{folder}"' if " " in folder else folder, f"-DLAUNCHOPT_LOCAL_{stamp}"


def _with_library(target: cl.Program, program: Program | None, options: Any) -> Any:
    """Programs that do not use the local-memory library keep their options as they are."""
    source = stock.source_of(target) or ""
    text = source.decode("latin-1") if isinstance(source, bytes) else source
    if any(_LIBRARY in each for each in (text, *(program.units[0].headers if program else ()))):
        return [*stock.option_list(options or ()), *_library_options()]
    return options


def _noting(method: Callable[..., cl.Program], takes_headers: bool) -> Callable[..., cl.Program]:
    @wraps(method)
    def noting(self: cl.Program, options: Any = None, *args: Any, **kwargs: Any) -> cl.Program:
        if isinstance(options, Iterator):
            options = list(options)
        headers = (args[1] if len(args) > 1 else kwargs.get("headers")) if takes_headers else None
        program = _freeze(self, options, headers)
        shareable = switch.on and not (takes_headers or args or kwargs)
        rebuilds.detach(self)
        if not (program and shareable and rebuilds.reuse(self, program)):
            method(self, _with_library(self, program, options), *args, **kwargs)
            if program and shareable:
                rebuilds.keep(self, program)
        if stock.source_of(self):
            _note(self, program)
        return self

    return noting


def install() -> None:
    link: Any = cl.link_program
    all_kernels, clone = cl.Program.all_kernels, cl.Kernel.clone

    @wraps(link)
    def link_program(
        context: cl.Context, programs: Any, options: Any = None, devices: Any = None
    ) -> Any:
        programs = list(programs)
        linked, parts = link(context, programs, options, devices), list(map(program_of, programs))
        if all(parts):
            words = options.split() if isinstance(options, str) else options or ()
            units = tuple(unit for part in parts if part for unit in part.units)
            _note(linked, Program(units, tuple(map(str, words))))
        return linked

    @wraps(all_kernels)
    def noted_kernels(self: cl.Program) -> Any:
        kernels = all_kernels(self)
        for kernel in kernels:
            stock.set_source(kernel, stock.source_of(self))
        return kernels

    def noted_clone(self: cl.Kernel) -> cl.Kernel:
        stock.set_source(copy := clone(self), stock.source_of(self))
        return copy

    cl.link_program = link_program
    for owner, name, replacement in (
        (cl.Program, "build", _noting(cl.Program.build, takes_headers=False)),
        (cl.Program, "compile", _noting(cl.Program.compile, takes_headers=True)),
        (cl.Program, "all_kernels", noted_kernels),
        (cl.Kernel, "clone", noted_clone),
    ):
        setattr(owner, name, replacement)
