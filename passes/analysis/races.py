"""Whether work-items may pass data to each other, which fixes the order that they run in."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from ..addresses import address_of
from ..errors import Declined
from ..facts import Facts
from ..ir.builtins import Effect, builtin, effect
from ..ir.model import Block, Function, Inst, Param, Value
from ..ir.rewrite import backward_slice, roots
from ..ir.types import CONSTANT, PRIVATE
from .cfg import Cfg
from .integers import Affine, Integers, Range
from .memory import Access, accesses, written
from .simulate import collide

_PAIR_LIMIT = 20_000
_SEARCH_LIMIT = 2_000


def require_independence(function: Function, facts: Facts, writes_too: bool = False) -> None:
    """Decline unless no work-item reads what another writes without a barrier between them.

    The function must be flattened. Stores alone pass no data, so they may overlap, unless
    `writes_too`: iterations that were one work-item's had an order.
    """
    used = {arg for inst in function.insts() for arg in inst.args}
    for inst in function.insts():
        if effect(inst) is Effect.ORDERED:
            what = f"calls {builtin(inst.callee).name}" if inst.callee else "uses volatile memory"
            raise Declined(f"it {what}, so the order of its work-items matters")
        if effect(inst) is Effect.ATOMIC and inst in used:
            raise Declined(
                "it uses the result of an atomic, so the order of its work-items matters"
            )
    prover = _Prover(function, facts)
    doubtful = set()
    for count, (store, load) in enumerate(_pairs(prover.cfg, facts, writes_too)):
        if count > _PAIR_LIMIT or not prover.apart(store, load):
            if writes_too and load.writes:
                raise Declined("its iterations may write the same place")
            if store.size and load.size and _base(store) is not _base(load):
                raise Declined("it reads and writes buffers that overlap")
            doubtful |= {store, load}
    if doubtful and collide(function, prover.cfg, doubtful):
        raise Declined("its work-items may pass data to each other without a barrier")


def _base(access: Access) -> Value:
    return address_of(access.address).base


def _memory(root: Value, facts: Facts) -> object:
    """Equal for arguments that may overlap."""
    name = getattr(root, "name", "")
    return next((fact.group for fact in facts.pointers if name == f"a{fact.index}"), root)


def _pairs(cfg: Cfg, facts: Facts, writes_too: bool) -> Iterator[tuple[Access, Access]]:
    """Writes and reads of memory that may be the same, with no barrier between them."""
    seen = set()
    for interval in _intervals(cfg):
        sharing: dict[object, list[Access]] = defaultdict(list)
        for access in interval:
            for root in roots(access.address):
                if root.type.space not in (PRIVATE, CONSTANT) or root.type.kind == "opaque":
                    sharing[_memory(root, facts)].append(access)
        for touched in sharing.values():
            writes, reads = [a for a in touched if a.writes], [a for a in touched if a.reads]
            for pair in product(writes, touched if writes_too else reads):
                if pair not in seen and any(effect(a.inst) is not Effect.ATOMIC for a in pair):
                    seen.add(pair)
                    yield pair


def _intervals(cfg: Cfg) -> Iterator[list[Access]]:
    """The accesses that can follow the entry, or one barrier, ahead of the next barrier."""
    barriers = [
        (block, index + 1)
        for block in cfg.order
        for index, inst in enumerate(block.insts)
        if effect(inst) is Effect.BARRIER
    ]
    for start in [(cfg.order[0], 0), *barriers]:
        found: list[Access] = []
        pending: list[tuple[Block, int]] = [start]
        entered = set()
        while pending:
            block, index = pending.pop()
            for inst in block.insts[index:]:
                if effect(inst) is Effect.BARRIER:
                    break
                found += accesses(inst)
            else:
                pending += [(target, 0) for target in block.end.blocks if target not in entered]
                entered.update(block.end.blocks)
        yield found


class _Prover:
    def __init__(self, function: Function, facts: Facts) -> None:
        self.facts, self.written = facts, {_memory(root, facts) for root in written(function)}
        self.cfg = Cfg(function)
        self.integers = Integers(self.cfg)
        self.items = [p for p in function.params if p.name.startswith("item") and p.limit > 1]
        self._terms: dict[Access, tuple[Affine, dict[Value, Range]]] = {}

    def _invariant(self, term: Value) -> bool:
        """Whether all the work-items that a plan can merge share one value of `term`."""
        return not any(
            value in self.items or self._varies(value) for value in backward_slice([term])
        )

    def _varies(self, value: Value) -> bool:
        """Whether it can differ although its operands do not."""
        if isinstance(value, Inst) and value.op == "load":
            return any(
                not isinstance(root, Param) or _memory(root, self.facts) in self.written
                for root in roots(value.args[0])
            )
        return isinstance(value, Inst) and value.op in ("phi", "call")

    def _expanded(self, access: Access) -> tuple[Affine, dict[Value, Range]]:
        """The address, with each loop counter standing for the number of its iteration."""
        if access not in self._terms:
            address, integers = address_of(access.address), self.integers
            pending = integers.form(address.index) + address.constant
            narrowed = integers.ranges_at(self.cfg.homes[access.inst])
            done, ranges = Affine(), {}
            while pending.terms:
                term, factor = next(iter(pending.terms.items()))
                pending -= Affine({term: factor})
                counter, (low, high) = integers.counter(term), narrowed(term)
                ranges[term] = low, high
                start = counter and integers.form(counter.start)
                if counter and start and start.terms and not counter.step.terms:
                    step = counter.step.constant
                    ranges[term] = 0, (high - low) // max(abs(step), 1)
                    pending, factor = pending + start * factor, factor * step
                done += Affine({term: factor})
            ranges |= {item: narrowed(item) for item in self.items}
            self._terms[access] = done + pending.constant, ranges
        return self._terms[access]

    def apart(self, store: Access, load: Access) -> bool:
        if not (store.size and load.size):
            return False
        if _base(store) is not _base(load):
            return False
        (left, lefts), (right, rights) = self._expanded(store), self._expanded(load)
        if left == right and store.size == load.size and self._own_cell(left):
            return True
        unknowns: list[tuple[int, Range, bool]] = []  # factor, range, whether it tells items apart
        for term in {*left.terms, *right.terms, *self.items}:
            mine, theirs = left.terms.get(term, 0), right.terms.get(term, 0)
            if mine == theirs and term in self.items:
                (a, b), (c, d) = lefts[term], rights[term]
                unknowns.append((mine, (a - d, b - c), True))
            elif mine != theirs or not self._invariant(term):
                unknowns += [(mine, lefts[term], False)] if mine else []
                unknowns += [(-theirs, rights[term], False)] if theirs else []
        gap = right.constant - left.constant
        distinct = sum(tells for *_, tells in unknowns) < len(self.items)
        return not solvable(unknowns, gap - store.size + 1, gap + load.size - 1, distinct)

    def _own_cell(self, form: Affine) -> bool:
        """The index `x + y * pitch`, where the pitch is not bound, names a work-item's own cell."""
        products = [t for t in form.terms if t not in self.items and not self._invariant(t)]
        parts = backward_slice(products)
        plain = ("add", "sub", "mul", "shl", "sext", "zext", "trunc")
        return (
            bool(products)
            and all(not isinstance(part, Inst) or part.op in plain for part in parts)
            and any(isinstance(part, Param) and part not in self.items for part in parts)
            and parts.union(form.terms).issuperset(self.items)
        )


