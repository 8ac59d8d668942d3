"""Compile and run an OpenMP C program, on whichever processor is faster."""

import argparse
import atexit
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import NoReturn
lazy import ctypes

from .common import BAD_INPUT, explain
from .table import table
lazy from ..openmp import builds
lazy from ..openmp.plan import CompileError, Sources
lazy from ..openmp.program import Program

_STACK = 1 << 30  # programs of this kind often expect `ulimit -s unlimited`


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "launchopt omp [options] FILE.c ... [-- ARGS]"
    # Options may follow the files, as with a C compiler, so `run` parses the rest again.
    parser.add_argument("rest", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    _add_options(parser)
    explain(
        parser,
        """
        examples:
          launchopt omp heat.c -- 1000
          launchopt omp --place device --loops -DN=4096 *.c
        """,
    )


def _add_options(parser: argparse.ArgumentParser) -> None:
    places = ("auto", "device", "host")
    parser.add_argument(
        "--place", choices=places, default="auto", help="where loops run (default: auto)"
    )
    parser.add_argument(
        "--emit", type=Path, metavar="DIR", help="write the generated kernels there"
    )
    parser.add_argument("--loops", action="store_true", help="at the end, list where each loop ran")
    for letter, metavar, text in (
        ("D", "NAME[=VALUE]", "define a macro"),
        ("I", "DIR", "search there for headers"),
        ("l", "NAME", "link a library"),
        ("L", "DIR", "search there for libraries"),
    ):
        parser.add_argument(f"-{letter}", action="append", default=[], metavar=metavar, help=text)


def run(arguments: argparse.Namespace) -> int:
    words = [*arguments.rest, "--"]
    split = words.index("--")
    parser = argparse.ArgumentParser(prog="launchopt omp")
    parser.add_argument("files", nargs="+", metavar="FILE.c")
    _add_options(parser)
    parser.parse_intermixed_args(words[:split], arguments)
    options = [f"-{letter}{value}" for letter in "DI" for value in getattr(arguments, letter)]
    linked = [f"-{letter}{value}" for letter in "Ll" for value in getattr(arguments, letter)]
    libraries = tuple(word for word in linked if word not in ("-lm", "-lgomp", "-lpthread"))
    if arguments.place == "device":  # a team that spins takes the cores from the driver
        os.environ.setdefault("KMP_BLOCKTIME", "0")
    try:
        sources = Sources(tuple(arguments.files), tuple(options), libraries)
        program = Program(sources, arguments.place, timed=arguments.loops)
        if arguments.emit:
            _emit(program, arguments.emit)
    except (CompileError, OSError) as error:
        print(error if isinstance(error, CompileError) else f"launchopt: {error}", file=sys.stderr)
        return BAD_INPUT
    _execute(
        program, [os.path.splitext(arguments.files[0])[0], *words[split + 1 : -1]], arguments.loops
    )


def _emit(program: Program, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    loops = [loop for loop in program.plan.loops if loop.body]
    for gpu, suffix in ((True, "gpu"), (False, "cpu")):
        kernels = builds.kernels([(loop, builds.plain_form(loop, gpu)) for loop in loops])
        for loop, kernel in zip(loops, kernels, strict=True):
            if not isinstance(kernel, str):
                (folder / f"{loop.name}.{suffix}.cl").write_text(kernel.source)


def _execute(program: Program, argv: list[str], listing: bool) -> NoReturn:
    """The process becomes the C program, and ends as that one does."""
    libc, library = ctypes.CDLL(None), program.native.library
    vector = (ctypes.c_char_p * (len(argv) + 1))(*map(os.fsencode, argv))

    started = 0.0

    def finish(status: int, _: object) -> None:
        library.lo_destruct()
        libc.fflush(None)
        seconds = time.perf_counter() - started
        atexit._run_exitfuncs()
        if listing:
            print(_listing(program, seconds), file=sys.stderr, flush=True)
        libc._exit(status)  # the drivers' own handlers expect Python to have ended first

    def main() -> None:
        nonlocal started
        with program.running(repr(argv[1:])):
            started = time.perf_counter()
            libc.on_exit(handler, None)
            libc.exit(library.main(len(argv), vector, ctypes.c_void_p.in_dll(libc, "environ")))

    handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p)(finish)
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    threading.stack_size(_STACK)
    (thread := threading.Thread(target=main)).start()
    threading.stack_size(0)
    thread.join()
    os._exit(1)


def _listing(program: Program, seconds: float) -> str:
    rows = (
        (
            f"{row['file']}:{row['line']}",
            row["launches"],
            row["device_launches"],
            f"{row['kernel_seconds']:.3f}" if row["device_launches"] else "",
            row["host_reason"] or "",
        )
        for row in program.rows()
    )
    text = table(["loop", "runs", "as kernel", "seconds", "on the host because"], rows)
    if program.device:
        totals = program.device.totals()
        sent, fetched = (totals[key] / 1e6 for key in ("bytes_sent", "bytes_fetched"))
        inside = sum(row["kernel_seconds"] or 0 for row in program.rows())
        text += f"\n{totals['device']}: {inside:.3f} of {seconds:.3f} s in kernels,"
        text += f" {sent:.1f} MB sent, {fetched:.1f} MB fetched"
    return text
