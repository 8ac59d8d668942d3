"""Builds a noted program again, in another context."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import pyopencl as cl

from ..program import Program
from .stock import build_uncached


def build_source(context: cl.Context, source: str | bytes, options: Iterable[str]) -> cl.Program:
    return build_uncached(context, source, _joined(options))


def build_program(context: cl.Context, program: Program) -> cl.Program:
    built = []
    for unit in program.units:
        with tempfile.TemporaryDirectory(prefix="launchopt-") as folder:
            unit.write_headers(Path(folder))
            source, options = unit.text.encode("latin-1"), (*unit.options, "-I", folder)
            if program.link_options is None:
                return build_source(context, source, options)
            built.append(cl.Program(context, source).compile([_joined(options)]))
    link: Callable[..., cl.Program] = cl.link_program
    return link(context, built, list(program.link_options or ()))


def _joined(options: Iterable[str]) -> str:
    return " ".join(f'"{option}"' if " " in option else option for option in options)
