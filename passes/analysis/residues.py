"""What integers are known to leave when divided by a power of two."""

from collections.abc import Mapping
from math import gcd

from ..ir.model import Inst, Value, number
from .integers import Integers

_MODULUS = 1 << 12  # alignment is not tracked beyond this


class Residues:
    """`multiples` gives a factor of some parameters."""

    def __init__(self, integers: Integers, multiples: Mapping[Value, int]) -> None:
        self.integers = integers
        self._known = {value: (factor & -factor, 0) for value, factor in multiples.items()}

    def __getitem__(self, value: Value) -> tuple[int, int]:
        """A power of two, and what `value` leaves of it."""
        if value not in self._known:
            self._known[value] = 1, 0  # what a cycle sees
            form = self.integers.form(value)
            modulus, remainder = min(_MODULUS, 1 << value.type.bits), form.constant
            for term, factor in form.terms.items():
                known, left = self._of_term(value) if term is value else self[term]
                modulus, remainder = gcd(modulus, known * factor), remainder + left * factor
            self._known[value] = modulus, remainder % modulus
        return self._known[value]

    def _of_term(self, term: Value) -> tuple[int, int]:
        if counter := self.integers.counter(term):
            modulus, remainder = self[counter.start]
            parts = (f * gcd(*self[t]) for t, f in counter.step.terms.items())
            return gcd(modulus, counter.step.constant, *parts), remainder
        if not isinstance(term, Inst) or term.op not in ("and", "urem", "mul", "zext", "sext"):
            return 1, 0
        (modulus, remainder), by = self[term.args[0]], number(term.args[-1])
        if term.op == "mul":
            return gcd(modulus, remainder) * gcd(*self[term.args[1]]), 0
        if term.op == "and":
            return (max(modulus, by & -by), remainder & by) if by is not None else (1, 0)
        return gcd(modulus, by or 1) if term.op == "urem" else modulus, remainder
