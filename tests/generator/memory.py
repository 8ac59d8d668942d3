"""Statements about memory: guarded loads, stores, pointers, arrays, structs and atomics."""

from . import data
from .addresses import base_index, index, new_output, small_index
from .case import Buffer
from .datatypes import INT, UINT, ULONG
from .draft import NAME, Scope, block
from .expressions import condition, value, wrapping
from .updates import absorb, mix, without_floats


def guarded_load(s: Scope) -> list[str]:
    """A load that would be out of bounds in the work-items that skip it."""
    t, i, k, step = s.scalar_type(), s.item, s.draft.fresh("g"), s.pick(1, 1, 2, 7)
    source = s.draft.exact_input(t, s.n, data.values(t))

    def neighbour() -> tuple[str, str, str]:
        setup = f"{s.pick('int', 'uint', 'size_t')} {k} = {i};"
        return s.pick(
            (setup, f"{k} > {step - 1}", f"{k} - {step}"),
            (setup, f"{k} + {step} < n", f"{k} + {step}"),
            (setup, f"(uint)({k} - {step}) < (uint)n", f"{k} - {step}"),
            (setup, f"{k} * 3 < n", f"{k} * 3"),
        )

    def along_axis() -> tuple[str, str, str]:
        axis, extent = s.rng.choice(s.axes)
        setup = f"int {k} = (int){axis} + {s.pick(step, -step)};"
        return setup, f"{k} >= 0 && {k} < {extent}", f"n - {extent} + {k}"

    def gather() -> tuple[str, str, str]:
        kind = s.pick(INT, UINT, ULONG)
        table = s.draft.exact_input(kind, s.n, data.indices(kind, s.n, strays=True))
        return f"{kind} {k} = {table}[{i}];", f"{k} >= 0" if kind.is_signed else f"{k} < n", k

    setup, guard, at = s.one_of(neighbour, neighbour, gather, *[along_axis] * bool(s.axes))
    loaded = f"{source}[{at}]"
    return [
        setup,
        s.one_of(
            lambda: f"if ({guard}) {absorb(s, loaded, t)}",
            lambda: absorb(s, f"({t})({guard} ? {loaded} : {t.literal(1)})", t),
            lambda: f"if ({guard} && {loaded} > {t.literal(0)}) {mix(s, k)}",
            lambda: f"if (!({guard}) || {loaded} > {t.literal(0)}) {mix(s, k)}",
        ),
    ]


def guarded_division(s: Scope) -> list[str]:
    t, divisor = s.integer_type(), s.draft.fresh("d")
    # The guard leaves out -1 too, which overflows on the least signed value.
    guard = s.pick(f"{divisor} > 0", f"{divisor} != 0 && {divisor} != ({t})-1")
    quotient = f"({t})({value(s, t, 1)} {s.pick('/', '%')} {divisor})"
    return [f"{t} {divisor} = {value(s, t, 0)} % 5;", f"if ({guard}) {absorb(s, quotient, t)}"]


def store(s: Scope) -> list[str]:
    """A store to the work-item's own element, perhaps conditional, perhaps read back."""
    if not s.draft.outputs or s.chance(0.4):
        t = s.rng.choice(s.variables).type
        s.draft.outputs.append(new_output(s, t, aliased=s.chance(0.3)))
    output = s.rng.choice(s.draft.outputs)
    t = output.type
    text = value(s, t, 1)
    if s.chance(0.6):
        text = f"{output.load} + {text}" if t.is_float else wrapping(t, output.load, "+", text)
    lines = [f"if ({condition(s)}) {output.store(text)}" if s.chance(0.6) else output.store(text)]
    if s.chance(0.5):
        lines.append(mix(s, output.load + (".s1" if t.is_vector else ""), t.scalar))
    return lines


def row_store(s: Scope) -> list[str]:
    """Fills part of a row or column that the work-item owns."""
    t, j, length = s.scalar_type(), s.draft.fresh("j"), s.rng.randint(2, 6)
    target = s.draft.pointer("out", f"__global {t}", Buffer(data.values(t), s.n * length))
    at = s.pick(f"{s.item} * {length} + {j}", f"{j} * n + {s.item}")
    count = s.one_of(lambda: s.draft.constant(length), lambda: small_index(s, length + 1))
    return [f"for (int {j} = 0; {j} < {count}; {j}++) {target}[{at}] = {value(s, t, 1)};"]


def pointer_walk(s: Scope) -> list[str]:
    t, p, step = s.scalar_type(), s.draft.fresh("p"), s.rng.randint(1, 3)
    start = index(s)
    count = s.one_of(lambda: s.draft.constant(s.rng.randint(1, 6)), lambda: small_index(s, 7))
    source = s.draft.input(t, start.high + count.high * step + 1)
    stop = f"if (*{p} < {t.literal(-0.5 if t.is_float else 1)}) break;"
    return [
        f"__global const {t} *{p} = &{source}[{start}], *{p}_end = {p} + {count} * {step};",
        *block(
            f"for (; {p} {s.pick('<', '!=')} {p}_end; {p} += {step})",
            [absorb(s, f"*{p}", t), *[stop] * s.chance(0.4)],
        ),
        s.pick(mix(s, f"{p} - {source}"), absorb(s, f"*{p}", t)),
    ]


