"""Starts the worker, feeds it, and survives it."""

import logging
import math
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from ..codec import decode, encode
from ..settings import log, settings
from .janitor import kill_family
from .job import Call, Job, Progress, receive, send

_STARTUP_PATIENCE = 600.0  # the first job on a device sweeps its built-ins
_POLL = 0.5
_STOPPED_POLLS = 3  # after Ctrl-Z, it may be woken a moment later than its parent
_OUTSIDE_SIGNALS = (-9, -15, -1, -2)  # KILL, TERM, HUP and INT


class WorkerLost(Exception):
    """It crashed or hung, or something else killed or stopped it."""

    def __init__(self, hung: bool = False, from_outside: bool = False) -> None:
        super().__init__("hung" if hung else "crashed")
        self.hung, self.from_outside = hung, from_outside


def _environment(scratch: str) -> dict[str, str]:
    chosen = settings()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("LAUNCHOPT")}
    environment.pop("PYOPENCL_BUILD_OPTIONS", None)  # recordings hold them already
    # The user's folder may hold a `random.py`. It comes last, and only if launchopt is in it.
    script = getattr(sys.modules["__main__"], "__file__", None) or "script"
    theirs = {os.path.realpath("."), os.path.dirname(os.path.realpath(script))}
    path = [each for each in map(os.path.realpath, sys.path) if each not in theirs]
    passed = {"CACHE_DIR": chosen.cache_dir, "CLANG": chosen.clang, "DUMP": chosen.dump}
    if not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) == os.cpu_count():
        environment.setdefault("POCL_AFFINITY", "1")  # or short timings vary twofold
    return environment | {
        **{f"LAUNCHOPT_{name}": str(value) for name, value in passed.items() if value},
        "LAUNCHOPT_FP": "relaxed" if chosen.relaxed else "exact",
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
        if getattr(sys, "frozen", False):  # sys.executable would start the application again
            raise RuntimeError("a frozen application has no Python for the worker")
        talks = os.environ.get("LAUNCHOPT_LOG") and log.isEnabledFor(logging.INFO)
        # TemporaryDirectory would remove it at exit under a live worker, whose builds then fail.
        self._scratch = tempfile.mkdtemp(prefix="launchopt-")
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "launchopt.tuning.worker", self._scratch],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if talks else subprocess.DEVNULL,
                env=_environment(self._scratch),
            )
        except OSError:
            os.rmdir(self._scratch)
            raise
        self._inbox: queue.SimpleQueue[tuple[Any, list[bytes]] | None] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[tuple[Any, Sequence[Any]] | None] = queue.SimpleQueue()
        # Threads work the pipes, so that a worker that takes no input blocks nobody.
        for target in (self._read, self._write):
            threading.Thread(target=target, name="launchopt-pipe", daemon=True).start()

    def _read(self) -> None:
        assert self._process.stdout
        with suppress(EOFError, OSError, ValueError), self._process.stdout as pipe:
            while True:
                self._inbox.put(receive(pipe))
        self._inbox.put(None)

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while item := self._outbox.get():
                send(pipe, *item)
                del item  # the data can be large

    def _receive(self, patience: float) -> tuple[Any, list[bytes]]:
        stopped = 0
        # Counted in polls, so that time for which both processes were suspended is no hang.
        for _ in range(math.ceil(patience / _POLL)):
            try:
                answer = self._inbox.get(timeout=_POLL)
            except queue.Empty:
                stopped = stopped + 1 if self._is_stopped() else 0
                if stopped == _STOPPED_POLLS:
                    raise WorkerLost(hung=True, from_outside=True) from None
                continue
            if answer is None:
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_POLL)
                raise WorkerLost(from_outside=self._process.returncode in _OUTSIDE_SIGNALS)
            return answer
        raise WorkerLost(hung=True)

    def _is_stopped(self) -> bool:
        try:
            return psutil.Process(self._process.pid).status() == psutil.STATUS_STOPPED
        except psutil.Error:
            return False

    def take_turn(self, device: str, timeout: float) -> bool:
        """Wait until no other process searches on `device`. If True, `run` must follow."""
        self._outbox.put(([device, timeout], ()))
        return bool(self._receive(timeout + _STARTUP_PATIENCE)[0])

    def run(
        self, job: Job | Call | None, data: Sequence[Any]
    ) -> Iterator[tuple[Progress, list[bytes]]]:
        self._outbox.put((encode(job), data if job else ()))
        patience = _STARTUP_PATIENCE
        while True:
            message, blobs = self._receive(patience)
            progress = decode(Progress, message)
            if progress.done:
                return
            patience = progress.patience or _STARTUP_PATIENCE
            yield progress, blobs

    def close(self) -> None:
        if self._process.poll() is None:
            kill_family(self._process.pid)
        self._process.kill()
        self._process.wait()
        self._outbox.put(None)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def disown(self) -> None:
        """In a forked child: let go of the pipe, so that the worker still ends with its parent."""
        assert self._process.stdin
        with suppress(OSError, ValueError), open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), self._process.stdin.fileno())
