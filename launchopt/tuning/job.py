"""What the worker is asked, what it answers, and how that travels through a pipe."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

from ..devices import DeviceId
from ..history import Entry, History, Parameter, Signature, Variant
from ..passes.facts import Facts, Plan
from ..program import Program
from ..recording import Recording


@dataclass(frozen=True)
class Job:
    """The recording's data comes beside it."""

    device: DeviceId
    position: int  # among the devices with that id
    recording: Recording
    signature: Signature  # binds every scalar that has kept still, whether it matters or not
    entries: tuple[Entry, ...]
    banned: tuple[str, ...]
    seconds: float  # no trial starts after this long, once the first guess has been tried
    busy: bool = False  # the application is using the device meanwhile
    brief: bool = False  # someone is waiting, so a quick kernel gets less than `seconds`


@dataclass(frozen=True)
class Survey:
    """Asks what a launch reads and writes, which takes no data."""

    device: DeviceId
    position: int
    program: Program
    name: str
    facts: Facts  # as a job's signature


Call = tuple[str, Any]  # in place of a job: a module, and what to hand to its `answer`


@dataclass(frozen=True)
class Progress:
    """A new variant's binary comes beside it."""

    patience: float = 0.0  # how long the next step may take before it counts as a hang
    trying: Plan | None = None
    parameters: tuple[Parameter, ...] | None = None
    entry: Entry | None = None
    code: str = ""  # of a new variant
    private: Variant | None = None  # for `entry`'s signature; it holds data, so is never stored
    banned: tuple[str, ...] = ()
    declined: str | None = None  # for every signature
    postponed: str | None = None  # for this signature, in this process
    answer: Any = None  # to a `Call`
    done: bool = False

    def added_to(self, history: History) -> History:
        return replace(
            history.with_entry(self.entry) if self.entry else history,
            parameters=self.parameters or history.parameters,
            declined=self.declined or history.declined,
            banned=tuple(sorted({*history.banned, *self.banned})),
        )


def send(pipe: IO[bytes], message: Any, blobs: Sequence[Any] = ()) -> None:
    pipe.write(json.dumps([message, [memoryview(blob).nbytes for blob in blobs]]).encode() + b"\n")
    for blob in blobs:
        pipe.write(blob)
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[Any, list[bytes]]:
    """Raises EOFError once the other side is gone."""
    line = pipe.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    message, sizes = json.loads(line)
    blobs = [pipe.read(size) for size in sizes]
    if list(map(len, blobs)) != sizes:
        raise EOFError
    return message, blobs
