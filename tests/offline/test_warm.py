import numpy as np
import pytest
from programs import kit

from launchopt import offline

LIST = """
[[kernel]]
source = "noyau é.cl"
name = "advance"
options = "-D KEY=key"
global_size = ["n"]
shapes = [{ n = 32768, rounds = 128 }, { n = 16384, rounds = 256 }]

[kernel.arguments]
out = "n"
in = { file = "in-{n}.npy" }
key = 7
"""


def write(folder, text=LIST):
    (folder / "noyau é.cl").write_text(kit.source("KEY"), newline="\r\n")
    for count in (32768, 16384):
        np.save(folder / f"in-{count}.npy", kit.words(0, count))
    (folder / "list.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return folder / "list.toml"


@pytest.mark.usefixtures("probed")
def test_a_list_warms_the_application(user):
    outcome = user.command("warm", write(user.folder), MODE="cached")
    assert outcome.err == "" and "n=16384 rounds=256" in outcome.out
    code = """
    job = Job(build(source("KEY"), ["-DKEY=key"]))
    job.check(key=9)
    job.check(size=16384, rounds=256)
    """
    assert user.run(code, MODE="cached").kernel["variants"] == 2


@pytest.mark.usefixtures("probed")
def test_what_varies_is_not_bound_and_a_wrong_length_is_not_held_against_the_kernel(user):
    text = LIST.replace(", { n = 16384, rounds = 256 }]", "]\nvarying = ['rounds']")
    short = write(user.folder, text.replace('out = "n"', 'out = "n - 8"'))
    assert "advance" in user.command("warm", short, status=1).out
    user.command("warm", write(user.folder, text))
    code = 'Job(build(source("KEY"), ["-DKEY=key"])).check(rounds=99)'
    assert user.run(code, MODE="cached").specialized == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[[kernel]]", "version = 2\n[[kernel]]", "upgrade launchopt"),
        ("[[kernel]]", "[kernel]", r"write \[\[kernel\]\]"),
        ("global_size", "globalsize", r"`globalsize` - at `kernel\[0\]`"),
        ('["n"]', "[1.5]", r"kernel\[0\].global_size\[0\]"),
        ('["n"]', '["n"', "line 7"),
        ("n = 16384", "n = '16384'", r"kernel\[0\].shapes\[1\].n"),
        ("file =", "flie =", "arguments.in: .*`flie`"),
        ("noyau é", "gone", r"kernel\[0\].source: .*gone.cl"),
        ('"advance"', '"advanse"', r"kernel\[0\].name: .*advanse"),
        ("KEY=key", "KEY=kye", r"kernel\[0\].source: .*kye"),
        ('["n"]', '["m"]', "global_size: m is not defined"),
        ('["n"]', '["n"]\nlocal_size = [100]', "global_size: .*local_size"),
        ("key = 7", "", "arguments.key: missing"),
        ("key = 7", "kye = 7", "arguments: advance has no kye"),
        ("key = 7", "key = -1", "arguments.key: .*out of bounds"),
        ('out = "n"', 'out = "n / 3"', "arguments.out: .*not a whole number"),
        ('out = "n"', 'out = "1 << 50"', "arguments.out: .*MiB of memory"),
        ('out = "n"', "out = { same_as = 'key' }", "arguments.out.same_as"),
        ("in-{n}.npy", "list.toml", "arguments.in.file: .*not a .npy"),
    ],
)
def test_a_mistake_is_named_by_its_key(tmp_path, device, old, new, message):
    with pytest.raises(offline.Error, match=f"list.toml: .*{message}"):
        offline.warm(write(tmp_path, LIST.replace(old, new)), device)
