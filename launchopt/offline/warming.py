"""Fills the cache from a TOML list, by the very search that an application would start."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import pyopencl as cl

from ..devices import identify
from ..history import Entry, History
from ..program import Program, freeze, split_options
from ..recording import Geometry, Recording
from ..runtime.request import Request
from ..runtime.searcher import Searcher
from ..runtime.snapshot import Snapshot
from ..runtime.stock import full_options
from ..settings import settings
from . import manifest
from .folder import Pathlike
from .formats import Error, read_file
from .keeping import require_cache
from .outline import Outline
from .questions import Candidate, Question
from .station import Device
from .synthetic import Maker, Synthesis


@dataclass(frozen=True)
class Warmed:
    kernel: str
    shape: dict[str, int | float]
    speedup: float | None
    reason: str | None  # why it has no variant


_Task = tuple[dict[str, int | float], Outline, Sequence[Maker]]


def warm(
    path: Pathlike,
    device: Device | None = None,
    watch: Callable[[Warmed | None, int], None] = lambda *_: None,
) -> list[Warmed]:
    """Search every kernel and shape that the file lists, each for LAUNCHOPT_BUDGET.

    `watch` gets each result and how many there will be, and None before the first.
    """
    kernels = list(manifest.read(Path(path)))
    if settings().mode == "cached":
        raise Error("with LAUNCHOPT_MODE=cached nothing is written to the cache")
    require_cache()
    # Every mistake shows before the first search.
    with nullcontext(device) if device else Device() as station:
        context = cl.Context([station.device])
        tasks = [t for each in kernels for t in _tasks(station, context, Path(path).parent, *each)]
    results: list[Warmed] = []
    watch(None, len(tasks))
    with closing(Searcher()) as searcher:
        for task in tasks:
            results.append(_search(searcher, context, *task))
            watch(results[-1], len(tasks))
    return results


def _tasks(
    station: Device, context: cl.Context, folder: Path, where: str, kernel: manifest.Kernel
) -> Iterator[_Task]:
    for number, shape in enumerate(kernel.shapes or ()):
        if not number or "{" in str(kernel.options):
            program = _program(context, kernel, shape, folder, where)
            empty = Outline(Recording(program, kernel.name, Geometry((1,), None, (0,)), ()), ())
            answer = station.ask(Question("describe", Candidate(empty)), ())[0]
            if answer.problem:
                key = "name" if "no kernel named" in answer.problem else "source"
                raise Error(f"{where}.{key}: {answer.problem}")
        synthesis = Synthesis(kernel, answer.declarations, shape, folder, where)
        yield shape, synthesis.outline(program), synthesis.makers


def _program(
    context: cl.Context, kernel: manifest.Kernel, shape: dict[str, float], folder: Path, where: str
) -> Program:
    """With the options that pyopencl adds, so that the application's build is the same program."""
    options = [kernel.options] if isinstance(kernel.options, str) else list(kernel.options)
    for name, value in shape.items():
        options = [option.replace(f"{{{name}}}", str(value)) for option in options]
    source = folder / kernel.source
    try:
        text = read_file(source)
    except Error as error:
        raise Error(f"{where}.source: {error}") from error
    folders = [f"-I{each}" for each in (source.parent, *(folder / each for each in kernel.include))]
    try:
        words = split_options(full_options(context, " ".join(options)))
        return Program((freeze(text, [*folders, *words], {}),))
    except (ValueError, OSError) as error:
        raise Error(f"{where}.options: {error}") from error


def _search(
    searcher: Searcher,
    context: cl.Context,
    shape: dict[str, int | float],
    outline: Outline,
    makers: Sequence[Maker],
) -> Warmed:
    (device,), recording = context.devices, outline.recording
    segments = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=make()) for make in makers]
    size = sum(segment.size for segment in segments)
    snapshot = Snapshot(context, device, recording.arguments, segments, size, [])
    # A family of its own, or after a few shapes their sizes would no longer be bound.
    family = outline.family(identify(device))
    request = Request(family, recording.geometry, outline.scalars, outline.pointers, snapshot)
    asked = request.signature
    searcher.search(request, blocking=True)
    history = family.history
    entry = history.entry(request.signature)
    if not entry.trials and not entry.variant:  # made-up data must not condemn the real launch
        family.save(lambda stored: _without(stored, entry))
    refused = family.refused.get(asked) or family.refused.get(request.signature)
    reason = history.declined or refused or entry.reason or "it was not searched"
    if entry.variant:
        return Warmed(recording.name, shape, entry.variant.speedup, None)
    return Warmed(recording.name, shape, None, reason)


def _without(history: History, entry: Entry) -> History:
    return replace(history, entries=tuple(e for e in history.entries if e != entry))
