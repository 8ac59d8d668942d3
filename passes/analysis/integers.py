"""The affine form and the range of each integer."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from ..ir.model import FALSE, TRUE, Block, Inst, Param, Value, number, wrap
from ..ir.types import I1
from .cfg import Cfg, Loop

Range = tuple[int, int]  # inclusive, and signed
NEGATED = dict(eq="ne", slt="sge", sle="sgt", ult="uge", ule="ugt")
NEGATED |= {after: before for before, after in NEGATED.items()}


@dataclass(frozen=True)
class Affine:
    """`constant` plus a multiple of each term, a term being any value read as signed."""

    terms: Mapping[Value, int] = field(default_factory=dict)
    constant: int = 0

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.terms, self.constant + other)
        terms = dict(self.terms)
        for term, factor in other.terms.items():
            terms[term] = terms.get(term, 0) + factor
        return Affine({t: f for t, f in terms.items() if f}, self.constant + other.constant)

    def __mul__(self, by: int) -> Affine:
        return Affine({t: f * by for t, f in self.terms.items() if by}, self.constant * by)

    def __sub__(self, other: Affine | int) -> Affine:
        return self + other * -1

    def wrapped(self, bits: int) -> Affine:
        terms = {term: wrap(factor, bits) for term, factor in self.terms.items()}
        return Affine({t: f for t, f in terms.items() if f}, wrap(self.constant, bits))

    def range(self, of: Callable[[Value], Range]) -> Range:
        ends = [sorted(factor * end for end in of(term)) for term, factor in self.terms.items()]
        low, high = (self.constant + sum(pair[side] for pair in ends) for side in (0, 1))
        return low, high


@dataclass(frozen=True)
class Counter:
    """A loop's phi that starts at `start` and grows by `step`."""

    start: Value
    step: Affine


def limits(bits: int, signed: bool = True) -> Range:
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)


def at_least_zero(predicate: str, left: Affine, right: Affine) -> Affine:
    """The form that is not negative exactly where an ordering comparison holds."""
    difference = left - right if predicate[1] == "g" else right - left
    return difference - (predicate[2] == "t")


