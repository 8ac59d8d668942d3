"""Gives the tests a driver and a private cache, and runs programs as a user would."""

import os
import shutil
import tempfile

import pytest
from programs.user import User

import launchopt
from launchopt.devices import ensure_driver


def pytest_configure(config):
    for name in [name for name in os.environ if name.startswith("LAUNCHOPT")]:
        if name != "LAUNCHOPT_CLANG":
            del os.environ[name]
    # Tests start hundreds of processes, and each would compile the package again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    launchopt.disable()
    cache = tempfile.TemporaryDirectory(prefix="launchopt-tests-")
    config.add_cleanup(cache.cleanup)
    os.environ["LAUNCHOPT_CACHE_DIR"] = cache.name
    ensure_driver()


@pytest.fixture(scope="session")
def driver_caches(tmp_path_factory):
    """Where pyopencl and the drivers keep their own builds."""
    return tmp_path_factory.mktemp("drivers")


@pytest.fixture
def user(tmp_path, driver_caches):
    """Someone with an empty cache."""
    with User(tmp_path, driver_caches) as user:
        yield user


@pytest.fixture(scope="session")
def warm_cache(tmp_path_factory, driver_caches):
    with User(tmp_path_factory.mktemp("warm"), driver_caches) as user:
        assert user.run("Job().check()", MODE="sync").specialized == 1
        return user.cache


@pytest.fixture
def warm(user, warm_cache):
    """Someone whose cache has a variant for the usual launch of `kit.Job`."""
    shutil.copytree(warm_cache, user.cache)
    return user