def pointer_choice(s: Scope) -> list[str]:
    t, p = s.scalar_type(), s.draft.fresh("p")
    if s.chance(0.3):
        first, second = (
            s.draft.pointer("out", f"__global {t}", Buffer(data.values(t), s.n)) for _ in range(2)
        )
        return [
            f"__global {t} *{p} = {condition(s)} ? {first} : {second};",
            f"{p}[{s.item}] = {value(s, t, 1)};",
            mix(s, f"{first}[{s.item}]", t),
        ]
    at, shift = index(s), s.rng.randint(0, 3)
    first = s.draft.input(t, at.high + 1)
    second = s.draft.exact_input(t, at.high + shift + 1, data.values(t))
    return [
        f"__global const {t} *{p} = {condition(s)} ? {first} : {second} + {shift};",
        absorb(s, f"{p}[{at}]", t),
    ]


def private_array(s: Scope) -> list[str]:
    t, array, j, length = s.scalar_type(), s.draft.fresh("a"), s.draft.fresh("j"), s.pick(3, 4, 9)
    plain = without_floats(s)
    source = s.draft.input(t, s.n + length - 1)
    fill = [
        f"{t} {array}[{length}];",
        f"for (int {j} = 0; {j} < {length}; {j}++) {array}[{j}] = {source}[{s.item} + {j}];",
    ]
    if s.repeats > 1:
        # PoCL can miscompile that loop inside a divergent one.
        entries = ", ".join(f"{source}[{s.item} + {k}]" for k in range(length))
        fill = [f"{t} {array}[{length}] = {{{entries}}};"]
    return [
        *fill,
        f"if ({condition(s, 0)}) {array}[{small_index(s, length)}] = {value(plain, t, 1)};",
        absorb(s, f"{array}[{small_index(s, length)}]", t),
        mix(s, f"{array}[{s.rng.randrange(length)}]", t),
    ]


def constant_table(s: Scope) -> list[str]:
    t, length = s.scalar_type(), s.rng.randint(2, 8)
    # Devices need only accept eight constant arguments.
    if s.chance(0.3) and s.draft.counts["c"] < 4:
        table = s.draft.pointer("c", f"__constant {t}", Buffer(data.values(t), length))
    else:
        table = s.draft.fresh(f"{NAME}_table")
        entries = ", ".join(t.literal(s.rng.randint(1, 99)) for _ in range(length))
        s.draft.file_scope.append(f"__constant {t} {table}[{length}] = {{{entries}}};")
    at = s.one_of(lambda: small_index(s, length).text, lambda: f"{base_index(s)} % {length}")
    return [absorb(s, f"{table}[{at}]", t)]


def record(s: Scope) -> list[str]:
    """Reads an array of structs, by field or through a private copy."""
    struct, r, at = s.draft.fresh(f"{NAME}_record"), s.draft.fresh("r"), index(s)
    fields = {name: s.scalar_type() for name in "abcd"[: s.rng.randint(2, 4)]}
    members = " ".join(f"{t} {name};" for name, t in fields.items())
    s.draft.file_scope.append(f"typedef struct {{ {members} }} {struct};")
    source = s.draft.exact_input(struct, at.high + 1, data.records(fields))
    used = s.rng.sample(list(fields), 2)
    if s.chance(0.5):
        reads = [absorb(s, f"{r}->{name}", fields[name]) for name in used]
        return [f"__global const {struct} *{r} = &{source}[{at}];", *reads]
    change = s.one_of(
        lambda: f"{r}.{used[0]} = {value(without_floats(s), fields[used[0]], 1)};",
        lambda: f"{r} = {source}[{s.rng.randint(0, at.high)}];",
    )
    reads = [absorb(s, f"{r}.{name}", fields[name]) for name in used]
    return [f"{struct} {r} = {source}[{at}];", f"if ({condition(s, 0)}) {change}", *reads]


def atomic(s: Scope) -> list[str]:
    """Each buffer sees one commutative operation, so the order of work-items cannot matter."""
    operation = s.pick("add", "add", "sub", "inc", "dec", "xor", "min", "max", "or", "and")
    t = s.pick(INT, UINT) if operation in ("min", "max") else UINT
    at = s.one_of(lambda: index(s), lambda: small_index(s, s.pick(1, 5, 64)))
    target = s.draft.pointer("bins", f"__global {t}", Buffer(data.values(t), at.high + 1))
    operand = "" if operation in ("inc", "dec") else f", {value(s, t, 1)}"
    return [f"atomic_{operation}(&{target}[{at}]{operand});"]
