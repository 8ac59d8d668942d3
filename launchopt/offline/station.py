"""A device on this machine, reached through the worker so that a crash costs one answer."""

import os
from collections.abc import Sequence
from typing import Protocol, Self

import pyopencl as cl

from ..codec import decode
from ..devices import DeviceId, ensure_driver, identify
from ..tuning.client import Worker, WorkerLost
from .arrays import Bytes
from .formats import Error
from .questions import Answer, Question

Data = Sequence[Bytes]
_TURN_PATIENCE = 60.0
_MOST_KILLS = 3


class Place(Protocol):
    """Where trials run: on `slots` like devices, which take one question each at a time."""

    id: DeviceId

    @property
    def slots(self) -> int: ...

    def ask(self, question: Question, data: Data) -> tuple[Answer, list[bytes]]: ...

    def interrupt(self) -> None: ...


class Station:
    slots = 1

    def __init__(self, device: DeviceId, position: int) -> None:
        self.id, self.position = device, position
        self._worker: Worker | None = None
        self._data: Data | None = None  # what the worker holds
        self._interruptions = 0

    def ask(self, question: Question, data: Data) -> tuple[Answer, list[bytes]]:
        interruptions = self._interruptions
        for _ in range(_MOST_KILLS):
            try:
                return self._ask(question, data)
            except WorkerLost as lost:
                self._dismiss()
                if not lost.from_outside or interruptions != self._interruptions:
                    return Answer("failed", f"it {lost}"), []
            except BaseException:  # its next message would answer another question
                self._dismiss()
                raise
        return Answer("failed", "its process keeps being killed, perhaps for lack of memory"), []

    def _ask(self, question: Question, data: Data) -> tuple[Answer, list[bytes]]:
        worker = self._worker = self._worker or Worker()
        while not worker.take_turn(f"{self.id} {self.position}", _TURN_PATIENCE):
            pass
        fresh, self._data = data is not self._data, data
        call = f"{__package__}.bench", (self.id, self.position, fresh, question)
        *_, (last, blobs) = worker.run(call, data if fresh else ())
        return decode(Answer, last.answer), blobs

    def _dismiss(self) -> None:
        worker, self._worker, self._data = self._worker, None, None
        if worker is not None:
            worker.close()

    def interrupt(self) -> None:
        """End the worker, from any thread. The next question starts another."""
        self._interruptions += 1
        self._dismiss()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.interrupt()


class Device(Station):
    """The device whose name or driver contains `name`, or else the one that PYOPENCL_CTX picks.

    Failing that, it is one `like` the given, or the first. Use it in a `with` statement.
    """

    def __init__(self, name: str | None = None, like: DeviceId | None = None) -> None:
        self.device = choose(name, like)
        found = identify(self.device)
        super().__init__(found, found.position(self.device))


def local_devices() -> list[cl.Device]:
    ensure_driver()
    try:
        return [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error:
        return []


def title(device: DeviceId) -> str:
    return f"{device.name} ({device.driver})"


def matches(device: DeviceId, name: str | None) -> bool:
    return (name or "").casefold() in title(device).casefold()


def choose(name: str | None, like: DeviceId | None) -> cl.Device:
    if not (devices := local_devices()):
        raise Error("no OpenCL device; `launchopt doctor` says what to install")
    if name is None and "PYOPENCL_CTX" in os.environ:
        try:
            return cl.choose_devices(interactive=False)[0]
        except (RuntimeError, cl.Error) as error:
            raise Error(f"PYOPENCL_CTX: {error}") from error
    if not (named := [device for device in devices if matches(identify(device), name)]):
        found = "; ".join(title(identify(device)) for device in devices)
        raise Error(f"no device matches {name!r}; this machine has: {found}")
    return max(named, key=lambda d: (identify(d) == like, identify(d).name == (like and like.name)))
