"""launchopt/local.h against numpy. Oclgrind runs the same tests, to look for races."""

import os
import shutil
import subprocess
import sys
from functools import cache
from math import prod
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from forcing import Launch, driver, floats, integers

import launchopt
from launchopt.local import WorkGroup
from launchopt.passes.facts import Plan

SOURCE = Path(__file__).with_name("library.cl").read_text()
BORDERS = ["edge", "wrap", "reflect", "symmetric", "constant"]  # numpy's names, in the enum's order
i32 = np.int32
# The header takes other paths for a GPU, and they are as valid on a CPU.
AS_GPU = "#ifndef __NV_CL_C_VERSION\n#define __NV_CL_C_VERSION 120\n#endif\n"


def queue():
    return driver().queue


@cache
def program(prefix):
    return driver().build(prefix + SOURCE, ["-I", launchopt.include_dir()])


def run(name, group, global_size, out, *arguments, prefix=""):
    """Returns what the kernel leaves in `out`, which is its first argument."""
    values = [
        driver().upload(each)
        if isinstance(each, np.ndarray)
        else i32(each)
        if isinstance(each, int)
        else each
        for each in (out, *arguments)
    ]
    cl.Kernel(program(prefix), name)(queue(), global_size, group.local_size, *values)
    cl.enqueue_copy(queue(), result := np.empty_like(out), values[0])
    return result


def correlate(data, radii, border):
    """Each offset has its own weight, so that no two can be confused."""
    constant = {"constant_values": -7} if border == "constant" else {}
    padded = np.pad(data, [(r, r) for r in radii[::-1]], border, **constant)
    windows = np.lib.stride_tricks.sliding_window_view(padded, [2 * r + 1 for r in radii[::-1]])
    windows = windows.reshape(*data.shape, -1)
    return windows @ np.arange(1, windows.shape[-1] + 1)


def grid(extent):
    return integers(extent[::-1], low=-99, high=99)


@pytest.mark.parametrize(
    ("local", "extent", "radius", "cells"),
    [
        ((7,), (101,), 3, 3),
        ((7,), (3,), 11, 1),  # the halo goes round the array several times
        ((5, 3), (23, 19), 2, 1),
        ((5, 3), (17, 29), 1, 3),
        ((5, 3), (1, 2), 4, 2),
        ((3, 2, 3), (10, 7, 14), 1, 2),
    ],
)
@pytest.mark.parametrize("border", BORDERS)
def test_a_tile_has_its_halo(local, extent, radius, cells, border):
    group, data = WorkGroup(queue(), local), grid(extent)
    found = run(
        *(f"stencil_{len(local)}d", group, group.global_size(extent, cells), 0 * data, data),
        *(*extent, radius, cells, BORDERS.index(border), group.tile(i32, radius, cells)),
    )
    assert np.array_equal(found, correlate(data, [radius] * len(local), border))


@pytest.mark.parametrize("prefix", ["", AS_GPU], ids=["cpu", "gpu"])
@pytest.mark.parametrize("border", ["edge", "wrap"])
def test_each_axis_has_its_own_radius_and_cells(prefix, border):
    extent, radii, cells = (20, 13, 7), (2, 0, 1), (2, 3, 1)
    group, data = WorkGroup(queue(), (3, 2, 3)), grid(extent)
    vectors = [np.array([*each, 0], i32).view("V16")[0] for each in (extent, radii, cells)]
    found = run(
        *("stencil_of", group, group.global_size(extent, cells), 0 * data, data, *vectors),
        *(BORDERS.index(border), group.tile(i32, radii, cells)),
        prefix=prefix,
    )
    assert np.array_equal(found, correlate(data, radii, border))


def test_stages_and_writing_back():
    extent, group = (17, 20), WorkGroup(queue(), (5, 3))
    data, tile = grid(extent), group.tile(i32, 2, 2)
    found = run("box", group, group.global_size(extent, 2), 0 * data, data, *extent, 2, tile, tile)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(data, 2, "wrap"), (5, 5))
    assert np.array_equal(found, windows.sum(axis=(2, 3)))