def solvable(unknowns: list[tuple[int, Range, bool]], low: int, high: int, distinct: bool) -> bool:
    """Whether the sum can fall in [low, high] with some telling unknown other than zero."""
    merged: dict[tuple[int, int], Range] = {}
    for index, (factor, (a, b), tells) in enumerate(unknowns):
        a, b = (a, b) if factor >= 0 else (-b, -a)
        c, d = merged.get(key := (abs(factor), index + 1 if tells else 0), (0, 0))
        merged[key] = a + c, b + d
    order = sorted(merged.items(), reverse=True)
    budget = _SEARCH_LIMIT

    def search(index: int, low: int, high: int, distinct: bool) -> bool:
        nonlocal budget
        if index == len(order):
            return distinct and low <= 0 <= high
        ((factor, tells), (a, b)), rest = order[index], order[index + 1 :]
        least, most = (sum(f * ends[side] for (f, _), ends in rest) for side in (0, 1))
        if factor:
            a, b = max(a, -((most - low) // factor)), min(b, (high - least) // factor)
        for value in range(a, b + 1):
            budget -= 1
            shift, differs = factor * value, distinct or bool(tells and value)
            if budget < 0 or search(index + 1, low - shift, high - shift, differs):
                return True
        return False

    return search(0, low, high, distinct)
