import json
import shutil
import sys
import zipfile

import pytest
from forcing import driver
from programs.user import PROGRAMS


def test_an_import_serves_the_first_launch(warm):
    warm.command("cache", "export", "variants ü.zip")
    shutil.rmtree(warm.cache)
    assert "warm it first" in warm.command("cache", "export", "none.zip", status=2).err
    assert not (warm.folder / "none.zip").exists()
    assert "copied" in warm.command("cache", "import", "variants ü.zip").out
    assert warm.run("Job().check(); assert not started", MODE="cached").specialized == 1


def test_an_import_says_what_will_not_be_used(warm):
    warm.command("cache", "export", "all.zip")
    assert "unused" not in warm.command("cache", "import", "all.zip").out
    assert "LAUNCHOPT_FP" in warm.command("cache", "import", "all.zip", FP="relaxed").out
    with zipfile.ZipFile(warm.folder / "all.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["export.json"]) | {"checksum": None}
    index["variants"][0]["device"]["units"] += 1
    with zipfile.ZipFile(warm.folder / "other.zip", "w") as archive:
        for name, data in (members | {"export.json": json.dumps(index)}).items():
            archive.writestr(name, data)
    assert "its cores" in warm.command("cache", "import", "other.zip").out


def test_the_contents_of_a_table_stay_behind(warm):
    if not driver().is_known_cpu:
        pytest.skip("tables are not bound for this driver")
    code = """
    text = "kernel void k(global uint *out, global const uint *t) { uint x = out[get_global_id(0)];"
    text += "for (int r = 64; r--;) x = x * 77 + x % t[0] + x / t[1]; out[get_global_id(0)] = x; }"
    table = upload(np.array([3141592653, 1 << 9], u32))
    build(text).k(cl.CommandQueue(context()), (N,), None, upload(words(1)), table).wait()
    from launchopt.runtime.family import families
    assert any(held for family in families.values() for held in family.private.values())
    """
    warm.run(code, MODE="sync")
    warm.command("cache", "export", "all.zip")
    with zipfile.ZipFile(warm.folder / "all.zip") as archive:
        contents = b"".join(map(archive.read, archive.namelist()))
        variants = json.loads(archive.read("export.json"))["variants"]
    traces = b"3141592653", b"-1153374643", (3141592653).to_bytes(4, "little")
    assert not any(each["plan"]["tables"] for each in variants)
    assert not any(trace in contents for trace in traces)


def test_an_import_keeps_what_the_cache_has(warm, probes):
    warm.command("cache", "export", "old.zip")
    shutil.rmtree(warm.cache)
    shutil.copytree(probes, warm.cache)
    warm.run("Job().check(rounds=77)", MODE="sync")
    warm.command("cache", "import", "old.zip")
    assert warm.run("j = Job(); j.check(); j.check(rounds=77)", MODE="cached").specialized == 2


@pytest.mark.usefixtures("probed")
def test_a_version_1_export_is_rebuilt_and_checked(user, version1):
    assert "rebuilt" in user.command("cache", "import", version1 / "export.zip").out
    kernels = user.python(PROGRAMS / "workshop.py", MODE="cached").kernels
    assert [each["specialized_launches"] for each in kernels if each["name"] == "stir"] == [3]


@pytest.mark.usefixtures("probed")
def test_a_plan_that_needs_real_data_waits_for_it(user, probes):
    code = """
    text = source().replace("in[i]", "in[i + (in[i] == 1)]")
    Job(build(text)).check()
    """
    user.run(code, MODE="sync")
    user.command("cache", "export", "all.zip")
    shutil.rmtree(user.cache)
    shutil.copytree(probes, user.cache)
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
    nodes = [warm.folder / f"node{rank % 2}" for rank in range(4)]
    ranks = [warm.start(script, MODE="cached", CACHE_DIR=node, REPORT=None) for node in nodes]
    errors = [rank.communicate(timeout=240)[1] for rank in ranks]
    shared.chmod(0o700)
    assert errors == [""] * 4 and not any(rank.returncode for rank in ranks)
    assert [path.name for path in shared.iterdir()] == ["variants.zip"]
