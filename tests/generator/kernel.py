"""Whole kernels: how work-items find their work, and how their state reaches memory."""

import math
import random
import textwrap
from collections.abc import Callable
from dataclasses import replace

from . import data
from .addresses import load, new_output
from .case import Buffer, Case
from .control import statements
from .datatypes import DOUBLE, FLOAT, INT, INTEGERS, UINT
from .draft import NAME, Draft, Index, Scope, Variable, block
from .expressions import value
from .geometry import Geometry, choose_geometry
from .groups import cooperation

LINES = range(15, 61)
MAX_PARAMETERS = 40


def generate(seed: int, name: str = "k") -> Case:
    """The same seed gives the same kernel, whatever its name."""
    rng = random.Random(seed)
    # Chosen once, or the limit on length would favour the shorter shapes.
    shape = rng.choices([_one_item_each, _grid_stride, _cooperating], [13, 3, 4])[0]
    while True:
        draft = _new_draft(rng, has_barriers=shape is _cooperating)
        geometry, body = shape(draft)
        lines = [*draft.file_scope, *block(_signature(draft), [*draft.kernel_scope, *body])]
        source = "\n".join(lines) + "\n"
        if source.count("\n") in LINES and len(draft.parameters) <= MAX_PARAMETERS:
            return Case(
                source.replace(NAME, name),
                name,
                geometry.global_size,
                geometry.local_size,
                geometry.global_offset,
                tuple(recipe for _, recipe in draft.parameters.values()),
            )


def _new_draft(rng: random.Random, *, has_barriers: bool) -> Draft:
    """A few types per kernel, so that values meet without a conversion at every step."""
    integers = [rng.choice([INT, UINT]), *rng.sample(INTEGERS, rng.randint(0, 2))]
    floats = rng.choice([[], [], [], [FLOAT] * 3, [FLOAT] * 3, [DOUBLE] * 2, [FLOAT, DOUBLE]])
    widths = rng.choices([2, 3, 4, 4, 4, 8, 16], k=2) if rng.random() < 0.3 else []
    return Draft(rng, integers + floats, widths, has_barriers)


def _signature(draft: Draft) -> str:
    # Tildes keep each declaration on one line.
    declarations = ", ".join(text.replace(" ", "~") for text, _ in draft.parameters.values())
    text = textwrap.fill(f"__kernel void {NAME}({declarations})", 96, subsequent_indent=" " * 8)
    return text.replace("~", " ")


def _locate(
    draft: Draft, extents: tuple[int, ...], offset: tuple[int, ...] | None, *, by_group: bool
) -> tuple[Scope, list[str], str]:
    """The scope, the declaration of the ids, and that of `i`, which is valid inside `extents`."""
    rng = draft.rng
    kind = rng.choice(["int", "int", "int", "uint", "size_t"])
    keep_offset = offset is not None and not by_group and rng.random() < 0.6
    ids, axes = [], []
    for d, extent in enumerate(extents):
        query, name = f"get_global_id({d})", "xyz"[d]
        if by_group:
            query = f"get_group_id({d}) * get_local_size({d}) + get_local_id({d})"
        elif offset and keep_offset:
            extent += offset[d]
        elif offset:
            query += f" - get_global_offset({d})"
        ids.append(f"{name} = {query}")
        axes.append((Index(name, extent - 1), draft.scalar(f"n{name}", INT, extent)))
    count = math.prod(axis.high + 1 for axis, _ in axes)
    draft.scalar("n", INT, count)
    # Usually x is the fastest axis of `i`; the other orders make every access strided.
    order = axes[::-1] if rng.random() < 0.8 else rng.sample(axes, len(axes))
    linear = order[0][0].text
    for axis, extent_name in order[1:]:
        linear = f"{f'({linear})' if '+' in linear else linear} * {extent_name} + {axis}"
    scope = Scope(draft, Index("i", count - 1), tuple(axis for axis, _ in axes), tuple(axes))
    return scope, [f"{kind} {', '.join(ids)};"], f"{kind} i = {linear};"


