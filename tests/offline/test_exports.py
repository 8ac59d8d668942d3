import shutil
import sys

import pytest
from programs.user import PROGRAMS


def test_an_import_serves_the_first_launch(warm):
    warm.command("cache", "export", "variants ü.zip")
    shutil.rmtree(warm.cache)
    assert "warm it first" in warm.command("cache", "export", "none.zip", status=2).err
    assert not (warm.folder / "none.zip").exists()
    assert "copied" in warm.command("cache", "import", "variants ü.zip").out
    assert warm.run("Job().check(); assert not started", MODE="cached").specialized == 1


def test_an_import_keeps_what_the_cache_has(warm):
    warm.command("cache", "export", "old.zip")
    shutil.rmtree(warm.cache)
    warm.run("Job().check(rounds=77)", MODE="sync")
    warm.command("cache", "import", "old.zip")
    assert warm.run("j = Job(); j.check(); j.check(rounds=77)", MODE="cached").specialized == 2


def test_a_version_1_export_is_rebuilt_and_checked(user, version1):
    assert "rebuilt" in user.command("cache", "import", version1 / "export.zip").out
    kernels = user.python(PROGRAMS / "workshop.py", MODE="cached").kernels
    assert [each["specialized_launches"] for each in kernels if each["name"] == "stir"] == [3]


def test_a_plan_that_needs_real_data_waits_for_it(user):
    code = """
    text = source().replace("in[i]", "in[i + (in[i] == 1)]")
    Job(build(text)).check()
    """
    user.run(code, MODE="sync")
    user.command("cache", "export", "all.zip")
    shutil.rmtree(user.cache)
    assert "deferred" in user.command("cache", "import", "--rebuild", "all.zip").out
    assert user.run(code, MODE="cached").specialized == 0
    assert user.run(code, MODE="sync").specialized == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs file modes")
def test_many_ranks_import_from_a_folder_that_nobody_writes_or_locks(warm):
    """The recipe in docs/clusters.md, with every rank importing at once."""
    (shared := warm.folder / "shared").mkdir()
    warm.command("cache", "export", shared / "variants.zip")
    shared.chmod(0o500)
    script = warm.script(
        """
        from launchopt.cli.main import main
        assert main(["cache", "import", "shared/variants.zip"]) == 0
        Job().check()
        assert specialized() == 1 and not started
        """
    )
    nodes = [warm.folder / f"node{rank % 2}" for rank in range(6)]
    ranks = [warm.start(script, MODE="cached", CACHE_DIR=node, REPORT=None) for node in nodes]
    errors = [rank.communicate(timeout=240)[1] for rank in ranks]
    shared.chmod(0o700)
    assert errors == [""] * 6 and not any(rank.returncode for rank in ranks)
    assert [path.name for path in shared.iterdir()] == ["variants.zip"]
