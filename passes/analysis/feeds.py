"""The loads of a long loop whose addresses a whole work-group can work out ahead of time."""

from dataclasses import dataclass

from ..addresses import address_of
from ..ir.model import Function, Inst, Param
from ..ir.types import CONSTANT, GLOBAL, Type
from .cfg import Loop
from .integers import Affine, Integers
from .memory import written


@dataclass(frozen=True)
class Feed:
    """In bytes: `constant`, a multiple of each parameter in `terms`, and `step` for each turn."""

    base: str
    type: Type
    align: int
    index_type: Type
    terms: tuple[tuple[str, int], ...]
    constant: int
    step: int

    def stride(self, dim: int) -> int:
        return dict(self.terms).get(f"item{dim}", 0)

    @property
    def dims(self) -> tuple[int, ...]:
        return tuple(dim for dim in range(3) if self.stride(dim))


@dataclass(frozen=True)
class FedLoop:
    loop: Loop
    trips: int  # exactly
    feeds: dict[Inst, Feed]


def fed_loops(function: Function, integers: Integers) -> list[FedLoop]:
    """The outermost loops that have feeds, the longest first. The function must be flattened."""
    outputs, found = written(function), []
    for loop in integers.cfg.top.children:
        if not (trips := _exact_trips(integers, loop)):
            continue
        always = (b for b in integers.cfg.ancestors(loop.latches[0]) if b in loop.blocks)
        loads = (i for block in always for i in block.insts if i.op == "load" and not i.flags)
        feeds = {
            load: feed
            for load in loads
            if address_of(load.args[0]).base not in outputs
            and (feed := _feed(integers, loop, load))
        }
        found += [FedLoop(loop, trips, feeds)] if feeds else []
    return sorted(found, key=lambda each: -each.trips * len(each.feeds))


def _exact_trips(integers: Integers, loop: Loop) -> int:
    exiting = [block for block in loop.blocks if set(block.end.blocks) - loop.blocks]
    test = exiting[0].end.args[0] if len(exiting) == 1 and exiting == loop.latches else None
    return (isinstance(test, Inst) and test.op == "icmp" and integers.trips(loop)) or 0


def _feed(integers: Integers, loop: Loop, load: Inst) -> Feed | None:
    address = address_of(load.args[0])
    base, index = address.base, address.index
    if not (isinstance(base, Param) and base.noalias and base.type.space in (GLOBAL, CONSTANT)):
        return None
    form, step = integers.form(index) + address.constant, 0
    for phi in loop.header.phis:
        if factor := form.terms.get(phi, 0):
            counter = integers.counter(phi)
            if counter is None or counter.step.terms or not _never_wraps(integers, phi, index.type):
                return None
            form += (integers.form(counter.start) - Affine({phi: 1})) * factor
            step += counter.step.constant * factor
    named = {term.name: f for term, f in form.terms.items() if isinstance(term, Param)}
    if not step or len(named) < len(form.terms) or load.type.bits != 8 * load.type.size:
        return None
    terms, align = tuple(sorted(named.items())), min(load.align, load.type.size)
    feed = Feed(base.name, load.type, align, index.type, terms, form.constant, step)
    # With two ids in its address, no other work-item would read the same element.
    return feed if len(feed.dims) <= 1 else None


def _never_wraps(integers: Integers, phi: Inst, index_type: Type) -> bool:
    """A counter as wide as the index may wrap, since the index then does too."""
    counter = integers.counter(phi)
    if counter is None or phi.type.bits >= index_type.bits:
        return counter is not None
    half = 1 << phi.type.bits - 2
    return all(
        integers.fits(form, (-half, half))
        for form in (Affine({phi: 1}), integers.form(counter.start))
    )