class Integers:
    def __init__(self, cfg: Cfg) -> None:
        self.cfg = cfg
        self._forms: dict[tuple[Value, int], Affine] = {}
        self._ranges: dict[Value, Range] = {}

    def fits(self, form: Affine, bounds: Range) -> bool:
        low, high = form.range(self.range)
        return bounds[0] <= low and high <= bounds[1]

    def form(self, value: Value, bits: int = 64) -> Affine:
        """A form that equals `value` in its low `bits` bits."""
        key = value, min(bits, value.type.bits)
        if key not in self._forms:
            self._forms[key] = (self._expand(*key) or Affine({value: 1})).wrapped(key[1])
        return self._forms[key]

    def exact(self, value: Value, signed: bool = True) -> Affine | None:
        """A form that equals `value` as a number."""
        form = self.form(value)
        if not form.terms:
            return form if signed else Affine({}, form.constant % (1 << value.type.bits))
        if self.fits(form, limits(value.type.bits, signed)):
            return form
        return Affine({value: 1}) if signed or self.range(value)[0] >= 0 else None

    def _expand(self, value: Value, bits: int) -> Affine | None:
        if (known := number(value)) is not None:
            return Affine({}, known)
        if not isinstance(value, Inst) or not value.args or value.args[0].type.kind != "int":
            return None
        op, first, second = value.op, value.args[0], number(value.args[-1])
        if op in ("trunc", "freeze") or (op in ("sext", "zext") and first.type.bits >= bits):
            return self.form(first, bits)
        if op in ("sext", "zext"):
            return self.exact(first, op == "sext" or "nneg" in value.flags)
        if op == "add" or "disjoint" in value.flags:
            return self.form(first, bits) + self.form(value.args[1], bits)
        if op == "sub":
            return self.form(first, bits) - self.form(value.args[1], bits)
        if second is None:
            return None
        if op == "mul" or (op == "shl" and 0 <= second < 64):
            return self.form(first, bits) * (second if op == "mul" else 1 << second)
        if op == "xor" and second == -1:
            return self.form(first, bits) * -1 - 1
        if op == "and" and wrap(second, bits) == -1:
            return self.form(first, bits)
        if op in ("ashr", "lshr") and 0 < second <= value.type.bits - bits:
            # LLVM writes a sign extension in place as two shifts.
            wide, unit = self.form(first, bits + second), 1 << second
            if all(factor % unit == 0 for factor in wide.terms.values()):
                terms = {term: factor // unit for term, factor in wide.terms.items()}
                return Affine(terms, wide.constant // unit)
        return None

    def range(self, value: Value) -> Range:
        if value not in self._ranges:
            self._ranges[value] = full = limits(value.type.bits)  # what a cycle sees
            low, high = self._bound(value) or full
            if full[0] <= low <= high <= full[1]:
                self._ranges[value] = low, high
        return self._ranges[value]

    def _bound(self, value: Value) -> Range | None:
        if (known := number(value)) is not None:
            return known, known
        if not isinstance(value, Inst):
            return (0, value.limit - 1) if isinstance(value, Param) and value.limit else None
        if value.op == "phi" and (counted := self._counter_range(value)):
            return counted
        if value.op in ("phi", "select"):
            lows, highs = zip(*map(self.range, value.args[value.op == "select" :]), strict=True)
            return min(lows), max(highs)
        form = self.form(value)
        if value not in form.terms and self.fits(form, limits(value.type.bits)):
            return form.range(self.range)
        if not value.args or any(arg.type.kind != "int" for arg in value.args):
            return None
        return self._without_overflow(value) if "nsw" in value.flags else self._operation(value)

    def _without_overflow(self, inst: Inst) -> Range | None:
        if inst.op not in ("add", "sub", "mul"):
            return None
        left, right = map(self.range, inst.args)
        ends = [{"add": a + b, "sub": a - b, "mul": a * b}[inst.op] for a in left for b in right]
        low, high = limits(inst.type.bits)
        return max(low, min(ends)), min(high, max(ends))

    def _operation(self, inst: Inst) -> Range | None:
        (a, b), (c, d) = self.range(inst.args[0]), self.range(inst.args[-1])
        if a < 0 and inst.op in ("zext", "lshr", "udiv"):
            a, b = limits(inst.args[0].type.bits, signed=False)
        match inst.callee or inst.op:
            case "zext":
                return a, b
            case "mul":
                return min(ends := (a * c, a * d, b * c, b * d)), max(ends)
            case "and" | "llvm.umin" if a >= 0 or c >= 0:
                return 0, min(high for low, high in ((a, b), (c, d)) if low >= 0)
            case "or" | "xor" if a >= 0 and c >= 0:
                return 0, (1 << max(b, d).bit_length()) - 1
            case "lshr" | "ashr" if 0 <= c <= d < 64:
                return min(a >> c, a >> d), max(b >> c, b >> d)
            case "udiv" | "sdiv" if a >= 0 and c > 0:
                return a // d, b // c
            case "urem" | "srem" if c > 0:
                return (1 - d if a < 0 and inst.op == "srem" else 0), d - 1
            case "llvm.smin":
                return min(a, c), min(b, d)
            case "llvm.smax":
                return max(a, c), max(b, d)
        return None

    def counter(self, phi: Value) -> Counter | None:
        if not isinstance(phi, Inst) or phi.op != "phi" or phi.type.kind != "int":
            return None
        loop = self.cfg.loop_of[self.cfg.homes[phi]]
        if loop.header is not self.cfg.homes[phi] or len(phi.args) != 2 or len(loop.latches) != 1:
            return None
        back = phi.blocks.index(loop.latches[0])
        step = self.form(phi.args[back]) - Affine({phi: 1})
        if any(self.cfg.homes.get(term) in loop.blocks for term in step.terms):
            return None
        return Counter(phi.args[1 - back], step)

    def continuation(self, loop: Loop) -> Iterator[tuple[str, Value, Value]]:
        """Comparisons that hold whenever `loop` goes round again."""
        if len(loop.latches) == 1:
            yield from edge_conditions(loop.latches[0], loop.header)

    def trips(self, loop: Loop) -> int | None:
        """A constant that the number of iterations cannot exceed."""
        for predicate, *sides in self.continuation(loop):
            moving, fixed = map(self.form, sides)
            if fixed.terms or list(moving.terms.values()) != [1]:
                continue
            counter = self.counter(next(iter(moving.terms)))
            start = number(counter.start) if counter else None
            if counter is None or start is None or counter.step.terms or predicate == "eq":
                continue
            first, step = start + moving.constant, counter.step.constant
            if count := _count(predicate, first, step, fixed.constant, sides[0].type.bits):
                return count
        return None

    def _counter_range(self, phi: Inst) -> Range | None:
        counter = self.counter(phi)
        if counter is None:
            return None
        loop = self.cfg.loop_of[self.cfg.homes[phi]]
        (low, high), (least, most) = self.range(counter.start), counter.step.range(self.range)
        if trips := self.trips(loop):
            return low + min(0, least) * (trips - 1), high + max(0, most) * (trips - 1)
        following = phi.args[phi.blocks.index(loop.latches[0])]
        checked = isinstance(following, Inst) and "nsw" in following.flags
        smallest, largest = limits(phi.type.bits)
        for predicate, left, right in self.continuation(loop):
            if least >= 0 and predicate[1:] == "lt" and left in (phi, following):
                lowest, limit = self.range(right)
                top = max(high, limit - 1 + (most if left is phi else 0))
                if (predicate == "slt" or min(low, lowest) >= 0) and top + most <= largest:
                    return low, top
        if checked and (least >= 0 or most <= 0):
            return (low, largest) if least >= 0 else (smallest, high)
        return None

    def conditions(self, block: Block) -> Iterator[Affine]:
        """Forms that are not negative wherever `block` runs."""
        for each in self.cfg.ancestors(block):
            if len(self.cfg.sources[each]) != 1:
                continue
            for predicate, *sides in edge_conditions(self.cfg.sources[each][0], each):
                left, right = (self.exact(side, predicate[0] != "u") for side in sides)
                # LLVM tests both ends of a range with one unsigned comparison.
                if predicate[:2] == "ul" and not left and self.range(sides[1])[0] >= 0:
                    left = self.exact(sides[0])
                    yield from filter(None, [left])
                if left and right and predicate == "eq":
                    yield from (left - right, right - left)
                elif left and right and predicate != "ne":
                    yield at_least_zero(predicate, left, right)

    def ranges_at(self, block: Block) -> Callable[[Value], Range]:
        """`range`, narrowed by the branches that lead to `block`."""
        narrowed: dict[Value, Range] = {}
        for form in self.conditions(block):
            if len(form.terms) == 1:
                ((term, factor),) = form.terms.items()
                low, high = narrowed.get(term) or self.range(term)
                edge = form.constant // abs(factor)
                narrowed[term] = (max(low, -edge), high) if factor > 0 else (low, min(high, edge))
        return lambda value: narrowed.get(value) or self.range(value)


def _count(predicate: str, first: int, step: int, bound: int, bits: int) -> int | None:
    """How many of first, first + step, ... are tested, up to the first that fails."""
    low, high = limits(bits)
    low = 0 if predicate[0] == "u" else low
    if not step or not low <= min(first, bound) <= max(first, bound) <= high:
        return None
    if predicate == "ne":
        whole, rest = divmod(bound - first, step)
        return whole + 1 if whole >= 0 and not rest else None
    values = range(first, high + 1 if step > 0 else low - 1, step)[: 1 << 32]

    def fails(value: int) -> bool:
        return at_least_zero(predicate, Affine({}, value), Affine({}, bound)).constant < 0

    index = 0 if fails(first) else bisect_left(values, True, key=fails)
    return index + 1 if index < len(values) else None


def edge_conditions(source: Block, target: Block) -> Iterator[tuple[str, Value, Value]]:
    end = source.end
    if end.op != "br" or len(set(end.blocks)) != 2:
        return
    holds, pending = end.blocks[0] is target, list(end.args)
    while pending:
        inst = pending.pop()
        if not isinstance(inst, Inst) or inst.type is not I1:
            continue
        if inst.op == "icmp" and inst.args[0].type.kind == "int":
            predicate, (left, right) = inst.detail if holds else NEGATED[inst.detail], inst.args
            yield predicate, left, right
            # LLVM writes `x == 0 && y == 0` as `(x | y) == 0`.
            if (predicate, number(right)) == ("eq", 0) and getattr(left, "op", "") == "or":
                yield from (("eq", part, right) for part in getattr(left, "args", ()))
        elif inst.op == ("and" if holds else "or"):
            pending += inst.args
        elif inst.op == "select" and inst.args[2 if holds else 1] == (FALSE if holds else TRUE):
            pending += inst.args[0], inst.args[1 if holds else 2]