@pytest.mark.parametrize("prefix", ["", AS_GPU], ids=["cpu", "gpu"])
@pytest.mark.parametrize(("local", "cells"), [((5, 3), 1), ((5, 3), 4), ((32, 2), 16)])
def test_transposing(prefix, local, cells):
    extent, group = (41, 37), WorkGroup(queue(), local)
    data = floats((37, 41, 2))
    found = run(
        *("transpose", group, group.global_size(extent, cells), np.zeros((41, 37, 2), np.float32)),
        *(data, *extent, cells, group.tile(cl.cltypes.float2, 0, cells)),
        prefix=prefix,
    )
    assert np.array_equal(found, data.transpose(1, 0, 2))


@pytest.mark.parametrize("count", [0, 1, 15, 47])
def test_a_stream_reaches_everyone_in_order(count):
    group, data = WorkGroup(queue(), (5, 3)), integers(max(count, 1)).view(np.uint32)
    found = run("stream", group, (10, 3), np.zeros(30, np.uint32), data, count, group.scratch(i32))
    expected = np.arange(30, dtype=np.uint32)
    for index in range(count):
        expected = expected * 31 + (data[index] ^ index)
    assert np.array_equal(found, expected)


def test_filling_and_copying():
    group, data = WorkGroup(queue(), 7), integers(17)
    found = run("fill", group, (7,), np.zeros(40, i32), data, 17, 39, group.array(i32, 39))
    assert list(found) == [5, *data, *[5] * 21, 0]


def compose(maps):
    """Running compositions of x -> a * x + b, which do not commute."""
    out = [(1, 0)]
    for a, b in maps.tolist():
        out.append((out[-1][0] * a % 2**32, (out[-1][1] * a + b) % 2**32))
    return np.array(out, np.uint32)


def affine_maps(*shape):
    return integers((*shape, 2)).view(np.uint32) | 1


@pytest.mark.parametrize("local", [(1,), (2,), (7,), (5, 3), (7, 7), (50,), (7, 7, 2), (251,)])
def test_reductions_and_scans_keep_the_order(local):
    group, items = WorkGroup(queue(), local), prod(local)
    maps, out = affine_maps(2, items), np.zeros((2, items, 4, 2), np.uint32)
    found = run("scans", group, (2 * local[0], *local[1:]), out, maps, group.scratch("u4,u4"))
    for part, prefixes in zip(found, map(compose, maps), strict=True):
        assert np.array_equal(part[:, 0], prefixes[1:])
        assert np.array_equal(part[:, 1], prefixes[:-1])
        assert (part[:, 2:] == prefixes[-1]).all()


def test_built_in_operators():
    group, data = WorkGroup(queue(), 50), floats((3, 50))
    out = np.zeros((3, 2), np.float32)
    found = run("extremes", group, (150,), out, data, group.scratch(np.float32))
    assert np.array_equal(found[:, 0], data.max(axis=1))
    assert np.allclose(found[:, 1], data.sum(axis=1), atol=1e-4)


@pytest.mark.parametrize(("items", "bins"), [(1, 3), (7, 37), (50, 5), (50, 41)])
def test_each_bin_is_reduced_in_order(items, bins):
    group, maps = WorkGroup(queue(), items), affine_maps(items * 3)
    keys, out = integers(items * 3, 1, 0, bins), np.zeros((bins, 2), np.uint32)
    found = run("by_key", group, (items,), out, maps, keys, bins, group.cyclic("u4,u4", bins))
    assert np.array_equal(found, [compose(maps[keys == key])[-1] for key in range(bins)])


@pytest.mark.parametrize("count", [0, 5, 56, 1001])
def test_histograms(count):
    group, keys = WorkGroup(queue(), 7), integers(max(count, 1), 0, -2, 21)
    found = run("histogram", group, (21,), np.ones(19, i32), keys, count, 19, group.array(i32, 19))
    assert np.array_equal(found, 1 + np.histogram(keys[:count], np.arange(20) - 0.5)[0])


def banks_differ(slots):
    """Whether the work-items of each warp are in different banks."""
    warps = np.split(slots, range(32, len(slots), 32))
    return all(len(set(warp % 32)) == len(warp) for warp in warps)


