"""Starts a recording, and completes it once the application has run."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import launchopt

from ..devices import DeviceId
from .capture import Capture
from .folder import Folder, Launch, Pathlike, listed
from .formats import Error, naming
from .outline import to_document
from .questions import Candidate, Question
from .station import Device


def create(path: Pathlike) -> Folder:
    with naming(path):
        Path(path).mkdir(parents=True, exist_ok=True)
        if any(Path(path).iterdir()):
            raise Error(f"{path}: the folder is not empty; choose another, or delete it")
    return Folder(Path(path).absolute())


def environment(folder: Folder, kernels: list[str], launches: Collection[int]) -> dict[str, str]:
    """What makes every Python process of a command record into `folder`."""
    request = json.dumps([str(folder.root), kernels, sorted(launches)])
    return dict(
        LAUNCHOPT="1", LAUNCHOPT_MODE="cached", LAUNCHOPT_FUSE="0", LAUNCHOPT_RECORD=request
    )


@contextmanager
def record(
    path: Pathlike,
    kernels: str | Iterable[str] = (),
    launches: Collection[int] = (),
    hottest: int | None = None,
) -> Iterator[None]:
    """Record the launches within a `with` statement into a new folder.

    Import launchopt before the programs are built. The choices are those of `launchopt record`.
    """
    folder = create(path)
    _ = launchopt.enqueue_nd_range_kernel  # made on first use, and `Capture` must put it back
    with Capture(folder, listed(kernels), launches):
        yield
    complete(folder, hottest)


def complete(folder: Folder, hottest: int | None) -> list[Launch]:
    """Keep the hottest kernels, and add the arguments' names and types, which take a compiler."""
    launches = sorted(map(folder.launch, folder.names()), key=lambda e: (e.kernel, e.number))
    with ExitStack() as stack:
        opened: dict[DeviceId, Device] = {}

        def device_of(launch: Launch) -> Device:
            if (like := launch.device) not in opened:
                opened[like] = stack.enter_context(Device(like=like))
            return opened[like]

        if hottest:
            heat: Counter[object] = Counter()
            for launch in launches:
                # A replay's time leaves out what the driver compiles at a first launch.
                question = Question("replay", Candidate(launch.outline), runs=1)
                seconds = device_of(launch).ask(question, launch.segments())[0].seconds
                heat[_kernel(launch)] += round(1e9 * seconds) * launch.document.launches
            kept = dict(heat.most_common(hottest))
            launches = [launch for launch in launches if _kernel(launch) in kept]
        folder.drop_unused(launches)
        declared = {}
        for launch in launches:
            if (key := _kernel(launch)) not in declared:
                question = Question("describe", Candidate(launch.outline))
                declared[key] = device_of(launch).ask(question, ())[0].declarations
            if declared[key]:
                outline = replace(launch.outline, declarations=declared[key])
                launch.document.call = to_document(outline, folder.keep_source)
                folder.save(launch.path.name, launch.document)
    return launches


def _kernel(launch: Launch) -> object:
    return launch.kernel, launch.outline.recording.program.digest
