"""Branches, loops and jumps, and the choice of the next statement."""

from dataclasses import replace

from . import data, functions, memory
from .addresses import small_index
from .datatypes import INT, UINT
from .draft import Index, Scope, block, indent
from .expressions import condition, uniform_condition, value
from .updates import absorb, mix, update

MAX_DEPTH = 3
MAX_REPEATS = 40  # no loop starts where the enclosing ones may already run this often


def statements(s: Scope, count: int) -> list[str]:
    return [line for _ in range(count) for line in _statement(s)]


def _statement(s: Scope) -> list[str]:
    nesting = max(MAX_DEPTH - s.depth, 0)
    looping = nesting * (s.repeats < MAX_REPEATS)
    weights = {
        update: 14 + 6 * s.depth,
        _jump: 3 * s.depth * bool(s.jumps),
        _branch: 3 * nesting,
        _switch: 0.7 * nesting,
        _loop: 4 * looping,
        _sparse_row: 0.5 * looping,
        _nested_exit: 0.7 * looping * (s.depth < 2),
        memory.guarded_load: 5,
        memory.guarded_division: 2,
        memory.store: 5,
        memory.row_store: 1,
        memory.pointer_walk: 1.5,
        memory.pointer_choice: 1.5,
        memory.private_array: 1.5,
        memory.constant_table: 1.5,
        memory.record: 1.5,
        memory.atomic: 2,
        functions.call: 3,
    }
    return s.rng.choices(list(weights), list(weights.values()))[0](s)


def _body(s: Scope) -> list[str]:
    return statements(s, s.pick(1, 1, 2, 2, 3))


def _rarely(s: Scope) -> str:
    """A condition for leaving, which must let most work-items stay."""
    return s.one_of(
        lambda: f"{condition(s, 0)} && (h & {s.pick(16, 64, 512)})",
        lambda: f"h % {s.pick(3, 5, 17, 101)} == 0",
        lambda: f"{small_index(s, s.pick(4, 7, 23))} == 1",
    )


def _jump(s: Scope) -> list[str]:
    test = uniform_condition(s) if s.repeats > 1 and s.chance(0.1) else _rarely(s)
    return [f"if ({test}) {s.rng.choice(s.jumps)}", *update(s)]


def _branch(s: Scope) -> list[str]:
    lines = block(f"if ({condition(s)})", _body(s.nested()))
    if s.chance(0.15):
        lines[-1:] = block(f"}} else if ({condition(s)})", statements(s.nested(), 1))
    if s.chance(0.45):
        lines[-1:] = block("} else", _body(s.nested()))
    return lines


def _switch(s: Scope) -> list[str]:
    inner = replace(s, depth=MAX_DEPTH)
    # Only a selector that varies may lead to a jump, or every work-item could skip its stores.
    selector, jumps = (small_index(s, 5), s.jumps[-1:]) if s.chance(0.8) else ("n % 5", ())
    labels = [f"case {number}:" for number in s.rng.sample(range(5), s.rng.randint(2, 3))]
    if s.chance(0.7):
        labels.insert(s.rng.randint(0, len(labels)), "default:")
    lines = []
    for label in labels:
        ending = s.pick("break;", "break;", "break;", "", *jumps)
        lines.append(f"{label} {update(inner)[0]} {ending}".rstrip())
    return block(f"switch ({selector})", lines)


def _loop(s: Scope) -> list[str]:
    """Every form advances in its header, so that `continue` cannot make it spin."""
    j, limit = s.draft.fresh("j"), s.rng.randint(2, 9 if s.repeats > 1 else 17)
    uniform = s.chance(0.45)
    bound = s.draft.constant(limit).text if uniform else f"{j}_end"
    # A bound read once: the body changes the hash that it may depend on.
    setup = [] if uniform else [f"int {bound} = {small_index(s, limit + 1)};"]
    forms = ["for", "for", "for", "down", "start", "live", "while", "bits"]
    # In a kernel with barriers, PoCL miscompiles a loop inside a divergent do-while.
    form = s.rng.choice(forms if s.draft.has_barriers else [*forms, "do"])
    counter = Index(j, limit - 1, uniform and form not in ("start", "bits"))
    body = _body(s.loop(counter, limit))
    match form:
        case "for":
            kind, step = s.pick("int", "int", "uint", "size_t"), s.pick("++", "++", " += 2")
            lines = block(f"for ({kind} {j} = 0; {j} < {bound}; {j}{step})", body)
        case "down":
            lines = block(f"for (int {j} = {bound} - 1; {j} >= 0; {j}--)", body)
        case "start":
            lines = block(f"for (int {j} = {small_index(s, 3)}; {j} < {bound}; {j}++)", body)
        case "live":
            exit_test = f"if ({_rarely(s)}) break;"
            loop = block(f"for (; {j} < {bound}; {j}++)", [exit_test, *body])
            lines = [f"int {j} = 0;", *loop, mix(s, j)]
        case "while":
            lines = [f"int {j} = {bound};", *block(f"while ({j}--)", body), mix(s, j)]
        case "do":
            footer = f"}} while (++{j} < {bound} && {condition(s, 0)});"
            lines = [f"int {j} = 0;", *block("do", body, footer), mix(s, j)]
        case _:
            start, test = f"{j} = 0, {j}_bits = {value(s, UINT, 1)}", f"{j} < {bound} && {j}_bits"
            lines = block(f"for (uint {start}; {test}; {j}++, {j}_bits >>= 5)", body)
    return [*setup, *lines]


def _sparse_row(s: Scope) -> list[str]:
    t, j, longest = s.scalar_type(), s.draft.fresh("j"), s.rng.randint(2, 6)
    starts = s.draft.exact_input(INT, s.n + 1, data.row_starts(longest))
    entries = s.draft.input(t, s.n * longest)
    inner = s.loop(Index(j, s.n * longest - 1), longest)
    return block(
        f"for (int {j} = {starts}[{s.item}]; {j} < {starts}[{s.item} + 1]; {j}++)",
        [absorb(s, f"{entries}[{j}]", t), *statements(inner, s.rng.randint(0, 1))],
    )


def _nested_exit(s: Scope) -> list[str]:
    """A goto out of two loops, whose counters are read afterwards."""
    label, j, k = s.draft.fresh("done"), s.draft.fresh("j"), s.draft.fresh("j")
    rows = s.draft.constant(s.rng.randint(2, 5))
    columns = s.pick(rows, Index(f"{j} + 1", rows.high), Index(f"{s.item} % 5", 4))
    outer = s.loop(Index(j, rows.high - 1, uniform=True), rows.high)
    inner = outer.loop(Index(k, columns.high - 1), columns.high)
    # The test changes with every trip: Intel's runtime can miscompile an invariant one.
    test = f"(h + {j} * 5 + {k}) % {s.pick(7, 11, 29)} == 0"
    body = [*statements(inner, 1), f"if ({test}) goto {label};"]
    return [
        f"int {j} = 0, {k} = 0;",
        f"for (; {j} < {rows}; {j}++) {{",
        *indent(block(f"for ({k} = 0; {k} < {columns}; {k}++)", body)),
        *indent(statements(outer, s.rng.randint(0, 1))),
        "}",
        *update(s),
        f"{label}: {mix(s, f'{j} * 8 + {k}')}",
    ]
