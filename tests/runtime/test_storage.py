"""What the cache holds, whom it serves, and how it fails."""

import os
import sys

import pytest
from programs.kit import words

from launchopt import storage
from launchopt.devices import DeviceId

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs file modes")


@posix
@pytest.mark.parametrize("fault", ["file", "read-only", "shared"])
def test_an_unusable_folder_gives_one_warning(user, fault):
    if fault == "file":
        user.cache.write_text("")
    else:
        user.cache.mkdir()
        user.cache.chmod(0o500 if fault == "read-only" else 0o777)
    outcome = user.run("Job().check()", MODE="sync")
    assert outcome.specialized == 1
    assert outcome.err.count("\n") == 1 and str(user.cache) in outcome.err
    assert fault == "file" or not os.listdir(user.cache)


def test_a_garbled_database_heals(warm):
    (database,) = warm.cache.rglob("*.db")
    database.write_bytes(words(0, 4096).tobytes())
    assert warm.run("Job().check()", MODE="sync").specialized == 1
    assert warm.run("Job().check()", MODE="cached").specialized == 1


@posix
def test_files_are_private_and_hold_no_user_data(user):
    code = """
    Job().check()
    samples = [words(seed)[N // 2 :][:4].tobytes() for seed in (1, 2)]
    for folder, _, names in os.walk("."):  # the worker is still there, with its scratch folder
        for name in names:
            with open(os.path.join(folder, name), "rb") as file:
                data = file.read()
            assert not any(each in data or each.hex().encode() in data for each in samples)
    """
    assert user.run(code, MODE="sync").specialized == 1
    assert not any(path.stat().st_mode & 0o077 for path in [user.cache, *user.cache.rglob("*")])
    assert not list(user.scratch.glob("launchopt-*"))


def test_other_drivers_and_processors_have_other_keys():
    devices = [DeviceId("cpu", driver, 2, isa) for driver in ("7.0", "7.1") for isa in ("a", "b")]
    assert len({storage.key("kernel", device, "program") for device in devices}) == 4


def test_other_settings_find_nothing(warm):
    assert warm.run("Job().check()", MODE="cached", CLANG=sys.executable).specialized == 0
    assert warm.run("Job().check()", MODE="cached", POCL_EXTRA_BUILD_FLAGS="-DX").specialized == 0
    assert warm.run("Job().check()", MODE="cached").specialized == 1


@posix
def test_a_clang_that_does_not_start_is_not_held_against_the_kernel(user):
    import ziglang

    clang = user.folder / "zig"
    clang.write_text("not a program")
    clang.chmod(0o700)
    assert "clang" in user.run("Job().check()", MODE="sync", CLANG=clang).kernel["reason"]
    clang.write_text(f'#!/bin/sh\nexec "{ziglang.__path__[0]}/zig" "$@"\n')
    assert user.run("Job().check()", MODE="sync", CLANG=clang).specialized == 1
