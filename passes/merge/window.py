"""Reads scattered words as two vectors and a shuffle, where they lie close. A gather is slower."""

from ..ir.builder import Builder
from ..ir.model import Value, const
from ..ir.types import I32, Type

_WORD = 4


class Window:
    """The bytes between the first lane's word and the last one's, which are all in bounds."""

    def __init__(self, b: Builder, indices: Value) -> None:
        self.b, self.indices, self.lanes = b, indices, indices.type.count
        ends = b.extract(indices, 0), b.extract(indices, self.lanes - 1)
        self.low, high = (b.call(f"llvm.s{op}", ends[0].type, *ends) for op in ("min", "max"))
        most = const(high.type, _WORD * (2 * self.lanes - 1))
        span = b.call("llvm.umin", high.type, b.binary("sub", high, self.low), most)
        self.span = b.splat(span, self.lanes)
        self.places = b.binary("sub", indices, b.splat(self.low, self.lanes))
        self.fits = b.compare("ule", self.places, self.span)

    def within(self, size: int) -> Value:
        """The lanes that name a word of an array, and so need not be active to vouch for it."""
        b, indices = self.b, self.indices
        whole = b.compare("eq", b.binary("and", indices, _WORD - 1), const(indices.type, 0))
        return b.binary("and", whole, b.compare("ule", indices, const(indices.type, size - _WORD)))

    def load(self, type_: Type, base: Value) -> Value:
        b, halves, unit = self.b, [], self.low.type
        places = b.resize(b.binary("lshr", self.places, 2), type_.like(I32))
        picks = b.split(b.binary("and", places, self.lanes - 1))
        for start in (0, type_.size):
            own = b.pack([const(unit, start + _WORD * lane) for lane in range(self.lanes)])
            pointer = b.offset(b.offset(base, self.low), start)
            inside = b.compare("ule", own, self.span)
            loaded = b.call("lo.masked.load", type_, pointer, inside, const(I32, _WORD))
            halves.append(b.pack([b.extract(loaded, pick) for pick in picks]))
        return b.select(b.compare("ult", places, self.lanes), *halves)
