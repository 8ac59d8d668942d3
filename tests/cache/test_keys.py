import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import launchopt
from launchopt.cache.keys import code_version, digest


def test_digest_frames_its_parts():
    cases = [(), ("",), (b"",), ("", ""), ("ab",), (b"ab",), ("a", "b"), ("b", "a"), ("as1:b",)]
    assert len({digest(*parts) for parts in cases}) == len(cases)


def test_digest_is_hex_for_any_string():
    assert len(bytes.fromhex(digest("\udc80", "\0", "é"))) == 32


def test_importing_keys_leaves_the_database_alone():
    code = "import sys, launchopt.cache.keys; sys.exit('diskcache' in sys.modules)"
    subprocess.run(
        [sys.executable, "-c", code], cwd=Path(launchopt.__file__).parents[1], check=True
    )


@pytest.fixture
def package(tmp_path):
    for name in ("package/a.py", "package/include/b.h", "package/c.cl", "passes/d.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "package/passes").symlink_to("../passes")
    return tmp_path / "package"


@pytest.mark.parametrize("name", ["a.py", "include/b.h", "c.cl", "passes/d.py", "new.py"])
def test_code_version_follows_every_source_file(package, name):
    before = code_version(package)
    (package / name).write_text("edited")
    assert code_version(package) != before


def test_code_version_ignores_location_links_and_other_files(package, tmp_path):
    copy = shutil.copytree(package, tmp_path / "installed")
    (copy / "notes.txt").write_text("notes")
    (copy / ".#a.py").symlink_to("nowhere")
    assert code_version(copy) == code_version(package)
