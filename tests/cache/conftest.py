import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import launchopt
from launchopt.cache.disk import SUBFOLDER
from launchopt.cache.store import Store


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def store(folder):
    return Store(folder)


@pytest.fixture
def database_file(folder):
    return folder / SUBFOLDER / "cache.db"


@pytest.fixture
def spawn(folder, tmp_path):
    """Start a process that runs `code` with `store` and `folder` defined."""
    processes = []
    environment = {**os.environ, "PYTHONPATH": str(Path(launchopt.__file__).parent.parent)}
    environment.pop("LAUNCHOPT", None)

    def start(code):
        prelude = (
            "import os, pathlib, sys, time\n"
            "from launchopt.cache.store import Store\n"
            "folder = pathlib.Path(sys.argv[1])\n"
            "store = Store(folder)\n"
        )
        process = subprocess.Popen(
            [sys.executable, "-u", "-c", prelude + textwrap.dedent(code), folder],
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        process.communicate()
