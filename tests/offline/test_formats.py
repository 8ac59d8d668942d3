"""Stored files open in every release, and damaged ones say what is wrong."""

import json
import re
import sys
import zipfile

import pytest

from launchopt import offline
from launchopt.offline.knobs import plan_from
from launchopt.passes.facts import Plan


def test_a_version_1_recording(version1, device):
    blend, flip, stir = launches = offline.load(version1 / "recording")
    assert [offline.replay(each, device).verdict for each in launches] == ["identical"] * 3
    assert blend.outputs()["out"][5] == 66.75 and flip.inputs()["in"].shape == (4, 8, 4)
    assert offline.load(stir.path) == [stir]


@pytest.mark.parametrize("name", ["results.json", "recording"])
def test_version_1_results(version1, name):
    (tuning,) = offline.load_tuning(version1 / name)
    assert tuning.study.kernel == "stir" and tuning.count == len(tuning.rows()) == 8
    assert tuning.speedup(tuning.best) > 2 and plan_from(tuning.best.plan).lanes == 16
    assert {"WIDE": 1, "SKEW": 1} in [t.defines for t in tuning.trials if t.status == "wrong"]


def test_a_stored_plan_outlives_changes_to_its_fields():
    assert plan_from({"lanes": 4, "withdrawn": 1}) == Plan(lanes=4)
    assert plan_from({"lanes": "many"}) is None


def rewrite(path, change):
    fields = json.loads(path.read_text())
    del fields["checksum"]
    change(fields)
    path.write_text(json.dumps(fields))


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def cut(path):
    path.write_bytes(path.read_bytes()[:-40])


@pytest.mark.parametrize("harm", [flip_a_bit, cut, lambda path: path.unlink()])
@pytest.mark.parametrize("part", ["data", "source", "launch"])
def test_a_damaged_file_is_named(recording, part, harm):
    (stir,) = offline.load(recording, "stir")
    data = recording / "data" / f"{stir.document.segments[1].before}.zst"
    harm(path := dict(data=data, source=stir.source, launch=stir.path)[part])
    with pytest.raises(offline.Error, match=re.escape(path.name)):
        offline.load(stir.path)[0].inputs()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.update(version=2), "version 2.*upgrade launchopt"),
        (lambda f: f.update(format="other"), "not in the launchopt-launch format"),
        (lambda f: f["call"].update(kernel="../x"), "call.kernel"),
        (lambda f: f["call"].update(global_size=[0]), "no NDRange"),
        (lambda f: f["segments"][0].update(before="../../x"), r"segments\[0\].before"),
        (lambda f: f["segments"][0].update(size=1 << 50), "MiB of memory"),
        (lambda f: f["call"]["arguments"][0].update(start=4), r"arguments\[0\]"),
        (lambda f: f["call"]["arguments"][2].update(value=""), r"arguments\[2\]"),
        (lambda f: f["call"]["units"][0].update(options=["-o", "x"]), "option '-o'"),
    ],
)
def test_a_document_that_is_not_right(recording, change, message):
    rewrite(path := offline.load(recording, "stir")[0].path, change)
    with pytest.raises(offline.Error, match=f"{path.name}: .*{message}"):
        offline.load(path)[0].inputs()


def test_added_fields_and_windows_line_ends_do_no_harm(recording):
    (stir,) = offline.load(recording, "stir")
    rewrite(stir.path, lambda fields: fields["call"].update(comment="from a later release"))
    for path in [*recording.glob("*/*.json"), *recording.glob("*/*.cl")]:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert offline.load(recording, "stir")[0].outline == stir.outline


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_a_link_cannot_lead_out_of_a_recording(recording, tmp_path, device):
    outside = (recording / "tuning").rename(tmp_path / "outside")
    (recording / "tuning").symlink_to(outside)
    before = set(outside.iterdir())
    with pytest.raises(offline.Error, match="leads out"):
        offline.tune(offline.load(recording, "blend")[0], device, trials=1)
    assert set(outside.iterdir()) == before


def test_damaged_exports(version1, tmp_path):
    whole, path = (version1 / "export.zip").read_bytes(), tmp_path / "bad.zip"
    path.write_bytes(whole[:-40])
    with pytest.raises(offline.Error, match=r"bad\.zip: damaged"):
        offline.import_cache(path)
    for name, message in (("export.json", "version 9"), ("../export.json", "lacks export.json")):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(name, '{"format": "launchopt-export", "version": 9}')
        with pytest.raises(offline.Error, match=message):
            offline.import_cache(path)


def test_the_command_gives_one_line(user, recording):
    cut(path := offline.load(recording, "stir")[0].path)
    (line,) = user.command("replay", recording, status=2).err.splitlines()
    assert str(path) in line and "damaged" in line
