import sys

import pytest

import launchopt
from launchopt.cli import main


def test_version_and_usage(user):
    assert user.command("--version").out == f"launchopt {launchopt.__version__}\n"
    for arguments in ([], ["nonsense"], ["warm"], ["cache"], ["cache", "prune", "--size", "nan"]):
        assert "usage:" in user.command(*arguments, status=2).err


@pytest.mark.parametrize("module", main._COMMANDS, ids=lambda module: module.__name__)
def test_help_has_an_example(module, capsys):
    with pytest.raises(SystemExit):
        main.main([name := module.__name__.rpartition(".")[2], "--help"])
    assert f"launchopt {name}" in capsys.readouterr().out.partition("example")[2]


def test_demo(user):
    outcome = user.command("demo")
    assert outcome.out.count("identical") == 2 and outcome.specialized > 0


def test_doctor(user):
    out = user.command("doctor").out
    assert all(word in out for word in ("device:", "clang", "cache:", "LAUNCHOPT=1 works"))


def test_doctor_says_what_to_fix(user):
    user.cache.write_text("")
    out = user.command("doctor", CLANG=sys.executable, status=1).out
    assert "FIX  cache" in out and "FIX  clang" in out


@pytest.mark.skipif(sys.platform != "linux", reason="hides the drivers as Linux lists them")
@pytest.mark.parametrize("command", ["doctor", "demo"])
def test_no_driver(user, command):
    outcome = user.command(command, OCL_ICD_VENDORS=user.scratch, OCL_ICD_FILENAMES=None, status=1)
    assert "no OpenCL device" in outcome.out + outcome.err


def test_warm_fills_the_cache_and_passes_the_status_on(user):
    script = user.script("Job().check(); print(sys.argv[1:]); sys.exit(3)")
    outcome = user.command("warm", "--", sys.executable, script, "--steps", "2", status=3)
    assert outcome.out == "['--steps', '2']\n"
    assert "advance" in outcome.err and outcome.specialized == 1
    assert user.run("Job().check()", MODE="cached").specialized == 1


def test_warm_with_nothing_to_warm(user):
    assert "launched no kernel" in user.command("warm", "--", sys.executable, "-c", "").err
    assert "cannot run" in user.command("warm", "--", "no-such-program", status=127).err


def test_cache_list_prune_and_clear(warm):
    assert "advance" in warm.command("cache", "list").out
    warm.command("cache", "prune")
    assert warm.run("Job().check()", MODE="cached").specialized == 1
    warm.command("cache", "clear")
    assert "advance" not in warm.command("cache", "list").out


def test_prune_to_a_size(warm):
    warm.command("cache", "prune", "--size", "0")
    assert "advance" not in warm.command("cache", "list").out