@pytest.mark.parametrize(("local", "count"), [((50,), 4), ((5, 3), 7), ((16, 4), 32)])
def test_layouts_fit_their_memory_and_have_no_bank_conflicts(local, count):
    group, items = WorkGroup(queue(), local), prod(local)
    slots = run("layouts", group, local, np.zeros((3, count, items), i32), count)
    memories = group.blocked(i32, count), group.cyclic(i32, count), group.padded(i32, items, count)
    for layout, memory in zip(slots, memories, strict=True):
        assert len(np.unique(layout)) == layout.size
        assert layout.min() == 0 and 4 * layout.max() < memory.size
        assert all(map(banks_differ, layout))
    assert banks_differ(slots[1, integers(items, 0, 0, count), np.arange(items)])
    assert banks_differ(slots[2, :, 0])


@pytest.mark.parametrize(
    ("local", "radius", "cells"),
    [((16, 4), 3, 1), ((5, 3), 1, 1), ((32, 2), 2, 4), ((32, 2), 0, 1)],
)
def test_tiles_fit_their_memory_and_have_no_bank_conflicts(local, radius, cells):
    group = WorkGroup(queue(), local)
    *slots, size = run("tile_slots", group, local, np.zeros(prod(local) + 1, i32), radius, cells)
    assert banks_differ(np.array(slots))
    assert 4 * size == group.tile(i32, radius, cells).size


def test_the_header_draws_no_warning():
    log = program("").get_build_info(queue().device, cl.program_build_info.LOG)
    # Intel lists the loops that it has not unrolled, in a log that is never empty anyway.
    assert "warning" not in log.replace("warning: <unknown>:0:0: loop not unrolled", "")


def test_a_constant_local_size_is_enforced():
    group, data, prefix = WorkGroup(queue(), (5, 3)), grid((23, 19)), "#define LO_GROUP 5, 3, 1\n"
    arguments = 0 * data, data, 23, 19, 2, 2, 0, group.tile(i32, 2, 2)
    found = run("stencil_2d", group, group.global_size((23, 19), 2), *arguments, prefix=prefix)
    assert np.array_equal(found, correlate(data, (2, 2), "edge"))
    required = cl.Kernel(program(prefix), "stencil_2d").get_work_group_info(
        cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, queue().device
    )
    assert list(required) == [5, 3, 1]


@pytest.mark.parametrize("name", ["stencil_2d", "box", "transpose", "stream", "scans", "histogram"])
def test_work_groups_can_be_merged(name):
    group, data = WorkGroup(queue(), (12, 2)), grid((41, 18))
    tile, w, h = group.tile(np.int64, 2, 2), i32(41), i32(18)
    arguments = {
        "stencil_2d": [w, h, i32(2), i32(2), i32(2), tile],
        "box": [w, h, i32(2), tile, tile],
        "transpose": [w, i32(9), i32(2), tile],
        "stream": [i32(55), tile],
        "scans": [tile],
        "histogram": [i32(701), i32(19), tile],
    }[name]
    global_size = (48, 2) if name in ("stream", "scans", "histogram") else (48, 10)
    out = np.zeros(1024, i32)
    Launch(SOURCE, global_size, (12, 2), [out, data, *arguments], name=name).check(
        Plan(4, copies=(1, 2, 1), unroll=150, interior=True)
    )


OCLGRIND = ["oclgrind", "--data-races", "--uniform-writes"]
needs_oclgrind = pytest.mark.skipif(
    not shutil.which("oclgrind"), reason="Oclgrind is not installed"
)


def under_oclgrind(log, options, *arguments):
    """What Oclgrind has to say about a Python program."""
    environment = {k: v for k, v in os.environ.items() if k != "PYOPENCL_CTX"}
    done = subprocess.run(
        [*OCLGRIND, "--log", log, "--build-options", options, sys.executable, *arguments],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return log.read_text()


@needs_oclgrind
def test_oclgrind_finds_no_race_or_overrun(tmp_path):
    chosen = "not oclgrind and not merged"
    assert not under_oclgrind(tmp_path / "log", "", "-m", "pytest", __file__, "-xqk", chosen)


@needs_oclgrind
def test_oclgrind_would_find_a_missing_barrier(tmp_path):
    chosen = f"{__file__}::test_filling_and_copying"
    code = f"import pytest; pytest.main([{chosen!r}])"
    assert "data race" in under_oclgrind(tmp_path / "log", "-Dbarrier=(void)", "-c", code)
