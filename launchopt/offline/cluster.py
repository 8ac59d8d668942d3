"""Like devices on a Dask cluster. Every use of Dask is in this file."""

import platform
import threading
import time
import uuid
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple, Self

from .. import storage
from ..devices import DeviceId, identify
from ..settings import log, settings
from .formats import Error
from .questions import Answer, Question
from .station import Data, Station, local_devices, matches, title

_POLL = 0.5
_RELOOK = 5.0  # seconds between looks for workers that have joined
_PATIENCE = 60.0  # for a first or a new worker
_IDLE = 60.0  # then a station ends, in case its client was killed
_MOST_LOSSES = 3  # of workers, to one question


class _Slot(NamedTuple):
    """One device, however many workers can reach it."""

    host: str
    device: DeviceId
    position: int


class _Lost(Exception):
    pass


class Cluster:
    """The devices of one kind that the workers of the scheduler at `address` have.

    Of the kinds whose name or driver contains `name`, that is the one `like` the given, or else
    the commonest. Use it in a `with` statement.
    """

    def __init__(
        self,
        address: str,
        name: str | None = None,
        like: DeviceId | None = None,
        timeout: float = 15.0,
    ) -> None:
        try:
            import distributed
        except ImportError as error:
            raise Error("a scheduler needs Dask: install launchopt's [cluster] extra") from error
        try:
            self._client: Any = distributed.Client(address, set_as_default=False, timeout=timeout)
        except (OSError, ValueError) as error:
            raise Error(f"cannot reach a Dask scheduler at {address}: {error}") from error
        self._address, self._token = address, uuid.uuid4().hex
        self._changed = threading.Condition()
        self._slots: dict[str, list[_Slot]] = {}  # by the worker's address
        self._asked: dict[str, Any] = {}  # the future of each worker's inventory
        self._busy: set[_Slot] = set()
        self._shipped: dict[str, tuple[Data, Any]] = {}
        self._looked, self._interruptions = 0.0, 0
        try:
            self.id = self._choose(name, like)
        except BaseException:
            self._client.close()
            raise

    def _choose(self, name: str | None, like: DeviceId | None) -> DeviceId:
        end = time.monotonic() + _PATIENCE
        self._look()
        while (self._asked or not self._slots) and time.monotonic() < end:
            time.sleep(0.1)
            self._look()
        kinds = Counter(slot.device for slot in {s for each in self._slots.values() for s in each})
        if not (named := [device for device in kinds if matches(device, name)]):
            found = "; ".join(map(title, kinds)) or "none"
            raise Error(
                f"{self._address}: no worker has such a device; the usable ones are: {found}"
            )
        return max(named, key=lambda device: (device == like, kinds[device], repr(device)))

    def _workers(self) -> set[str]:
        try:
            if self._client.status == "running":
                return set(self._client.nthreads())
        except OSError, RuntimeError:
            pass
        raise Error(f"{self._address}: the scheduler is gone; run the command again to resume")

    def _look(self) -> None:
        with self._changed:
            alive, self._looked = self._workers(), time.monotonic()
            for table in (self._slots, self._asked, self._shipped):
                for worker in table.keys() - alive:
                    del table[worker]
            for worker in alive - self._slots.keys() - self._asked.keys():
                self._asked[worker] = self._client.submit(_inventory, workers=[worker], pure=False)
            for worker in [worker for worker, future in self._asked.items() if future.done()]:
                self._slots[worker] = _usable(worker, self._asked.pop(worker))

    def _like(self) -> dict[_Slot, str]:
        """Each device, with a worker that reaches it. One that has the data is preferred."""
        workers = sorted(self._slots, key=lambda worker: (worker in self._shipped, worker))
        return {s: worker for worker in workers for s in self._slots[worker] if s.device == self.id}

    @property
    def slots(self) -> int:
        with self._changed:
            if time.monotonic() > self._looked + _RELOOK:
                self._look()
            return max(1, len(self._like()))

    def ask(self, question: Question, data: Data) -> tuple[Answer, list[bytes]]:
        interruptions = self._interruptions
        for _ in range(_MOST_LOSSES):
            slot, worker = self._take(interruptions)
            try:
                return self._run(slot, worker, question, data, interruptions)
            except _Lost:
                log.warning("launchopt: lost the worker %s; its trial runs elsewhere", worker)
                with self._changed:
                    self._slots.pop(worker, None)
                    self._shipped.pop(worker, None)
            finally:
                with self._changed:
                    self._busy.discard(slot)
                    self._changed.notify_all()
        return Answer("failed", "every worker that ran it was lost"), []

    def _take(self, interruptions: int) -> tuple[_Slot, str]:
        with self._changed:
            end = time.monotonic() + _PATIENCE
            while interruptions == self._interruptions:
                like = self._like()
                if slot := next((slot for slot in like if slot not in self._busy), None):
                    self._busy.add(slot)
                    return slot, like[slot]
                if like:
                    end = time.monotonic() + _PATIENCE
                elif time.monotonic() > end:
                    raise Error(
                        f"{self._address}: no worker is left; run the command again to resume"
                    )
                self._changed.wait(_POLL)
                self._look()
        raise InterruptedError

    def _run(
        self, slot: _Slot, worker: str, question: Question, data: Data, interruptions: int
    ) -> tuple[Answer, list[bytes]]:
        client = self._client
        try:
            if self._shipped.get(worker, (None,))[0] is not data:
                (parcel,) = client.scatter([_Parcel(data)], workers=[worker], hash=False, timeout=5)
                self._shipped[worker] = data, parcel
            arguments = self._token, slot, question, self._shipped[worker][1]
            future = client.submit(_answer, *arguments, workers=[worker], pure=False)
        except (OSError, KeyError) as error:
            raise _Lost from error
        # A task that is bound to a lost worker would wait for ever.
        while interruptions == self._interruptions:
            try:
                reply: tuple[Answer, list[bytes]] = future.result(_POLL)
                return reply
            except TimeoutError:
                if worker not in self._workers():
                    raise _Lost from None
            except BaseException as error:
                if worker in self._workers() and future.status == "error":
                    raise Error(f"the worker {worker} failed: {error}") from error
                if isinstance(error, KeyboardInterrupt):
                    raise
                raise _Lost from error
        raise InterruptedError

    def interrupt(self) -> None:
        self._interruptions += 1
        with suppress(Error, OSError):
            self._client.run(_close, self._token, workers=list(self._workers()), on_error="ignore")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.interrupt()
        self._client.close()


