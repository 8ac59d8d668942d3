"""Binds a launch's facts into a kernel.

The result is the body of one work-item, with its position as further parameters. `item0` to
`item2` are its global ids less the offset. In a cooperative kernel they are its local ids, and
`group0` to `group2` say which group. `size*` and `offset*` serve where those are not bound.
"""

from .analysis.memory import all_accesses, cooperative, is_known, written
from .errors import Declined
from .facts import BUFFER_ALIGN, ITEM_LIMIT, Facts, padded
from .ir.builder import Builder
from .ir.builtins import QUERIES, Effect, builtin, effect
from .ir.model import Function, Global, Inst, Param, Value, const, number
from .ir.rewrite import rewrite, roots
from .ir.types import I32, I64, LOCAL, PRIVATE

_LOCAL_ALIGN = 16


def bind(function: Function, facts: Facts) -> None:
    grouped = cooperative(function)
    for index, param in enumerate(function.params):
        param.name, param.noalias, param.apart = f"a{index}", False, param.type.space == LOCAL
    arrays: list[Param | Global] = [*function.params, *function.globals()]
    for local in (each for each in arrays if each.type.space == LOCAL):
        local.align = max(local.align, _LOCAL_ALIGN)  # the variant declares them, so it chooses
    replaced: dict[Value, Value] = {
        function.params[index]: const(function.params[index].type, value)
        for index, value in facts.scalars
    }
    function.substitute(replaced | _bind_pointers(function, facts))
    geometry = _Geometry(function, facts, grouped)

    def visit(b: Builder, inst: Inst) -> Value | None:
        # Real kernels overflow. With known ranges LLVM would exploit that where the driver cannot.
        inst.flags -= {"nsw", "nuw", "nneg", "disjoint"}
        if inst.op in ("load", "store") and inst.args[-1].type.space == PRIVATE:
            inst.flags = frozenset()  # `volatile` has done its work: the roundings are fixed
        name = builtin(inst.callee).name
        return geometry.answer(b, name.removeprefix("get_"), inst.args) if name in QUERIES else None

    rewrite(function, visit)


def _bind_pointers(function: Function, facts: Facts) -> dict[Value, Value]:
    """Mark what cannot alias, and map a buffer passed twice to its first parameter."""
    params, touched = function.params, all_accesses(function)
    outputs = written(function)
    traceable = all(is_known(root) for access in touched for root in roots(access.address))
    # LLVM keeps `noalias` memory in registers across a barrier.
    shared = any(effect(i) in (Effect.BARRIER, Effect.ORDERED) for i in function.insts())
    replaced: dict[Value, Value] = {}
    for fact in facts.pointers:
        param, first = params[fact.index], params[fact.group]
        if param.type.kind != "pointer":  # an image
            continue
        group = [params[other.index] for other in facts.pointers if other.group == fact.group]
        param.align = max(param.align, BUFFER_ALIGN) if fact.aligned else 1
        one = fact.whole and all(other.type is first.type for other in group)
        if one and param is not first:
            replaced[param] = first
        param.noalias = traceable and (outputs.isdisjoint(group) or (one and not shared))
        param.apart = traceable and one
    return replaced


class _Geometry:
    def __init__(self, function: Function, facts: Facts, grouped: bool) -> None:
        if grouped and facts.local_size is None:
            raise Declined("its work-items cooperate, and the launch gives no local size")
        self.facts, self.grouped = facts, grouped
        self.local = padded(facts.local_size)
        self.dims = len(facts.global_size)

        def add(name: str, limit: int) -> Value:
            function.params.append(Param(I32, name, limit=limit))
            return const(I32, 0) if limit == 1 else function.params[-1]

        self.items, self.groups, self.sizes, self.offsets = [], [], [], []
        for d in range(3):
            size, offset = (facts.global_size[d], facts.offset[d]) if d < self.dims else (1, 0)
            extent = size or ITEM_LIMIT
            self.items.append(add(f"item{d}", self.local[d] if grouped else extent))
            self.groups.append(add(f"group{d}", extent // self.local[d] if grouped else 1))
            any_size, any_offset = add(f"size{d}", ITEM_LIMIT), add(f"offset{d}", ITEM_LIMIT)
            self.sizes.append(any_size if size is None else const(I32, size))
            self.offsets.append(any_offset if offset is None else const(I32, offset))
        add("zero", 0)

    def answer(self, b: Builder, query: str, args: list[Value]) -> Value:
        if query == "work_dim":
            return const(I32, self.dims)
        if query.endswith("linear_id"):
            position, size = (self.position, self.global_size)
            if query.startswith("local"):
                position, size = (self.local_id, self.local_size)
            total: Value = const(I64, 0)
            for d in (2, 1, 0):
                scaled = b.binary("mul", total, b.resize(size(b, d), I64))
                total = b.binary("add", scaled, b.resize(position(b, d), I64))
            return total
        compute = getattr(self, query.removeprefix("enqueued_"))
        result: Value = const(I32, query.endswith(("size", "groups")))  # past the last dimension
        for d in range(3):
            if number(args[0]) == d:
                result = compute(b, d)
            elif number(args[0]) is None:
                result = b.select(b.compare("eq", args[0], d), compute(b, d), result)
        return b.resize(result, I64)

    def position(self, b: Builder, d: int) -> Value:
        return b.binary("add", b.binary("mul", self.groups[d], self.local[d]), self.items[d])

    def global_id(self, b: Builder, d: int) -> Value:
        return b.binary("add", self.position(b, d), self.offsets[d])

    def global_size(self, b: Builder, d: int) -> Value:
        return self.sizes[d]

    def global_offset(self, b: Builder, d: int) -> Value:
        return self.offsets[d]

    def local_size(self, b: Builder, d: int) -> Value:
        if self.facts.local_size is None and d < self.dims:
            raise Declined("it looks at its work-group, and the launch gives no local size")
        return const(I32, self.local[d])

    def num_groups(self, b: Builder, d: int) -> Value:
        return b.binary("udiv", self.sizes[d], self.local_size(b, d))

    def group_id(self, b: Builder, d: int) -> Value:
        if self.grouped:
            return self.groups[d]
        return b.binary("udiv", self.items[d], self.local_size(b, d))

    def local_id(self, b: Builder, d: int) -> Value:
        if self.grouped:
            return self.items[d]
        # Written so that `group * size + local` cancels to the item.
        return b.binary("sub", self.items[d], b.binary("mul", self.group_id(b, d), self.local[d]))
