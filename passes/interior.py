"""Removes the guards, clamps, wrap-arounds and carries that most of the NDRange never needs."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from .analysis.cfg import Cfg
from .analysis.integers import NEGATED, Affine, Integers, at_least_zero, limits
from .facts import Triple
from .ir.builder import Builder
from .ir.model import Const, Function, Inst, Param, Value, const, number
from .ir.types import I1, I32

_SAMPLES = 512
_LEAST_SHARE = 0.55  # of the NDRange, that has to stay inside
# Boxes in a row, whose ends go to the border. Aligned lanes share a quotient anyway, so gain less.
_SHORT_ROW, _ALIGNED_ROW = 5, 16
_CHOICES = {"llvm.smin": "sle", "llvm.smax": "sge", "llvm.umin": "ule", "llvm.umax": "uge"}

# Parameter names and their factors, then a constant. The sum is not negative inside.
Condition = tuple[tuple[tuple[str, int], ...], int]
# A sum of ids, and a divisor. Each stands for a parameter: the quotient at a box's first work-item.
Row = tuple[Condition, int]


class Interior:
    """Collects the conditions under which the folded function is right for a box of work-items.

    `typical` gives the extent of each id and a value for each unbound scalar. It only steers
    the choice of conditions, since the kernel tests them all. With `lanes`, which gives their
    dimension and count, a box may be assumed to lie in one row of a flat id.
    """

    def __init__(
        self, box: Triple, typical: Mapping[str, int], lanes: tuple[int, int] | None = None
    ) -> None:
        self.rows: dict[Row, str] = {}
        self._lanes = lanes
        self._tightest: dict[tuple[tuple[str, int], ...], int] = {}
        self._inside = np.ones(_SAMPLES, bool)
        self._box = {f"item{dim}": size for dim, size in enumerate(box)}
        self._samples = {name: np.full(_SAMPLES, float(value)) for name, value in typical.items()}
        random = np.random.default_rng(0)
        for name, extent in typical.items():
            if name.startswith(("item", "group")):
                size = self._box.get(name, 1)
                self._samples[name] = (
                    random.integers(0, max(extent // size, 1), _SAMPLES) * 1.0 * size
                )

    @property
    def conditions(self) -> list[Condition]:
        return list(self._tightest.items())

    def last_boxes(self, sizes: Sequence[int | None]) -> dict[int, int]:
        """Where the last box inside could start, in the dimensions where no box does start."""
        found = {}
        for dim, size in enumerate(sizes):
            name, box = f"item{dim}", self._box[f"item{dim}"]
            ends = [] if size is None else [size - box]
            for ((other, factor), *rest), constant in (c for c in self.conditions if c[0]):
                ends += [constant // -factor] if other == name and factor < 0 and not rest else []
            if (last := min(ends, default=0)) > 0 and last % box:
                found[dim] = last
        return found

    def fold(self, function: Function) -> bool:
        self._function, self._integers = function, Integers(Cfg(function))
        replaced: dict[Value, Value] = {}
        for block in function.blocks:
            scratch = Builder(Function([], []))
            for inst in block.insts:
                inst.args = [replaced.get(arg, arg) for arg in inst.args]
                if (simpler := self._simplify(scratch, inst)) is not None:
                    replaced[inst] = simpler
                scratch.block.insts.append(inst)
            block.insts = scratch.block.insts
        function.substitute(replaced)
        return bool(replaced)

    def _simplify(self, b: Builder, inst: Inst) -> Value | None:
        args = inst.args
        if inst.op == "select" and isinstance(args[0], Const) and args[0].type is I1:
            return args[1 if args[0].value else 2]
        if not args or args[0].type.kind != "int":
            return None
        if inst.op == "icmp" or inst.callee in _CHOICES:
            outcome = self._decide(_CHOICES.get(inst.callee, inst.detail), *args)
            if outcome is None:
                return None
            return const(I1, outcome) if inst.op == "icmp" else args[not outcome]
        if inst.callee == "llvm.usub.sat" and (above := self._decide("uge", *args)) is not None:
            return b.binary("sub", *args) if above else const(inst.type, 0)
        if inst.callee == "llvm.abs":
            positive = self._decide("sge", args[0], zero := const(inst.type, 0))
            return (
                None
                if positive is None
                else args[0]
                if positive
                else b.binary("sub", zero, args[0])
            )
        if inst.op == "zext":
            return self._widened(b, inst)
        period = (number(args[-1]) or 0) + (inst.op == "and")
        if period > 1 and (
            inst.op in ("urem", "srem") or (inst.op == "and" and period.bit_count() == 1)
        ):
            form = self._integers.form(args[0])
            for start in (0, period) if self._moves(form) else ():
                if start + period <= limits(inst.type.bits)[1] and self._assume(
                    form - start, form * -1 + (start + period - 1)
                ):
                    return b.binary("sub", args[0], start)
        return self._divided(b, inst)

    def _divided(self, b: Builder, inst: Inst) -> Value | None:
        value, by = inst.args[0], number(inst.args[-1]) or 0
        lengths = {
            "udiv": by,
            "urem": by,
            "lshr": 1 << by % 64,
            "and": (by + 1) * (not by & by + 1),
        }
        if not (row := self._row(value, length := lengths.get(inst.op, 0))):
            return None
        whole = b.resize(row, inst.type)
        if inst.op in ("udiv", "lshr"):
            return whole
        return b.binary("sub", value, b.binary("mul", whole, length))

    def _widened(self, b: Builder, cast: Inst) -> Value | None:
        """LLVM takes remainders in narrow types, which hides that a place in a row is linear."""
        form, bits = self._integers.form(cast.args[0]), cast.args[0].type.bits
        names = [term.name if isinstance(term, Param) else "" for term in form.terms]
        in_row = self._samples.keys() >= set(names) and any(n in self.rows.values() for n in names)
        if not (in_row and self._assume(form, form * -1 + limits(bits, signed=False)[1])):
            return None
        total: Value = const(cast.type, form.constant)
        for term, factor in form.terms.items():
            total = b.binary("add", total, b.binary("mul", b.resize(term, cast.type), factor))
        return total

    def _row(self, value: Value, length: int) -> Param | None:
        """`value // length`, where the whole box has the same."""
        if not (self._lanes and length > 1 and (form := self._integers.exact(value, signed=False))):
            return None
        dim, lanes = self._lanes
        if length < (_SHORT_ROW if length % lanes else _ALIGNED_ROW) * self._box[f"item{dim}"]:
            return None
        terms = tuple(sorted((getattr(term, "name", ""), by) for term, by in form.terms.items()))
        ids = all(name.startswith(("item", "group")) and by > 0 for name, by in terms)
        low, high = form.range(self._integers.range)
        if not (ids and f"item{dim}" in dict(terms) and 0 <= low <= high < 1 << 31):
            return None
        if name := self.rows.get(key := ((terms, form.constant), length)):
            return self._function.param(name)
        row = Param(I32, f"row{len(self.rows)}", limit=high // length + 1)
        self._samples[row.name] = self._sampled(terms, form.constant) // length
        if not self._assume(Affine({row: length}, length - 1) - form):
            return None
        self.rows[key] = row.name
        self._function.params.append(row)
        return row

    def _sampled(self, terms: Sequence[tuple[str, int]], constant: int) -> NDArray[np.float64]:
        return sum(
            (self._samples[name] * by for name, by in terms), np.full(_SAMPLES, 1.0 * constant)
        )

    def _moves(self, form: Affine) -> bool:
        names = (getattr(term, "name", "") for term in form.terms)
        return any(name.startswith(("item", "group", "row")) for name in names)

    def _decide(self, predicate: str, left: Value, right: Value) -> bool | None:
        forms = [self._integers.form(left), self._integers.form(right)]
        if predicate in ("eq", "ne") and getattr(left, "name", "").startswith(("order", "type")):
            same = self._assume(forms[0] - forms[1], forms[1] - forms[0])  # an image's format
            return predicate == "eq" if same else None
        if not self._moves(forms[0] - forms[1]):
            return None
        bits, tests = left.type.bits, {predicate: True, NEGATED[predicate]: False}
        if predicate in ("eq", "ne"):
            tests = dict.fromkeys(("slt", "sgt"), predicate == "ne")
        for test, outcome in tests.items():
            low, high = limits(bits, signed=test[0] == "s")
            # Unsigned, a form that is negative throughout stands for a large number.
            for lifts in ((0, 0), (0, 1), (1, 0), (1, 1)) if test[0] == "u" else ((0, 0),):
                sides = [form + (lift << bits) for form, lift in zip(forms, lifts, strict=True)]
                fitting = [each for side in sides for each in (side - low, side * -1 + high)]
                if self._assume(at_least_zero(test, *sides), *fitting):
                    return outcome
        return None

    def _assume(self, *forms: Affine) -> bool:
        inside, added = self._inside.copy(), []
        for form in forms:
            if form.range(self._integers.range)[0] >= 0:
                continue
            named = {
                term: factor
                for term, factor in form.terms.items()
                if isinstance(term, Param) and term.name in self._samples and term.type.bits <= 32
            }
            rest = form - Affine(dict(named.items()))
            terms = tuple(sorted((term.name, factor) for term, factor in named.items()))
            constant = rest.range(self._integers.range)[0]
            # The kernel evaluates the condition at the first work-item of the box, in 64 bits.
            constant += sum(min(factor, 0) * (self._box.get(n, 1) - 1) for n, factor in terms)
            if abs(constant) >> 60 or sum(abs(factor) for _, factor in terms) >> 29:
                return False
            inside &= self._sampled(terms, constant) >= 0
            added.append((terms, constant))
        if inside.mean() < _LEAST_SHARE:
            return False
        self._inside = inside
        for terms, constant in added:
            self._tightest[terms] = min(constant, self._tightest.get(terms, constant))
        return True
