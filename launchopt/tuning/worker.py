"""The process that compiles and replays, so that a crash or a hang never reaches the user's."""

import gc
import importlib
import os
import platform
import queue
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import IO, Any

import numpy as np
from filelock import BaseFileLock, FileLock, Timeout

from .. import devices, storage
from ..cache.keys import digest
from ..codec import decode, encode
from ..settings import log, settings
from .driver import Driver
from .janitor import take_over
from .job import Job, Progress, receive, send
from .search import Search


@cache
def open_driver(wanted: devices.DeviceId, position: int) -> Driver | None:
    found = devices.alike(wanted)
    return Driver(found[position]) if position < len(found) else None


def _take_turn(name: str, timeout: float) -> BaseFileLock | None:
    """One searcher runs per device. The lock dies with its process."""
    label = digest(platform.node(), name)[:16]  # like machines may share a home folder
    lock = FileLock(settings().cache_dir / f"search-{label}.lock", mode=0o600)
    try:
        if storage.store().problem is None:
            lock.acquire(timeout)
    except Timeout:
        return None
    except OSError as error:  # timings may be contended, which the search notices
        log.info("searching without a lock: %s", error)
    return lock


def _listen(inbox: queue.Queue[tuple[Any, list[bytes]]]) -> None:
    with suppress(EOFError, OSError):
        while True:
            inbox.put(receive(sys.stdin.buffer))
    take_over(sys.argv[1])  # the parent is gone, whatever the search is doing


def _serve(message: Any, blobs: list[bytes], pipe: IO[bytes]) -> None:
    def tell(progress: Progress, binary: Sequence[bytes]) -> None:
        send(pipe, encode(progress), binary)

    if isinstance(message, list):
        importlib.import_module(message[0]).answer(open_driver, message[1], blobs, tell)
        return
    job = decode(Job, message)
    if driver := open_driver(job.device, job.position):
        Search(driver, job, [np.frombuffer(blob, np.uint8) for blob in blobs], tell).run()
    else:
        tell(Progress(postponed="another process cannot open its device"), ())


def main() -> None:
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # drivers print
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold the user's data
    warnings.simplefilter("ignore")
    gc.set_threshold(100_000)  # the passes make many small objects
    sys.setrecursionlimit(10_000)
    settings()
    inbox: queue.Queue[tuple[Any, list[bytes]]] = queue.Queue()
    threading.Thread(target=_listen, args=(inbox,), daemon=True).start()
    while True:
        lock = _take_turn(*inbox.get()[0])
        send(pipe, lock is not None)
        if lock is None:
            continue
        message, blobs = inbox.get()
        if message is not None:
            _serve(message, blobs, pipe)
        del blobs
        lock.release()
        send(pipe, encode(Progress(done=True)))


if __name__ == "__main__":
    try:
        main()
    except Exception:
        log.exception("the worker failed")
        take_over(sys.argv[1])  # a broken pipe may be the first sign that the parent is gone
