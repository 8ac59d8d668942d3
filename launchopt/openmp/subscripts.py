"""Addresses and loop bounds as polynomials in the words and the loop counters.

Sizes are not known until the launch, so the affine forms of `passes` do not reach far enough.
"""

from collections import defaultdict
from dataclasses import dataclass

from ..passes.analysis.cfg import Cfg, Loop
from ..passes.analysis.integers import NEGATED
from ..passes.analysis.memory import all_accesses
from ..passes.ir.builtins import Effect, effect
from ..passes.ir.model import Function, Inst, Param, Value, number
from .body import tops
from .plan import COUNT, FIRST, Counter, Polynomial

ONE: Polynomial = (((), 1),)
CHANGING = -1  # stands among the counters that a symbol depends on, if anything else changes it


def _collect(terms: list[tuple[tuple[str, ...], int]]) -> Polynomial:
    total: dict[tuple[str, ...], int] = defaultdict(int)
    for symbols, factor in terms:
        total[tuple(sorted(symbols))] += factor
    return tuple(sorted(item for item in total.items() if item[1]))


def add(left: Polynomial, right: Polynomial, factor: int = 1) -> Polynomial:
    return _collect([*left, *((symbols, each * factor) for symbols, each in right)])


def multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    return _collect([(a + b, m * n) for a, m in left for b, n in right])


def symbol(name: str) -> Polynomial:
    return (((name,), 1),)


def symbols(polynomial: Polynomial) -> set[str]:
    return {name for names, _ in polynomial for name in names}


@dataclass(frozen=True)
class Induction:
    """A phi that grows by `sign * step` each time round."""

    start: Value
    step: Value
    sign: int


