"""`report` and `explain`, after a program with a fast kernel, a declined one and a chain."""

import json
import os
import re
import shutil
import subprocess

import pytest
from programs.user import User

PROGRAM = """
import eager, launchopt, pyopencl.array
job = Job(build("// </pre><script>document.title = 'taken'</script> café\\n" + source()))
for _ in range(3):
    job.check()
build('kernel void chatty(int n) { if (n) printf("!"); }').chatty(job.queue, (1,), None, i32(0))
a = cl.array.zeros(job.queue, 1 << 22, f32)
for _ in range(4):
    ((a + 1) * a).get()
print(launchopt.report()._repr_html_())
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory, driver_caches):
    with User(tmp_path_factory.mktemp("insight"), driver_caches) as user:
        user.out = user.run(PROGRAM, MODE="sync").out
        yield user


def test_the_table_gives_gains_and_advice(ran):
    out = ran.command("report").out
    assert re.search(r"advance +3 .* \d+\.\dx .* launches", out)
    assert re.search(r"chatty +1 .*it calls printf; take `printf` out", out)
    rows = {row["name"]: row for row in json.loads(ran.command("report", "--json").out)["kernels"]}
    assert rows["advance"]["specialized_launches"] == 3 and rows["advance"]["break_even"] > 0
    assert "<td>advance</td><td>3</td><td>3</td>" in ran.out


def test_explain_names_the_facts_and_the_candidates(ran):
    out = ran.command("explain", "adv*").out
    assert "rounds = 128" in out and "out, in: no overlap" in out and "key" not in out
    assert re.search(r"Applied:\n +\d+ lanes along x", out) and "Candidates:" in out
    assert "did you mean advance?" in ran.command("explain", "advence", status=1).err


def test_an_empty_cache_says_what_to_do(user):
    assert "LAUNCHOPT=1" in user.command("report", "--html", "empty page.html").out
    assert "cannot write" in user.command("report", "--html", "no/such.html", status=2).err


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_shows_sources_as_text(ran, tmp_path):
    ran.command("report", "--html", page := tmp_path / "report.html")
    quiet = "gpu quic background-networking component-update sync".split()
    flags = [f"--disable-{each}" for each in quiet] + ["--no-first-run"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", "--headless", f"--user-data-dir={tmp_path}", *flags, "--dump-dom"]
    dom = subprocess.run([*command, page.as_uri()], capture_output=True, timeout=90).stdout.decode()
    assert "<title>launchopt report</title>" in dom and "<script" not in dom
    assert "&lt;/pre&gt;&lt;script&gt;" in dom and "café" in dom and "lo_" in dom
    assert all(f'class="{part}"' in dom for part in ("bar", "progress", "chain", "passed"))
    assert not re.search(r"\b(src|href)=|url\(", dom)
