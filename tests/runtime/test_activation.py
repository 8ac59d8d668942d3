"""The ways in, and what each of them loads."""

import pytest


def test_nothing_is_imported_when_unset(warm):
    code = "Job().check(); assert not any(n.split('.')[0] == 'launchopt' for n in sys.modules)"
    assert warm.run(code, LAUNCHOPT=None).kernels is None


def test_a_program_without_opencl_loads_nothing_heavy(user):
    loaded = user.python("-c", "import sys; print(*sys.modules)").out.split()
    assert {name for name in loaded if name.startswith(("launchopt", "numpy", "pyopencl"))} == {
        "launchopt",
        "launchopt._activation",
        "launchopt._startup",
    }


def test_zero_is_off(warm):
    assert not warm.run("Job().check()", LAUNCHOPT="0").kernels


def test_the_variable_needs_no_source_change_and_a_second_run_no_compiler(warm):
    code = """
    program = build()
    from pyopencl.characterize import has_src_build_cache
    assert program._build_duration_info[1] or has_src_build_cache(context().devices[0])
    Job(program).check()
    assert not started and "llvmlite" not in sys.modules
    """
    for mode in ("background", "sync", "cached"):
        outcome = warm.run(code, MODE=mode, PYOPENCL_NO_CACHE=None)
        assert outcome.err == ""
        assert outcome.kernel == {
            "name": "advance",
            "launches": 1,
            "specialized_launches": 1,
            "fused_launches": 0,
            "variants": 1,
            "speedup": outcome.kernel["speedup"],
            "reason": None,
        }


@pytest.mark.parametrize("first", ["launchopt", "pyopencl"])
def test_the_ways_in_from_python(warm, first):
    code = """
    import launchopt
    program = build()
    plain, ours = Job(program), Job(kernel=launchopt.Kernel(program, "advance"))
    assert isinstance(ours.kernel, cl.Kernel)
    plain.check()
    assert specialized() == 0
    ours.check()
    assert specialized() == 1
    plain.expect()
    launchopt.enqueue_nd_range_kernel(plain.queue, plain.kernel, (N,), None)
    assert specialized() == 2
    launchopt.enable()
    plain.check()
    assert specialized() == 3
    launchopt.disable()
    plain.check()
    assert specialized() == 3
    """
    warm.python("-c", f"import {first}\n{warm.script(code).read_text()}", LAUNCHOPT=None)


def test_a_program_built_before_the_import_runs_as_stock(warm):
    code = "job = Job(); import launchopt; launchopt.enable(); job.check()"
    assert "did not see" in warm.run(code, LAUNCHOPT=None).kernel["reason"]


def test_an_idle_python_leaves_the_report_alone(warm):
    code = """
    import subprocess
    subprocess.run([sys.executable, "-c", "from kit import *; Job().check()"], check=True)
    """
    assert warm.run(code).specialized == 1


def test_each_bad_setting_gets_one_line(warm):
    bad = {"MODE": "fast", "BUDGET": "-1", "LOG": "loud", "CLANG": "no-such-clang"}
    outcome = warm.run("Job().check()", **bad)
    lines = outcome.err.splitlines()
    assert outcome.kernel["launches"] == 1 and len(lines) == len(bad)
    assert all(any(f"LAUNCHOPT_{name}" in line for line in lines) for name in bad)
    assert "background or sync or cached" in outcome.err
    assert "LAUNCHOPT must be 0 or 1" in warm.python("-c", "", LAUNCHOPT="yes").err


def test_an_unwritable_report_gets_one_line(warm):
    outcome = warm.run("Job().check(); assert specialized()", REPORT=warm.folder / "no" / "file")
    assert outcome.err.count("\n") == 1 and "LAUNCHOPT_REPORT" in outcome.err
