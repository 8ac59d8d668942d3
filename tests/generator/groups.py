"""Work-items that cooperate through local memory.

These statements need `lid`, the linear local id, and `size`, the work-items in a group. Every
work-item must reach them. Each has a tile of its own, which it writes before it reads.
No barrier stands under an `if`, even a uniform one, because PoCL miscompiles what follows it.
"""

from dataclasses import replace

from .case import Local
from .control import statements
from .datatypes import UINT, Type
from .draft import Index, Scope, block
from .expressions import value, wrapping
from .updates import absorb, mix, without_floats

BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


def cooperation(s: Scope, size: int) -> list[str]:
    return s.pick(_reduction, _exchange, _staged_loop, _scan, _histogram)(s, size)


def _tile(s: Scope, t: Type, length: int) -> str:
    if s.chance(0.4):
        return s.draft.pointer("tile", f"__local {t}", Local(length * t.dtype.itemsize))
    name = s.draft.fresh("tile")
    s.draft.kernel_scope.append(f"__local {t} {name}[{length}];")
    return name


def _sum(t: Type, a: str, b: str) -> str:
    return f"{a} + {b}" if t.is_float else wrapping(t, a, "+", b)


def _reduction(s: Scope, size: int) -> list[str]:
    t, j = s.scalar_type(), s.draft.fresh("j")
    tile = _tile(s, t, size)
    half = 1 << max((size - 1).bit_length() - 1, 0)
    header, active = s.pick(
        (f"for (int {j} = {half}; {j} > 0; {j} >>= 1)", f"lid < {j}"),
        (f"for (int {j} = 1; {j} < size; {j} *= 2)", f"lid % (2 * {j}) == 0"),
    )
    total = _sum(t, f"{tile}[lid]", f"{tile}[lid + {j}]")
    step = f"if ({active} && lid + {j} < size) {tile}[lid] = {total};"
    return [
        f"{tile}[lid] = {value(s, t, 1)};",
        BARRIER,
        *block(header, [step, BARRIER]),
        s.pick("", "if (lid == 0) ") + absorb(s, f"{tile}[0]", t),
    ]


def _exchange(s: Scope, size: int) -> list[str]:
    t = s.scalar_type()
    tile = _tile(s, t, size)
    guard, at = s.pick(
        ("", "(lid + 1) % size"),
        ("", "size - 1 - lid"),
        ("", "h % size"),
        ("if (lid > 0) ", "lid - 1"),
        ("if ((lid ^ 1) < size) ", "lid ^ 1"),
    )
    lines = [
        f"{tile}[lid] = {value(without_floats(s), t, 1)};",
        BARRIER,
        guard + absorb(s, f"{tile}[{at}]", t),
    ]
    if s.chance(0.5):
        return lines
    j, rounds = s.draft.fresh("j"), s.draft.constant(s.rng.randint(2, 4))
    return block(f"for (int {j} = 0; {j} < {rounds}; {j}++)", [*lines, BARRIER])


def _staged_loop(s: Scope, size: int) -> list[str]:
    """The shape of a tiled matrix product: stage, wait, read what the others staged, wait."""
    t, j, k = s.scalar_type(), s.draft.fresh("j"), s.draft.fresh("j")
    tile, rounds = _tile(s, t, size), s.draft.constant(s.rng.randint(2, 4))
    inner = replace(s.loop(Index(j, rounds.high - 1, uniform=True), rounds.high), jumps=())
    reads = s.rng.randint(1, min(size, 8))
    at = s.pick(k, f"(lid + {k}) % size")
    body = [
        f"{tile}[lid] = {value(without_floats(inner), t, 1)};",
        BARRIER,
        f"for (int {k} = 0; {k} < {reads}; {k}++) {absorb(s, f'{tile}[{at}]', t)}",
        *statements(inner, s.rng.randint(0, 1)),
        BARRIER,
    ]
    return block(f"for (int {j} = 0; {j} < {rounds}; {j}++)", body)


def _scan(s: Scope, size: int) -> list[str]:
    """Carries a private value across a barrier."""
    t, j = s.scalar_type(), s.draft.fresh("j")
    tile = _tile(s, t, size)
    body = [
        f"{t} left = lid >= {j} ? {tile}[lid - {j}] : 0;",
        BARRIER,
        f"{tile}[lid] = {_sum(t, f'{tile}[lid]', 'left')};",
        BARRIER,
    ]
    return [
        f"{tile}[lid] = {value(s, t, 1)};",
        BARRIER,
        *block(f"for (int {j} = 1; {j} < size; {j} <<= 1)", body),
        absorb(s, f"{tile}[lid]", t),
    ]


def _histogram(s: Scope, size: int) -> list[str]:
    j, bins = s.draft.fresh("j"), s.pick(3, 16, 37)
    tile = _tile(s, UINT, bins)
    return [
        f"for (int {j} = lid; {j} < {bins}; {j} += size) {tile}[{j}] = 0;",
        BARRIER,
        f"atomic_{s.pick('add', 'max', 'xor')}(&{tile}[h % {bins}], {value(s, UINT, 1)});",
        BARRIER,
        mix(s, f"{tile}[lid % {bins}]"),
    ]
