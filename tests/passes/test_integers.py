"""Affine forms, ranges, trip counts and shapes, on IR alone."""

import pytest

from launchopt.passes.analysis.cfg import Cfg
from launchopt.passes.analysis.integers import Affine, Integers
from launchopt.passes.analysis.shapes import LANES, Shapes
from launchopt.passes.facts import Plan
from launchopt.passes.ir.parse import parse

IDS = "i32 range(i32 0, 100) %item0, i32 range(i32 0, 10) %item1"
ANY = (-(1 << 31), (1 << 31) - 1)


def function(body):
    """The function, and its `%r`. `%item0` is below 100 and `%item1` below 10."""
    lines = [line if line.endswith(":") else f"  {line}" for line in body.split("; ")]
    head = f"define void @k(ptr %p, i32 %n, {IDS}) {{"
    made = parse(
        "\n".join([head, "entry:", *lines, "  store i32 %r, ptr %p", "  ret void", "}"]), "k"
    )
    return made, next(inst for inst in made.insts() if inst.op == "store").args[0]


def loop(start, step, test):
    return function(
        f"br label %l; l:; %r = phi i32 [ {start}, %entry ], [ %s, %l ]; %s = add i32 %r, {step}; "
        f"%c = icmp {test}; br i1 %c, label %l, label %end; end:"
    )


def test_a_form_sees_through_shifts_and_differences():
    made, value = function("%a = shl i32 %item0, 2; %b = sub i32 %a, %n; %r = add i32 %b, 5")
    expected = Affine({made.param("item0"): 4, made.param("n"): -1}, 5)
    assert Integers(Cfg(made)).form(value) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%a = mul i32 %item0, -3; %r = add i32 %a, %item1", (-297, 9)),
        ("%r = and i32 %n, 15", (0, 15)),
        ("%r = srem i32 %n, 8", (-7, 7)),
        ("%r = lshr i32 %n, 24", (0, 255)),
        ("%r = udiv i32 %item0, 10", (0, 9)),
        ("%r = mul i32 %item0, 100000000", ANY),
        ("%a = trunc i32 %n to i8; %r = sext i8 %a to i32", (-128, 127)),
    ],
)
def test_ranges(body, expected):
    made, value = function(body)
    assert Integers(Cfg(made)).range(value) == expected


@pytest.mark.parametrize(
    ("start", "step", "test", "trips", "bounds"),
    [
        (0, 1, "slt i32 %s, 10", 10, (0, 9)),
        (1, 3, "ule i32 %s, 10", 4, (1, 10)),
        (9, -2, "sgt i32 %s, 0", 5, (1, 9)),
        (0, 2, "ne i32 %s, 8", 4, (0, 6)),
        (0, 2, "ne i32 %s, 7", None, ANY),
        (0, 1, "slt i32 %s, %item0", None, (0, 98)),
    ],
)
def test_trip_counts(start, step, test, trips, bounds):
    made, counter = loop(start, step, test)
    integers = Integers(Cfg(made))
    assert integers.trips(*integers.cfg.loops) == trips
    assert integers.range(counter) == bounds


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("%r = mul i32 %n, %n", (0, 0, 0, 0)),
        ("%a = mul i32 %item1, 100; %r = sub i32 %a, %item0", (0, 100, 0, -1)),
        ("%r = mul i32 %item0, %item0", (0, 0, 0, None)),
        ("%a = getelementptr i32, ptr %p, i32 %item1; %r = load i32, ptr %a", (0, None, 0, 0)),
    ],
)
def test_shapes(body, shape):
    made, value = function(body)
    assert Shapes(made, Plan(lanes=4, copies=(1, 2, 1)))[value] == shape


@pytest.mark.parametrize(("end", "axes"), [("%item0", {LANES}), ("%n", set())])
def test_lanes_leave_a_loop_together_unless_its_end_varies(end, axes):
    shapes = Shapes(loop(0, 1, f"slt i32 %s, {end}")[0], Plan(lanes=4))
    assert shapes.leaving[shapes.cfg.loops[0]] == axes