def _usable(worker: str, inventory: Any) -> list[_Slot]:
    try:
        release, slots = inventory.result()
    except Exception as error:
        log.warning("launchopt: not using the worker %s: %s", worker, error)
        return []
    if release != _release():
        log.warning("launchopt: not using the worker %s: its launchopt or settings differ", worker)
    return list(slots) if release == _release() else []


def _release() -> tuple[str, bool]:
    return storage.environment(), settings().relaxed


# The rest runs in Dask's workers.


class _Parcel:
    """Keeps Dask from looking into the data."""

    def __init__(self, data: Data) -> None:
        self.data = data


_stations: dict[tuple[str, _Slot], tuple[Station, threading.Timer]] = {}


def _inventory() -> tuple[object, list[_Slot]]:
    devices = [(identify(device), device) for device in local_devices()]
    return _release(), [_Slot(platform.node(), id_, id_.position(each)) for id_, each in devices]


def _answer(
    token: str, slot: _Slot, question: Question, parcel: _Parcel
) -> tuple[Answer, list[bytes]]:
    import distributed

    distributed.secede()  # it only waits, and the worker may have more devices than threads
    station, timer = _stations.get((token, slot)) or (Station(slot.device, slot.position), None)
    if timer:
        timer.cancel()
    timer = threading.Timer(_IDLE, station.interrupt)
    timer.daemon = True
    _stations[token, slot] = station, timer
    try:
        return station.ask(question, parcel.data)
    finally:
        timer.start()


def _close(token: str) -> None:
    for key in [key for key in _stations if key[0] == token]:
        station, timer = _stations.pop(key)
        timer.cancel()
        station.interrupt()
