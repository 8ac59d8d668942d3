"""Starts the worker, feeds it, and survives it."""

from __future__ import annotations

import logging
import os
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..codec import decode, encode
from ..settings import log, settings
from .job import Job, Progress, receive, send

_STARTUP_PATIENCE = 600.0  # the first job on a device sweeps its built-ins


class WorkerLost(Exception):
    """It crashed or hung. The message says which."""


def _environment(scratch: str) -> dict[str, str]:
    chosen = settings()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("LAUNCHOPT")}
    environment.pop("PYOPENCL_BUILD_OPTIONS", None)  # recordings hold them already
    # The user's folder may hold a `random.py`. It comes last, and only if launchopt is in it.
    theirs = {os.getcwd(), os.path.dirname(os.path.abspath(sys.argv[0] if sys.argv else ""))}
    path = [each for each in map(os.path.abspath, sys.path) if each not in theirs]
    passed = {"CACHE_DIR": chosen.cache_dir, "CLANG": chosen.clang, "DUMP": chosen.dump}
    if not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) == os.cpu_count():
        environment.setdefault("POCL_AFFINITY", "1")  # or short timings vary twofold
    return environment | {
        **{f"LAUNCHOPT_{name}": str(value) for name, value in passed.items() if value},
        "LAUNCHOPT_LOG": os.environ.get("LAUNCHOPT_LOG", "error"),
        "PYTHONPATH": os.pathsep.join([*path, str(Path(__file__).parents[2])]),
        # Candidates stay out of the drivers' own caches.
        "POCL_CACHE_DIR": scratch,
        "TMPDIR": scratch,
        "CUDA_CACHE_DISABLE": "1",
        "PYOPENCL_NO_CACHE": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }


class Worker:
    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="launchopt-", ignore_cleanup_errors=True)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "launchopt.tuning.worker", self._scratch.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None
            if os.environ.get("LAUNCHOPT_LOG") and log.isEnabledFor(logging.INFO)
            else subprocess.DEVNULL,
            env=_environment(self._scratch.name),
        )
        self._inbox: queue.SimpleQueue[tuple[Any, list[bytes]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, name="launchopt-reader", daemon=True).start()

    def _listen(self) -> None:
        assert self._process.stdout
        with suppress(EOFError, OSError, ValueError), self._process.stdout as pipe:
            while True:
                self._inbox.put(receive(pipe))
        self._inbox.put(None)

    def _send(self, message: Any, blobs: Sequence[Any] = ()) -> None:
        assert self._process.stdin
        try:
            send(self._process.stdin, message, blobs)
        except (OSError, ValueError) as error:
            raise WorkerLost("crashed") from error

    def _receive(self, patience: float) -> tuple[Any, list[bytes]]:
        try:
            answer = self._inbox.get(timeout=patience)
        except queue.Empty:
            raise WorkerLost("hung") from None
        if answer is None:
            raise WorkerLost("crashed")
        return answer

    def take_turn(self, device: str, timeout: float) -> bool:
        """Wait until no other process searches on `device`. If True, `run` must follow."""
        self._send([device, timeout])
        return bool(self._receive(timeout + _STARTUP_PATIENCE)[0])

    def run(self, job: Job | None, data: Sequence[Any]) -> Iterator[tuple[Progress, list[bytes]]]:
        self._send(encode(job), data if job else ())
        patience = _STARTUP_PATIENCE
        while True:
            message, blobs = self._receive(patience)
            progress = decode(Progress, message)
            if progress.done:
                return
            patience = progress.patience or _STARTUP_PATIENCE
            yield progress, blobs

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()
        self._scratch.cleanup()

    def disown(self) -> None:
        """In a forked child: let go of the pipe, so that the worker still ends with its parent."""
        assert self._process.stdin
        with suppress(OSError, ValueError), open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), self._process.stdin.fileno())
        self._scratch._finalizer.detach()  # type: ignore[attr-defined]
