"""Gives each iteration of a grid-stride loop a work-item of its own."""

from .analysis.cfg import Cfg, Loop
from .analysis.integers import Affine, Integers, edge_conditions
from .analysis.memory import accesses
from .facts import ITEM_LIMIT, Facts
from .ir.builder import Builder
from .ir.builtins import Effect, effect
from .ir.model import Block, Function, Inst, Param, Value
from .ir.rewrite import backward_slice, remove_unused, rewrite, sort_blocks
from .ir.types import VOID

# A constant, plus the argument of this name if there is one.
Extent = tuple[int, str | None]


def regrid(function: Function, facts: Facts) -> Extent | None:
    """Rewrite `for (i = id; i < n; i += size) body` as `body`, and return the new size.

    The function must be in LCSSA form. Whether the iterations are independent is left to the
    analysis of races. Returns None, with the function unchanged, if it has another shape.
    """
    cfg = Cfg(function)
    if len(facts.global_size) != 1 or len(cfg.top.children) != 1 or not cfg.reducible:
        return None
    (loop,), integers, item = cfg.top.children, Integers(cfg), function.param("item0")
    size = facts.global_size[0]
    step = Affine({}, size) if size else Affine({function.param("size0"): 1})
    if len(loop.header.phis) != 1 or len(loop.exits) != 1:
        return None
    (phi,) = loop.header.phis
    if not (counter := integers.counter(phi)) or counter.step != step:
        return None
    start, latch = integers.form(counter.start), loop.latches[0]
    following = integers.form(phi.args[phi.blocks.index(latch)])
    end = _end(integers, latch, loop.header, following)
    if end is None or start.terms != {item: 1} or start.constant < 0 or phi.type.bits < 32:
        return None
    guards = [
        block
        for block in cfg.ancestors(cfg.idom[loop.header])
        if any(_end(integers, block, target, start) == end for target in block.end.blocks)
    ]
    if not (guards or start.range(integers.range)[1] < end.range(integers.range)[0]):
        return None
    if not _only_iterates(function, cfg, loop, phi, [*guards, latch]):
        return None
    if not _fits(integers, loop, phi, end, facts):
        return None
    for block in guards:
        taken = next(t for t in block.end.blocks if _end(integers, block, t, start) == end)
        block.insts[-1] = Inst(VOID, "br", [], blocks=[taken])
    latch.insts[-1] = Inst(VOID, "br", [], blocks=list(loop.exits))
    sort_blocks(function)

    def visit(b: Builder, inst: Inst) -> Value | None:
        return b.binary("add", b.resize(item, phi.type), start.constant) if inst is phi else None

    rewrite(function, visit)
    remove_unused(function)
    count = end.constant - start.constant
    item.limit = ITEM_LIMIT if end.terms else max(count, 2)
    return count, next((term.name for term in end.terms if isinstance(term, Param)), None)


def _end(integers: Integers, source: Block, target: Block, counter: Affine) -> Affine | None:
    """The `n` of an edge that is taken exactly when `counter < n`."""
    test = source.end.args[0] if source.end.args else None
    if not isinstance(test, Inst) or test.op != "icmp":
        return None
    for predicate, *sides in edge_conditions(source, target):
        low, high = map(integers.form, sides if predicate[1] == "l" else sides[::-1])
        shift = counter - low
        if (
            predicate[1] in "lg"
            and not shift.terms
            and (predicate[0] == "s" or shift.constant == 0 or _not_negative(integers, low, high))
        ):
            return high + shift + (predicate[2] == "e")
    return None


def _not_negative(integers: Integers, *forms: Affine) -> bool:
    return all(form.range(integers.range)[0] >= 0 for form in forms)


def _only_iterates(function: Function, cfg: Cfg, loop: Loop, phi: Inst, tests: list[Block]) -> bool:
    """Whether all the work is in the loop, and none of it depends on who does an iteration."""
    exiting = [block for block in loop.blocks if set(block.end.blocks) - loop.blocks]
    working = [inst for inst in function.insts() if effect(inst) not in (Effect.NONE, Effect.READS)]
    if exiting != loop.latches or any(cfg.homes[inst] not in loop.blocks for inst in working):
        return False
    operands, phi.args = phi.args, []
    inputs = backward_slice([*working, *(block.end for block in cfg.order if block not in tests)])
    phi.args = operands
    return inputs.isdisjoint({function.param("item0"), function.param("size0")})


def _fits(integers: Integers, loop: Loop, phi: Inst, end: Affine, facts: Facts) -> bool:
    """Whether the count is one that ids can hold. An unknown one must index a small buffer."""
    if not end.terms:
        return 0 < end.constant < ITEM_LIMIT
    (term, factor), *others = end.terms.items()
    if others or factor != 1 or not isinstance(term, Param) or not term.name.startswith("a"):
        return False
    always = (each for each in integers.cfg.ancestors(loop.latches[0]) if each in loop.blocks)
    pointers = (a.address for block in always for inst in block.insts for a in accesses(inst))
    steps = (p.args[1] for p in pointers if isinstance(p, Inst) and p.op == "offset")
    small = all(each.small for each in facts.pointers)
    return small and any(phi in integers.form(index, 32).terms for index in steps)
