"""Clears up after a worker. As a program, it takes the place of one whose parent is gone."""

import os
import shutil
import sys
from contextlib import suppress
from typing import NoReturn

import psutil


def kill_family(pid: int) -> None:
    """Compilers and linkers would outlive a worker, and go on writing to its scratch folder."""
    with suppress(psutil.Error):
        worker = psutil.Process(pid)
        # The worker goes first, or it would blame a candidate for its linker's death.
        for process in [worker, *worker.children(recursive=True)]:
            if process.pid != os.getpid():
                with suppress(psutil.Error):
                    process.kill()


def take_over(scratch: str) -> NoReturn:
    """End this process and its folder. Only exec stops a thread that is inside a driver."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.execv(sys.executable, [sys.executable, "-P", __file__, scratch])
    _clear(scratch)


def _clear(scratch: str) -> NoReturn:
    kill_family(os.getpid())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    _clear(sys.argv[1])
