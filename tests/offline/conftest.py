import shutil
from pathlib import Path

import pytest

from launchopt import offline

VERSION_1 = Path(__file__).with_name("version1")


@pytest.fixture(scope="session")
def version1():
    """Files that the first release wrote. Every later one must open them as they are."""
    return VERSION_1


@pytest.fixture
def recording(tmp_path):
    """Of programs/workshop.py."""
    return shutil.copytree(VERSION_1 / "recording", tmp_path / "run ü")


@pytest.fixture(scope="session")
def device():
    with offline.Device() as device:
        yield device
