"""Access patterns: loads that are always in bounds, and stores that never race."""

import math

from . import data
from .case import Buffer
from .datatypes import INT, UINT, Type
from .draft import Index, Output, Scope


def base_index(s: Scope) -> Index:
    return s.pick(s.item, s.item, *s.indices)


def small_index(s: Scope, limit: int) -> Index:
    """An int below `limit` that differs between work-items."""
    return Index(
        s.one_of(
            lambda: f"(int)({s.item} % {limit})",
            lambda: f"(int)(({s.item} / {s.pick(2, 5, 16, 40)} + {base_index(s)}) % {limit})",
            lambda: f"(int)(h % {limit})",
            lambda: f"(int)({load(s, UINT)} % {limit})",
        ),
        limit - 1,
    )


def index(s: Scope) -> Index:
    """An index for a read-only buffer. It is not parenthesized."""
    a, c = base_index(s), s.rng.randint(1, 9)
    # The innermost loop counter, when there is one.
    j = s.indices[-1] if s.indices and s.indices[-1].high < 40 else Index(str(c), c)

    def strided() -> Index:
        stride = s.draft.constant(s.pick(2, 3, 4, 5, 8))
        return Index(f"{a} * {stride} + {j}", a.high * stride.high + j.high)

    def clamped() -> Index:
        moved = f"(int)({s.item} + {j}) - {c}"
        forms = f"clamp({moved}, 0, n - 1)", f"max(min({moved}, n - 1), 0)"
        return Index(s.pick(*forms, f"{s.item} + {j} < n ? {s.item} + {j} : n - 1"), s.n - 1)

    def decomposed() -> Index:
        columns = s.draft.constant(s.pick(3, 4, 7, 16, 24))
        rows = a.high // columns.high + 1
        return Index(f"{a} % {columns} * {rows} + {a} / {columns}", rows * columns.high - 1)

    def gathered() -> Index:
        limit = s.rng.randint(1, 300)
        t = s.pick(INT, UINT, Type("ushort"), Type("long"))
        return Index(
            f"{s.draft.exact_input(t, a.high + 1, data.indices(t, limit))}[{a}]", limit - 1
        )

    return s.one_of(
        lambda: a,
        lambda: s.item,
        lambda: Index(f"{a} + {j}", a.high + j.high),
        lambda: Index(f"{j} * n + {s.item}", (j.high + 1) * s.n - 1),
        lambda: Index(f"n - 1 - {s.item}", s.n - 1),
        lambda: Index(f"({a} + {s.pick(j, 'n - 1')}) % n", s.n - 1),
        # These look contiguous in most groups of lanes, but not in all.
        lambda: s.pick(
            Index(f"(uchar)({a} + {25 * c})", 255),
            Index(f"({a} + {j}) & 31", 31),
            Index(f"{a} ^ {c}", a.high + c),
            Index(f"{a} / {c}", a.high // c),
        ),
        lambda: s.pick(j, Index(f"h % {11 * c}", 11 * c - 1)),
        strided,
        clamped,
        decomposed,
        gathered,
    )


def load(s: Scope, t: Type) -> str:
    at = index(s)
    if not t.is_vector or (t.width != 3 and s.chance(0.4)):
        return f"{s.draft.input(t, at.high + 1)}[{at}]"
    if s.chance(0.5):
        return f"vload{t.width}({at}, {s.draft.input(t.scalar, (at.high + 1) * t.width)})"
    return f"vload{t.width}(0, &{s.draft.input(t.scalar, at.high + t.width)}[{at}])"


def _owned_index(s: Scope) -> Index:
    """An index that is different for every work-item."""
    i, n = s.item, s.n
    stride = s.rng.randint(2, 4)
    factor = next(k for k in range(s.rng.randint(2, 20), 99) if math.gcd(k, n) == 1)
    return s.one_of(
        *[lambda: i] * 5,
        lambda: Index(f"{i} + {stride}", i.high + stride),
        lambda: Index(f"{i} * {stride} + 1", i.high * stride + 1),
        lambda: Index(f"n - 1 - {i}", i.high),
        lambda: Index(f"({i} * {factor} + {stride}) % n", i.high),
        lambda: Index(f"{s.draft.exact_input(INT, n, data.permutation)}[{i}]", i.high),
    )


def new_output(s: Scope, t: Type, *, aliased: bool = False) -> Output:
    """With `aliased`, the buffer is passed twice: stored through one name, loaded by the other."""
    at = _owned_index(s)
    by_element = t.width == 3 or (t.is_vector and s.chance(0.5))
    pointee = t.scalar if by_element else t
    buffer = Buffer(data.values(t), at.high + 1)
    target = s.draft.pointer("out", f"__global {pointee}", buffer)
    source = s.draft.pointer("same", f"__global const {pointee}", buffer) if aliased else target
    if by_element:
        return Output(
            t,
            f"vload{t.width}({at}, {source})",
            lambda text: f"vstore{t.width}({text}, {at}, {target});",
        )
    return Output(t, f"{source}[{at}]", lambda text: f"{target}[{at}] = {text};")