class Subscripts:
    def __init__(self, function: Function) -> None:
        self.cfg = Cfg(function)
        self.numbers = {loop: index for index, loop in enumerate(self.cfg.loops, 1)}
        self.written = {top for a in all_accesses(function) if a.writes for top in tops(a.address)}
        self.depends: dict[str, frozenset[int]] = {}
        self.quotients: list[tuple[Polynomial, Polynomial]] = []
        self._values: dict[Value, Polynomial] = {}
        self._unknowns: dict[object, str] = {}
        for inst in function.insts():  # in order, so that recursion stays shallow
            self.of(inst)
        unknown = Counter(symbol("x"), ONE)
        self.counted = {loop: each for loop in self.cfg.loops if (each := self._count(loop))}
        self.counters = [Counter(symbol(f"w{COUNT}"), ONE)]
        self.counters += (self.counted.get(loop, unknown) for loop in self.cfg.loops)

    def dependence(self, polynomial: Polynomial) -> set[int]:
        """The counters that can change its value."""
        found: set[int] = set()
        for name in symbols(polynomial):
            found |= {int(name[1:])} if name[0] == "t" else self.depends.get(name, set())
        return found

    def of(self, value: Value) -> Polynomial:
        if value not in self._values:
            found = self._expand(value)
            self._values[value] = (
                self._unknown(value) if found is None or len(found) > 64 else found
            )
        return self._values[value]

    def _unknown(self, value: Value) -> Polynomial:
        """Equal operations on equal operands get one symbol."""
        key: object = value
        depends = {CHANGING}
        if isinstance(value, Inst) and value.op != "phi":
            steady = value.op == "load" and not tops(value.args[0]) & self.written
            if steady or (effect(value) is Effect.NONE and value.op != "alloca"):
                operands = tuple(map(self.of, value.args))
                key = value.op, value.type, value.detail, operands
                depends = {each for operand in operands for each in self.dependence(operand)}
        elif not isinstance(value, Inst):
            depends = set()
        name = self._unknowns.setdefault(key, f"x{len(self._unknowns)}")
        self.depends[name] = frozenset(depends)
        return symbol(name)

    def _expand(self, value: Value) -> Polynomial | None:
        if (known := number(value)) is not None:
            return add((), ONE, known)
        if isinstance(value, Param) and value.name == "iteration":
            return add(symbol(f"w{FIRST}"), symbol("t0"))
        if isinstance(value, Param):
            return symbol(value.name) if value.type.kind == "int" else None
        if not isinstance(value, Inst) or value.type.kind != "int":
            return None
        if value.op == "phi":
            loop, found = self.cfg.loop_of[self.cfg.homes[value]], self.induction(value)
            if found is None:
                return None
            grown = multiply(self.of(found.step), symbol(f"t{self.numbers[loop]}"))
            return add(self.of(found.start), grown, found.sign)
        if value.op == "sext" or "nneg" in value.flags:
            return self.of(value.args[0])
        if value.op in ("add", "sub", "mul") and _exact(value):
            left, right = map(self.of, value.args)
            return (
                multiply(left, right)
                if value.op == "mul"
                else add(left, right, 1 if value.op == "add" else -1)
            )
        if value.op == "sdiv":
            left, right = map(self.of, value.args)
            if all(name[0] in "wq" for name in symbols(left) | symbols(right)):
                self.quotients += [(left, right)] * ((left, right) not in self.quotients)
                return symbol(f"q{self.quotients.index((left, right))}")
        return None

    def induction(self, phi: Inst) -> Induction | None:
        loop = self.cfg.loop_of[self.cfg.homes[phi]]
        if loop.header is not self.cfg.homes[phi] or len(phi.args) != 2 or len(loop.latches) != 1:
            return None
        back = phi.blocks.index(loop.latches[0])
        grown = phi.args[back]
        if not isinstance(grown, Inst) or grown.op not in ("add", "sub") or not _exact(grown):
            return None
        if grown.args[0] is not phi or self.cfg.homes.get(grown.args[1]) in loop.blocks:
            return None
        return Induction(phi.args[1 - back], grown.args[1], 1 if grown.op == "add" else -1)

    def _count(self, loop: Loop) -> Counter | None:
        """For a loop that tests a counter against a fixed bound before each iteration."""
        end, own = loop.header.end, f"t{self.numbers[loop]}"
        test = end.args[0] if end.op == "br" and end.args else None
        if not isinstance(test, Inst) or test.op != "icmp" or test.args[0].type.kind != "int":
            return None
        if sum(target in loop.blocks for target in end.blocks) != 1:
            return None
        predicate = test.detail if end.blocks[0] in loop.blocks else NEGATED[test.detail]
        if predicate in ("eq", "ne") or (
            predicate[0] == "u" and (predicate, test.args[0].type.bits) != ("ult", 64)
        ):
            return None
        left, right = map(self.of, test.args[:: 1 if predicate[1] == "l" else -1])
        room = add(
            add(right, left, -1), ONE, predicate[2] == "e"
        )  # it goes on while this is positive
        span = tuple(term for term in room if own not in term[0])
        step = _collect(
            [(tuple(n for n in names if n != own), -f) for names, f in room if own in names]
        )
        if not step or self.dependence(add(span, step)) & {CHANGING, self.numbers[loop]}:
            return None
        return Counter(span, step)

    def path(self, address: Value) -> tuple[Value, tuple[Polynomial, ...]] | None:
        """The pointer that it starts from, and the offset at each level of pointers."""
        offset: Polynomial = ()
        while isinstance(address, Inst) and address.op == "offset":
            offset = add(offset, self.of(address.args[1]), address.detail)
            address = address.args[0]
        if isinstance(address, Inst) and address.op == "load":
            above = self.path(address.args[0])
            return above and (above[0], (*above[1], offset))
        plain = isinstance(address, Param) or (isinstance(address, Inst) and address.op == "alloca")
        return (address, (offset,)) if plain else None


def _exact(inst: Inst) -> bool:
    """Signed arithmetic may not overflow in C, and 64 bits wrap only as addresses do.

    Nor does `start + iteration * step`, which clang works out unsigned.
    """
    product = inst if inst.op == "mul" else inst.args[1]
    scaled = product.args[0] if isinstance(product, Inst) and product.op == "mul" else None
    counts = isinstance(scaled, Param) and scaled.name == "iteration"
    return counts or "nsw" in inst.flags or inst.type.bits == 64
