"""How a program finds the header, and the samples that use it."""

import shutil
from pathlib import Path

import pytest

import launchopt

SAMPLES = Path(__file__).parents[2] / "samples"
PROGRAM = """
import sys
{first}
import numpy as np, pyopencl as cl, pyopencl.array

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
source = '''
#include {header}
kernel void k(global int *out, local int *s) {{
    int x = 1;
    lo_scan_inclusive(s, x, LO_ADD);
    out[get_global_id(0)] = x;
}}'''
program = cl.Program(queue.context, source).{build}
out = cl.array.zeros(queue, 48 << 18, np.int32)
program.k(queue, out.shape, (48,), out.data, cl.LocalMemory(192))
assert (out.get().reshape(-1, 48) == np.arange(1, 49)).all()
print("launchopt" in sys.modules)
"""


def run(user, first="", header="<launchopt/local.h>", build="build()", **variables):
    (script := user.folder / "app.py").write_text(
        PROGRAM.format(first=first, header=header, build=build)
    )
    return user.python(script, **variables)


def test_stock_pyopencl_needs_only_the_folder(user):
    build = f"build(['-I', {launchopt.include_dir()!r}])"
    assert run(user, build=build, LAUNCHOPT=None).out == "False\n"


@pytest.mark.parametrize(
    "build", ["build('-D X=1')", "compile(); program = cl.link_program(queue.context, [program])"]
)
def test_importing_launchopt_is_enough(user, build):
    run(user, "import launchopt", build=build, LAUNCHOPT=None)


def test_the_worker_finds_it_through_another_header(user):
    (user.folder / "mine.h").write_text("#include <launchopt/local.h>\n")
    outcome = run(user, "import launchopt", '"mine.h"', "build(['-I', '.'])", MODE="sync")
    # Either way, a variant was compiled and gave the same bits.
    assert outcome.specialized or outcome.kernel["reason"] == "nothing was clearly faster"


def test_it_is_found_in_a_folder_with_spaces(user):
    folder = user.folder / "Program Files é"
    shutil.copytree(launchopt.include_dir(), folder)
    first = f"import launchopt; launchopt.include_dir = lambda: {str(folder)!r}"
    run(user, first, LAUNCHOPT=None)


def test_the_samples_are_right(user):
    printed = user.python(SAMPLES / "local_memory.py", "--size", "small", LAUNCHOPT=None).out
    assert "geometric mean" in printed
