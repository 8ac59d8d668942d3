import shutil
from pathlib import Path

import pytest

from launchopt import offline
from launchopt.cache.store import Store

VERSION_1 = Path(__file__).with_name("version1")


@pytest.fixture(scope="session")
def version1():
    """Files that the first release wrote. Every later one must open them as they are."""
    return VERSION_1


@pytest.fixture(scope="session")
def probes(tmp_path_factory, warm_cache):
    """A cache that knows the driver and no kernel, since probing takes seconds."""
    store = Store(shutil.copytree(warm_cache, tmp_path_factory.mktemp("probes") / "cache"))
    for key in store.keys(""):
        if key.split("/")[1] in ("kernel", "binary"):
            store.delete(key)
    return store.folder


@pytest.fixture
def probed(user, probes):
    shutil.copytree(probes, user.cache)


@pytest.fixture
def recording(tmp_path):
    """Of programs/workshop.py."""
    return shutil.copytree(VERSION_1 / "recording", tmp_path / "run ü")


@pytest.fixture(scope="session")
def device():
    with offline.Device() as device:
        yield device
