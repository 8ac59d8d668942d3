import csv
import signal
import sys
from dataclasses import fields
from types import SimpleNamespace

import pytest
from programs.kit import until
from programs.user import PROGRAMS

from launchopt import offline
from launchopt.compiler.summary import Traits
from launchopt.offline.knobs import Knobs, setting_of
from launchopt.passes.facts import Plan
from launchopt.tuning.strategy import Space, fits

MAIN = "import sys; from launchopt.cli.main import main; sys.exit(main())"


def journal(folder):
    return [trial for tuning in offline.load_tuning(folder) for trial in tuning.trials]


def specialized(user, *options):
    kernels = user.python(PROGRAMS / "workshop.py", *options, MODE="cached").kernels
    return {kernel["name"]: kernel["specialized_launches"] for kernel in kernels}["stir"]


@pytest.mark.usefixtures("probed")
def test_the_winner_serves_the_application_and_the_macros_are_printed(user, recording):
    macros = "-D", "WIDE=2,3,4", "-D", "SKEW=0,1", "--constraint", "rounds % WIDE == 0"
    files = "--csv", "out.csv", "--json", "out.json", "--results", "kept"
    outcome = user.command("tune", recording, "-kstir", "--trials", "12", *macros, *files)
    assert outcome.err == "" and "12 trials" in outcome.out and "Best macros: " in outcome.out
    assert specialized(user) == 3
    (tuning,) = offline.load_tuning(user.folder / "out.json")
    assert tuning.trials == journal(user.folder / "kept") and tuning.speedup(tuning.best) > 1.5
    changed = [trial for trial in tuning.trials if trial.defines]
    assert {trial.defines["WIDE"] for trial in changed} == {2, 4}
    assert {(t.defines["SKEW"], t.status == "wrong") for t in changed} == {(0, False), (1, True)}
    with open(user.folder / "out.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["status"] for row in rows] == [trial.status for trial in tuning.trials]
    assert rows[1]["plan.lanes"] and "D.WIDE" in rows[0]


@pytest.mark.usefixtures("probed")
def test_macros_that_win_are_cached_for_when_they_are_adopted(user):
    # Without it the application does all of its work eight times.
    code = """
    text = source().replace("out[i] = churn", "uint x = 0; for (int n = AGAIN; n--;) x |= churn")
    text = text.replace("key, rounds);", "key + n * (key == 1), rounds); out[i] = x;")
    Job(build(text, sys.argv[1:])).check()
    """
    script = user.script(code)
    user.command("record", "-orun", "--", sys.executable, script, "-DAGAIN=8")
    out = user.command("tune", "run", "--trials", "5", "-DAGAIN=1").out
    assert "Best macros: -DAGAIN=1" in out
    assert user.python(script, "-D", "AGAIN=1", MODE="cached").specialized == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.usefixtures("probed")
def test_it_resumes_after_a_kill_and_keeps_its_work_at_ctrl_c(user, recording):
    kept = user.folder / "kept"
    command = "tune", recording, "-kstir", "--results", kept
    entry = f"import signal; signal.signal(2, signal.default_int_handler); {MAIN}"
    process = user.start("-c", entry, *command, LAUNCHOPT=None)
    until(lambda: kept.exists() and len(journal(kept)) >= 2)
    process.kill()
    process.communicate()
    before = journal(kept)
    with next(kept.glob("*/*.jsonl")).open("a") as file:
        file.write('{"defines": null, "pla')
    process = user.start("-c", entry, *command, "--csv", "out.csv", LAUNCHOPT=None)
    until(lambda: len(journal(kept)) >= len(before) + 2)
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=120)
    after = journal(kept)
    assert (process.returncode, err) == (130, "") and "Cached" in out
    assert after[: len(before)] == before and len({str(t.plan) for t in after}) == len(after)
    assert len((user.folder / "out.csv").read_text().splitlines()) == 1 + len(after)
    assert specialized(user) == 3