def _compute(
    s: Scope, middle: Callable[[Scope], list[str]], leave: str | None
) -> tuple[list[str], list[str]]:
    """The lines that declare and change the state, and those that store all of it.

    `leave` is the statement that abandons this item, where one is allowed.
    """
    lines = [f"uint h = (uint){s.item} * 2654435761u + {s.draft.input(UINT, s.n)}[{s.item}];"]
    for _ in range(s.rng.randint(1, 3)):
        t = s.scalar_type()
        if s.draft.vector_widths and s.chance(0.6):
            t = replace(t, width=s.rng.choice(s.draft.vector_widths))
        variable = Variable(s.draft.fresh("v"), t)
        lines.append(f"{t} {variable.name} = {value(s, t, 1) if s.chance(0.5) else load(s, t)};")
        s = replace(s, variables=(*s.variables, variable))
    state = [Variable("h", UINT), *s.variables]
    stores = [new_output(s, each.type).store(each.name) for each in state]
    if leave:
        s = replace(s, jumps=(s.pick(leave, f"{{ {stores[0]} {leave} }}"),))
    return [*lines, *middle(s)], stores


def _free_statements(s: Scope) -> list[str]:
    return statements(s, s.rng.randint(2, 6))


def _one_item_each(draft: Draft) -> tuple[Geometry, list[str]]:
    rng = draft.rng
    geometry = choose_geometry(rng, rng.choice([1, 1, 1, 2, 2, 3]), needs_groups=False)
    by_group = geometry.local_size is not None and rng.random() < 0.15
    s, ids, item = _locate(draft, geometry.extents, geometry.global_offset, by_group=by_group)
    if geometry.local_size and s.chance(0.15):
        lane = Index("get_local_id(0)", geometry.local_size[0] - 1)
        s = replace(s, indices=(lane, *s.indices))
    work, stores = _compute(s, _free_statements, s.pick("return;", None))
    body = [item, *work, *stores]
    if geometry.extents == geometry.global_size and s.chance(0.6):
        return geometry, [*ids, *body]
    if s.chance(0.5):
        outside = " || ".join(f"{axis} >= {extent}" for axis, extent in s.axes)
        return geometry, [*ids, f"if ({outside}) return;", *body]
    inside = " && ".join(f"{axis} < {extent}" for axis, extent in s.axes)
    return geometry, [*ids, *block(f"if ({inside})", body)]


def _grid_stride(draft: Draft) -> tuple[Geometry, list[str]]:
    rng = draft.rng
    geometry = replace(choose_geometry(rng, 1, needs_groups=False), global_offset=None)
    (items,) = geometry.global_size
    count = min(rng.randint(items // 2 + 1, 6 * items), 5000)
    draft.scalar("n", INT, count)
    s = Scope(draft, Index("i", count - 1), repeats=-(-count // items))
    work, stores = _compute(s, _free_statements, s.pick("return;", "continue;", None, None))
    kind = s.pick("int", "uint", "long", "size_t")
    header = f"for ({kind} i = get_global_id(0); i < n; i += get_global_size(0))"
    if s.chance(0.7):
        return geometry, block(header, [*work, *stores])
    # A value carried between trips forbids handing them to other work-items.
    totals = draft.pointer("out", "__global uint", Buffer(data.values(UINT), items))
    loop = block(header, [*work, "h += carried;", "carried = h;", *stores])
    return geometry, ["uint carried = 1;", *loop, f"{totals}[get_global_id(0)] = carried;"]


def _cooperating(draft: Draft) -> tuple[Geometry, list[str]]:
    """No work-item may skip a barrier, so all compute and only the stores are guarded."""
    rng = draft.rng
    geometry = choose_geometry(rng, rng.choice([1, 1, 1, 2, 2, 3]), needs_groups=True)
    assert geometry.local_size
    size, dimensions = math.prod(geometry.local_size), len(geometry.local_size)
    by_group = rng.random() < 0.4
    s, ids, item = _locate(draft, geometry.global_size, geometry.global_offset, by_group=by_group)
    lid = f"get_local_id({dimensions - 1})"
    for d in reversed(range(dimensions - 1)):
        lid = f"({lid}) * get_local_size({d}) + get_local_id({d})"
    product = " * ".join(f"get_local_size({d})" for d in range(dimensions))
    group = f"int lid = {lid}, size = {s.pick(product, size)};"

    def middle(s: Scope) -> list[str]:
        lines = statements(s, s.rng.randint(0, 1))
        for _ in range(s.pick(1, 1, 2)):
            lines += [*cooperation(s, size), *statements(s, s.rng.randint(0, 1))]
        return lines

    s = replace(s, indices=(Index("lid", size - 1), *s.indices))
    work, stores = _compute(s, middle, None)
    if geometry.extents[0] < geometry.global_size[0]:
        padding = geometry.global_size[0] - geometry.extents[0]
        stores = block(f"if (x < nx - {padding})", stores)
    return geometry, [*ids, group, item, *work, *stores]
