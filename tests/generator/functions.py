"""Calls to helper functions, each defined for its one call site."""

from . import data
from .addresses import base_index, small_index
from .draft import NAME, Scope, block
from .expressions import condition, value, wrapping
from .updates import absorb, mix


def call(s: Scope) -> list[str]:
    name = s.draft.fresh(f"{NAME}_helper")
    definition, lines = s.pick(_search, _bounded_read, _step, _pair)(s, name)
    s.draft.file_scope.extend(definition)
    return lines


def _search(s: Scope, name: str) -> tuple[list[str], list[str]]:
    """Returns from the middle of a loop."""
    t, start, count = s.scalar_type(), base_index(s), s.draft.constant(s.rng.randint(2, 8))
    source = s.draft.input(t, start.high + count.high)
    definition = block(
        f"int {name}(__global const {t} *p, int count, {t} key)",
        ["for (int j = 0; j < count; j++) if (p[j] > key) return j;", "return -1;"],
    )
    return definition, [mix(s, f"{name}({source} + {start}, {count}, {value(s, t, 0)})")]


def _bounded_read(s: Scope, name: str) -> tuple[list[str], list[str]]:
    t = s.scalar_type()
    source = s.draft.exact_input(t, s.n, data.values(t))
    definition = block(
        f"{t} {name}(__global const {t} *p, int at, int n)",
        [f"if (at < 0 || at >= n) return {t.literal(2)};", "return p[at];"],
    )
    moved = f"(int){s.item} + {s.one_of(lambda: small_index(s, 9), lambda: s.pick(2, 3, 5, 6))} - 4"
    return definition, [absorb(s, f"{name}({source}, {moved}, n)", t)]


def _step(s: Scope, name: str) -> tuple[list[str], list[str]]:
    """Changes the caller's variable through a pointer, in a short-circuit condition."""
    definition = block(
        f"bool {name}(uint *state)",
        ["*state = *state * 1664525u + 1013904223u;", f"return *state >> {s.pick(30, 31)};"],
    )
    test = f"{condition(s, 0)} {s.pick('&&', '||')} {name}(&h)"
    return definition, [f"if ({test}) {mix(s, base_index(s).text)}"]


def _pair(s: Scope, name: str) -> tuple[list[str], list[str]]:
    """Takes and returns a struct by value."""
    t, struct, r = s.integer_type(), f"{name}_pair", s.draft.fresh("r")
    definition = [
        f"typedef struct {{ {t} a; uint b; }} {struct};",
        *block(
            f"{struct} {name}({struct} r)",
            [
                f"for (; r.b & 3; r.b >>= 2) r.a = {wrapping(t, 'r.a', '*', t.literal(5))};",
                "return r;",
            ],
        ),
    ]
    lines = [f"{struct} {r} = {{{value(s, t, 1)}, h}};", f"{r} = {name}({r});"]
    return definition, [*lines, mix(s, f"{r}.a ^ {r}.b")]