def test_an_exhaustive_search_ends_and_a_later_run_never_does_worse(recording, device):
    (stir,) = offline.load(recording, "stir")
    only = dict(lanes=[16], copies0=[2, 4], group0=[1], unroll=[0], steps=[1], interior=[0])
    whole = offline.tune(stir, device, exhaustive=True, only=only, restart=True)
    assert sorted(trial.plan["copies"][0] for trial in whole.trials if trial.plan) == [2, 4]
    # Only a poor plan is allowed now, which must not replace the cache's variant.
    only["lanes"] = [1]
    poor = offline.tune(stir, device, trials=2, only=only, restart=True)
    assert poor.trials[1].plan["lanes"] == 1 and poor.cached[0].plan["lanes"] == 16


def test_macros_alone_where_no_variant_is_wanted(recording, device):
    (stir,) = offline.load(recording, "stir")
    edit = offline.Edit(local_size=["GROUP"])
    tuning = offline.tune(stir, device, defines={"GROUP": [16, 64, 100]}, edit=edit, variants=False)
    statuses = {t.defines["GROUP"]: bool(t.seconds) for t in tuning.trials if t.defines}
    assert statuses == {16: True, 64: True, 100: False}
    assert not tuning.cached and not any(trial.plan for trial in tuning.trials)


def test_the_best_plans_of_another_release_are_timed_again(version1, recording, device):
    (stir,) = offline.load(recording, "stir")
    (old,) = (version1 / "recording" / "tuning").iterdir()
    offline.tune(stir, device, trials=1, results=recording / "new")
    (new,) = (recording / "new" / "tuning").iterdir()
    new.write_text(old.read_text().replace('"steps": 1,', '"steps": 16, "withdrawn": 1,'))
    tuning = offline.tune(stir, device, trials=4, results=recording / "new")
    assert tuning.count == 4 and 16 in [t.plan["steps"] for t in tuning.trials if t.plan]


def test_mistakes_in_the_space(recording, device):
    (stir,) = offline.load(recording, "stir")
    for keywords, message in [
        (dict(defines={"WIDE": [1]}, constraints="WIDE > 1"), "no combination"),
        (dict(defines={"WIDE": [1]}, constraints="WIED > 1"), "WIED is not defined"),
        (dict(defines={"WIDE": range(1000), "SKEW": range(1000)}), "the limit is"),
        (dict(only={"lames": [1]}), "no such knob"),
        (dict(only={"lanes": [5]}), "its values are"),
    ]:
        with pytest.raises(offline.Error, match=message):
            offline.tune(stir, device, trials=2, **keywords)


def space(gpu, **more):
    traits = Traits(40, 4000.0, True, (0.0, 9.0), (9.0, 9.0), False, **more)
    return Space((2048, 2048, 1), gpu, 16, False, traits)


@pytest.mark.parametrize("gpu", [False, True])
def test_a_plan_is_kept_and_an_unfit_one_shrinks(gpu):
    knobs = Knobs(space(gpu), {})
    assert all(knobs.within(plan) == plan for plan in [*knobs.guesses, Plan(unroll=600)])
    wanted = setting_of(knobs.guesses[0]) | {"copies0": 2, "copies1": 2, "unroll": 0, "steps": 16}
    assert setting_of(knobs.nearest(wanted)) == wanted
    largest = knobs.nearest({name: values[-1] for name, values in knobs.values.items()})
    assert fits(knobs.space, largest) and largest.copies[0] * largest.copies[1] <= 128


def test_every_field_of_a_plan_is_searched_but_its_tables():
    """Whether or not the usual search would guess it: this loop is too short for that."""
    knobs = Knobs(space(True, feeds=(SimpleNamespace(dims=(0,)),), trips=8, counts=True), {})
    assert not any(plan.stage for plan in knobs.guesses)
    near = [each for plan in knobs.guesses for each in knobs.around(plan)]
    near += [each for plan in near for each in knobs.around(plan)]
    varied = {f.name for f in fields(Plan) if len({getattr(plan, f.name) for plan in near}) > 1}
    assert {f.name for f in fields(Plan)} - varied == {"tail", "tables"}
    assert not any(p.stage and (p.counters or not p.interior) for p in near)


def test_a_kernel_that_may_not_be_regrouped_still_has_its_loops_searched():
    plans = set(Knobs(Space((64, 1, 1), False, 2, False, None), {}))
    assert len(plans) == 4 * 4 * 2 and not any(plan.regroups for plan in plans)
