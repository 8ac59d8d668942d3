"""Whole programs give gcc's output, and each loop runs where its directive's comment says."""

import re
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
SAMPLES = Path(__file__).parents[2] / "samples" / "openmp"


def expectations(source):
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if found := re.search(r"#pragma omp .*// (kernel)?(?:, )?(?:host: (.*))?$", line):
            yield number, bool(found[1]), found[2]


@pytest.mark.parametrize(
    ("name", "discrete"),
    [("clauses", 0), ("clauses", 1), ("hazards", 0), ("hazards", 1), ("language", 1)],
)
def test_on_the_device(omp, gcc, name, discrete):
    source = PROGRAMS / f"{name}.c"
    run = omp("--place", "device", source, "--", "-x", "two words", DISCRETE=discrete)
    assert (run.status, run.out) == gcc(source, "-x", "two words"), run.err
    expected = list(expectations(source))
    assert {line for line, _, _ in expected} == set(run.loops)
    for line, kernel, reason in expected:
        row = run.loops[line]
        assert bool(row["device_launches"]) == kernel, row
        assert reason in row["host_reason"] if reason else row["host_reason"] is None, row


@pytest.mark.parametrize("name", ["clauses", "hazards"])
def test_on_the_host(omp, gcc, name):
    run = omp(PROGRAMS / f"{name}.c", "--place=host", "--", "x")
    assert (run.status, run.out) == gcc(PROGRAMS / f"{name}.c", "x")
    assert all(row["launches"] and row["place"] == "host" for row in run.loops.values())


def test_arrays_of_short_rows_are_transposed(omp, gcc):
    source = PROGRAMS / "rows.c"
    run = omp("--place", "device", source, DISCRETE=1, MODE="sync", BUDGET=0)
    assert (run.status, run.out) == gcc(source), run.err
    assert all(row["device_launches"] == row["launches"] for row in run.loops.values())
    lines = enumerate(source.read_text().splitlines(), 1)
    marked = {n: text.split("// transposed: ")[1].split() for n, text in lines if "// tr" in text}
    assert {n: row["transposed"] for n, row in run.loops.items() if row["transposed"]} == marked


def test_short_loops_go_to_one_thread(omp, gcc):
    source = PROGRAMS / "rounds.c"
    run = omp("--place", "host", source)
    assert (run.status, run.out) == gcc(source), run.err
    lines = enumerate(source.read_text().splitlines(), 1)
    marked = {number for number, line in lines if line.endswith("// lone")}
    assert {line for line, row in run.loops.items() if row["lone_launches"]} == marked


@pytest.mark.parametrize("name", ["dense", "stencil", "sparse", "particle", "reduction", "lattice"])
def test_samples(omp, gcc, name):
    source = SAMPLES / f"{name}.c"
    run = omp("--place", "device", source, "--", "67", "3", DISCRETE=1)
    assert (run.status, run.out) == gcc(source, "67", "3"), run.err
    assert run.loops and all(
        row["device_launches"] == row["launches"] > 0 for row in run.loops.values()
    )
