"""What the runtime and the search need to know about a kernel."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, repeat

from ..history import Parameter
from ..passes.addresses import address_of
from ..passes.analysis.feeds import Feed, fed_loops
from ..passes.analysis.memory import all_accesses, is_known
from ..passes.analysis.relevance import binding_pays, steering
from ..passes.analysis.shapes import LANES, Shapes
from ..passes.errors import Declined
from ..passes.facts import Plan
from ..passes.ir.builtins import Builtin, builtin
from ..passes.ir.model import Function, Param, Value
from ..passes.ir.rewrite import roots
from ..passes.ir.types import DOUBLE, FLOAT, LOCAL, Type
from ..passes.privatize import counted_buffers

_TYPICAL_TRIPS = 32


def describe_parameters(kernel: Function, names: Sequence[str] = ()) -> tuple[Parameter, ...]:
    reads, writes = set(), set()
    elements: dict[Value, set[Type | None]] = defaultdict(set)
    for access in all_accesses(kernel):
        moved = access.inst.args[0] if access.inst.op == "store" else access.inst
        for root in roots(access.address):
            if not is_known(root):
                raise Declined("it takes pointers from data")
            reads |= {root} if access.reads else set()
            writes |= {root} if access.writes else set()
            elements[root].add(moved.type.scalar if access.size else None)
    bound, steers = binding_pays(kernel), steering(kernel)

    def describe(param: Param) -> Parameter:
        if param.byval or param.type.kind not in ("pointer", "opaque"):
            return Parameter("scalar", param.byval or param.type.size, param in bound)
        if param.type.kind == "opaque":
            if "Sampler" not in param.type.text and "Image" not in param.type.text:
                raise Declined("it takes a pipe or a queue")
            kind = "sampler" if "Sampler" in param.type.text else "image"
        else:
            kind = "local" if param.type.space == LOCAL else "buffer"
        element, *others = elements[param] or {None}
        free = element and element in (FLOAT, DOUBLE) and not others and param not in steers
        floats = element.size if element and free else 0
        return Parameter(kind, read=param in reads, written=param in writes, floats=floats)

    labels = chain(names, repeat(""))
    return tuple(replace(describe(param), name=next(labels)) for param in kernel.params)


def inexact_calls(kernel: Function) -> dict[Builtin, Type]:
    """The built-ins whose bits may depend on how they are vectorized, with their result types."""
    calls = {builtin(inst.callee): inst.type for inst in kernel.insts() if inst.callee}
    return {called: type_ for called, type_ in calls.items() if not called.exact}


@dataclass(frozen=True)
class Traits:
    """What the first guess goes by. Instructions count as often as they probably run."""

    size: int
    work: float
    loops: bool
    gathers: tuple[float, ...]  # scattered accesses, were the lanes to lie along each dimension
    shared: tuple[float, ...]  # vector or varying loads that copies along it would share
    strided_loop: bool  # a loop whose neighbouring iterations read what gathers would fetch
    feeds: tuple[Feed, ...] = ()  # of the longest loop that could be staged
    trips: int = 0  # of that loop
    counts: bool = False  # it has atomics that a work-group could gather
    uneven_loops: bool = False  # that work-items leave at different times
    math_loops: bool = False  # with calls of inexact built-ins


@lru_cache(maxsize=1)
def traits(flat: Function, dims: int) -> Traits:
    gathers, shared, strided = [0.0] * dims, [0.0] * dims, [False] * dims
    uneven = math = False
    for dim in range(dims):
        shapes = Shapes(flat, Plan(lanes=16, lane_dim=dim))
        weights = dict.fromkeys(flat.blocks, 1.0)
        for loop in shapes.cfg.loops:
            trips = shapes.integers.trips(loop) or _TYPICAL_TRIPS
            weights |= {block: weights[block] * trips for block in loop.blocks}
            calls = (inst.callee for block in loop.blocks for inst in block.insts if inst.callee)
            uneven |= bool(shapes.leaving[loop])
            math |= not all(builtin(each).exact for each in calls)
        for access in (each for each in all_accesses(flat) if each.size):
            block, index = shapes.cfg.homes[access.inst], address_of(access.address).index
            step = shapes[index][LANES]
            if step == 0:
                shared[dim] += weights[block] * access.reads
            elif abs(step or 0) != access.size:
                gathers[dim] += weights[block] * (1 if step else 0.3)
                terms = shapes.integers.form(index).terms.items()
                far = abs(step) > 8 * access.size if step else not shapes.is_unflattened(index)
                strided[dim] |= far and any(
                    f == access.size and shapes.integers.counter(t) for t, f in terms
                )
    fed = next(iter(fed_loops(flat, shapes.integers)), None)
    return Traits(
        feeds=tuple(set(fed.feeds.values())) if fed else (),
        trips=fed.trips if fed else 0,
        counts=bool(counted_buffers(flat)),
        uneven_loops=uneven,
        math_loops=math,
        size=flat.size,
        work=sum(len(block.insts) * weight for block, weight in weights.items()),
        loops=bool(shapes.cfg.loops),
        gathers=tuple(gathers),
        shared=tuple(shared),
        strided_loop=strided[gathers.index(min(gathers))],
    )
