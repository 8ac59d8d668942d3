"""The manual's examples run as they stand."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "tests" / "programs" / "examples"


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


@pytest.fixture
def reader(user):
    """Someone who has the files that the manual takes for granted."""
    shutil.copytree(EXAMPLES, user.folder, dirs_exist_ok=True)
    shutil.copytree(ROOT / "samples" / "openmp", user.folder / "samples" / "openmp")
    return user


def run_python(reader, code, **variables):
    (reader.folder / "example.py").write_text(code, encoding="utf-8")
    return reader.python("example.py", **{"LAUNCHOPT": None} | variables)


def run_lines(reader, block, *more):
    """The lines that start launchopt or Python, with `more` options for `tune`."""
    outcomes = []
    for line in block.replace("\\\n", " ").splitlines():
        words = shlex.split(line.replace("/shared/", ""), comments=True)
        variables = dict(word.split("=") for word in words if word.startswith("LAUNCHOPT"))
        words = [word for word in words[len(variables) :] if not word.startswith(("srun", "--nt"))]
        words = [sys.executable if word == "python" else word for word in words]
        if words[:1] == [sys.executable]:
            outcomes.append(reader.python(*words[1:], **{"LAUNCHOPT": None} | variables))
        elif words[:1] == ["launchopt"]:
            outcomes.append(reader.command(*words[1:], *more * (words[1] == "tune")))
    return outcomes


def test_getting_started(reader):
    assert run_lines(reader, blocks("README.md", "sh")[1])[-1].specialized
    assert run_python(reader, blocks("docs/usage.md", "python")[0]).specialized == 1


def test_local_memory(reader):
    check = "\nassert np.isclose(out.get()[9, 9], image.get()[6:13, 6:13].mean())"
    run_python(reader, blocks("docs/local-memory.md", "python")[0] + check)


def test_fusion(reader):
    code = "import eager\n" + blocks("docs/fusion.md", "python")[0]
    outcome = run_python(reader, code, LAUNCHOPT=1, MODE="sync")
    assert any(kernel["fused_launches"] for kernel in outcome.kernels)


def test_tuning(reader):
    first, parameters = blocks("docs/tuning.md", "sh")
    assert run_lines(reader, first, "--trials", "2")[-1].specialized
    assert "ROWS=" in run_lines(reader, parameters, "--no-variants")[0].out
    code = blocks("docs/tuning.md", "python")[0].replace("trials=50", "trials=2")
    assert "identical" in run_python(reader, code).out


def test_clusters(reader):
    (reader.folder / "kernels.toml").write_text(blocks("docs/clusters.md", "toml")[0])
    assert "blur" in reader.command("warm", "kernels.toml").out
    moving, ranks, _ = blocks("docs/clusters.md", "sh")
    assert "copied" in run_lines(reader, moving)[-1].out
    assert run_lines(reader, ranks)[-1].specialized


def test_openmp(reader):
    assert all(outcome.out for outcome in run_lines(reader, blocks("docs/openmp.md", "sh")[0]))
    run_python(reader, blocks("docs/openmp.md", "python")[0] + "assert residual > 0")


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            text = (page.parent / file if file else page).read_text("utf-8")
            titles = re.findall(r"^#+ (.*)", text.lower(), re.M)
            assert not anchor or anchor in [title.replace(" ", "-") for title in titles], anchor
