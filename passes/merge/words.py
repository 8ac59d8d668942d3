"""Moves neighbouring elements in one access. A GPU would move narrow ones apart, but for words."""

from collections.abc import Sequence
from functools import partial, reduce

from ..ir.builder import Builder
from ..ir.model import Inst, Value, const
from ..ir.types import I32, Type, vector


def _per_word(type_: Type, count: int) -> int:
    narrow = type_.kind == "int" and type_.bits in (8, 16) and count * type_.bits >= 32
    return 32 // type_.bits if narrow else 1


def join(b: Builder, parts: Sequence[Value]) -> Value:
    """As `b.pack`, but a vector that was only taken apart stands for itself."""
    picks = [p.args if isinstance(p, Inst) and p.op == "extractelement" else [p] for p in parts]
    whole = picks[0][0]
    same = picks == [[whole, const(I32, index)] for index in range(whole.type.count)]
    return whole if same else b.pack(parts)


def load(b: Builder, type_: Type, count: int, pointer: Value, align: int) -> list[Value]:
    parts = _per_word(type_, count)
    unit, count = I32 if parts > 1 else type_, count // parts
    words = b.split(b.load(vector(unit, count) if count > 1 else unit, pointer, align))
    if parts == 1:
        return words
    shifts = range(0, 32, type_.bits)
    return [b.resize(b.binary("lshr", word, shift), type_) for word in words for shift in shifts]


def store(b: Builder, values: Sequence[Value], pointer: Value, align: int) -> None:
    type_ = values[0].type
    if (parts := _per_word(type_, len(values))) > 1:
        placed = [
            b.binary("shl", b.resize(value, I32, signed=False), index % parts * type_.bits)
            for index, value in enumerate(values)
        ]
        starts = range(0, len(values), parts)
        values = [reduce(partial(b.binary, "or"), placed[at : at + parts]) for at in starts]
    b.store(join(b, values), pointer, align)
