"""The stages, in order."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

from ..passes import floats
from ..passes.addresses import flatten
from ..passes.analysis.bounds import require_in_bounds
from ..passes.analysis.memory import cooperative, written
from ..passes.analysis.races import require_independence
from ..passes.bind import bind
from ..passes.errors import Declined
from ..passes.facts import ITEM_LIMIT, Facts, Grid, Plan, Target, padded
from ..passes.fences import without_fences
from ..passes.images import open_images
from ..passes.interior import Interior
from ..passes.ir.builtins import QUERIES, ROUTINE, builtin
from ..passes.ir.model import Function
from ..passes.ir.printer import to_llvm
from ..passes.ir.types import I32, I64, Type
from ..passes.launch_grid import Bodies, build_kernel, choose_grid
from ..passes.lower_builtins import lower_builtins
from ..passes.privatize import privatize
from ..passes.regrid import Extent, regrid
from ..passes.scalarize import scalarize
from ..passes.serialize import serialize
from ..passes.staging import stage
from ..passes.tables import bind_cells, lengths
from ..passes.unroll import mark_unrolling
from . import llvm
from .emit import Emitted, emit
from .routines import merge_routine

Dump = Callable[[str, str], None]  # takes a file name and its text
LARGEST_KERNEL = 200_000  # instructions, before and after merging
_INTERIOR_ROUNDS = 3
_TABLE_ROUNDS = 2
_DRIVER_LANES = 16


def load_kernel(units: Sequence[str], name: str, target: Target) -> Function:
    """The kernel as its driver computes it, with nothing bound."""
    function = llvm.extract_kernel(units, name, target.relaxed)
    if function.size > LARGEST_KERNEL:
        raise Declined(f"it has more than {LARGEST_KERNEL:,} instructions")
    lower_builtins(function)
    function = _with_quotients_exposed(function, target, fused=True)
    floats.contract(function, target.contraction)
    return _with_quotients_exposed(function, target, fused=False)


def _with_quotients_exposed(function: Function, target: Target, fused: bool) -> Function:
    if not (target.fuses_quotients and target.contraction == "anywhere"):
        return function
    floats.expose_quotients(function, fused)
    return llvm.optimize(function, llvm.FOLD)  # the assembler inverts constants exactly


@dataclass(frozen=True)
class Compiled:
    emitted: Emitted
    grid: Grid


@dataclass(frozen=True)
class Work:
    function: Function
    facts: Facts
    extent: Extent | None = None
    span: int = 0  # the extent's typical value


@dataclass
class Specializer:
    """Compiles plans for one kernel under one set of facts, sharing the early stages."""

    kernel: Function
    name: str
    facts: Facts
    target: Target
    typical: Mapping[str, int] = field(default_factory=dict)  # a value for each unbound parameter
    dump: Dump | None = None
    tables: Mapping[str, bytes] = field(default_factory=dict)  # the contents of small arguments

    def __post_init__(self) -> None:
        if unfenced := without_fences(self.kernel):
            with suppress(Declined):
                if not replace(self, kernel=unfenced, dump=None).obstacle:
                    self.kernel = unfenced
        self.cooperative = cooperative(self.kernel)
        self._stage("source", self.kernel)

    def _stage(self, name: str, function: Function, passes: Sequence[str] = ()) -> Function:
        function = llvm.optimize(function, passes) if passes else function
        if self.dump:
            self.dump(f"{name}.ll", to_llvm(function))
        return function

    @cached_property
    def bound(self) -> Function:
        function = self.kernel.clone()
        if not self.target.relaxed:
            floats.pin(function, self.target)
        bind(function, self.facts)
        return self._stage("bound", function, llvm.SIMPLIFY * 2)

    @cached_property
    def _scalar(self) -> Function:
        function = self.bound.clone()
        if self.target.image_layout:
            open_images(function, self.facts, self.target, self.typical)
        scalarize(function)
        return self._stage("scalar", function, llvm.SIMPLIFY)

    @cached_property
    def work(self) -> Work:
        """What gets merged: the work-items, or else the iterations of their grid-stride loop."""
        function = llvm.optimize(self._scalar, llvm.NORMALIZE)
        if not self.cooperative and (extent := regrid(function, self.facts)):
            count, name = extent
            span = count + (self.typical.get(name, 0) if name else 0)
            facts = replace(self.facts, global_size=(None if name else count,))
            function = self._stage("regridded", function, llvm.SIMPLIFY)
            with suppress(Declined):
                require_independence(self._flat(function.clone()), facts, writes_too=True)
                if 0 < span < ITEM_LIMIT:
                    return Work(function, facts, extent, span)
        return Work(self._scalar, self.facts)

    def _unrolled(self, function: Function, limit: int, steps: int) -> Function:
        function = function.clone()
        # On a CPU, barriers become loops over the group, which hide a tree from the driver.
        if mark_unrolling(function, limit, steps, self.target.inlined, trees=not self.target.gpu):
            function = self._stage("unrolled", function, llvm.UNROLL)
        return function

    @property
    def _index_type(self) -> Type:
        return I32 if all(each.small for each in self.facts.pointers) else I64

    def _flat(self, function: Function, unpin: bool = True) -> Function:
        if unpin:
            floats.unpin(function)
        function = llvm.optimize(function, llvm.NORMALIZE)
        scalarize(function)
        flatten(function, self._index_type)
        return function

    @cached_property
    def flat(self) -> Function:
        """The form that the analyses of addresses read."""
        return self._stage("flat", self._flat(self.work.function.clone()))

    @cached_property
    def obstacle(self) -> str | None:
        """Why the work-items may not be regrouped, if they may not."""
        try:
            require_independence(self.flat, self.work.facts)
        except Declined as reason:
            return str(reason)
        return None

    def require_in_bounds(self, sizes: Mapping[int, int]) -> None:
        try:
            function = self.flat
        except Declined:  # its addresses cannot be followed
            return
        require_in_bounds(function, {f"a{index}": size for index, size in sizes.items()})

    def _fold(self, interior: Interior, function: Function) -> Function:
        for _ in range(_INTERIOR_ROUNDS):
            if not interior.fold(function):
                break
            function = self._stage("interior", function, llvm.SIMPLIFY)
        return function

    def _bodies(self, function: Function, plan: Plan, grid: Grid) -> Bodies:
        # PoCL 7.1 miscompiles some kernels whose work-groups choose between two bodies.
        if not plan.interior or not (self.target.gpu or plan.regroups):
            return Bodies(self._unrolled(function, plan.unroll, plan.steps))
        typical = {**self.typical, **({"size0": grid.span} if grid.span else {})}
        for dim, local in enumerate(padded(self.facts.local_size)):
            extent = typical.get(f"size{dim}") or (*self.facts.global_size, 1, 1)[dim] or 1
            typical[f"item{dim}"] = local if self.cooperative else extent
            typical[f"group{dim}"] = extent // local
        lanes = None if self.target.gpu else (plan.lane_dim, plan.lanes)
        interior = Interior(grid.box(plan), typical, lanes)
        inner, layout = self._fold(interior, function.clone()), None
        if plan.stage:
            inner = self._flat(inner, unpin=False)
            last = interior.last_boxes(self.facts.global_size)
            layout = stage(inner, plan, self.target.local_memory, last)
            inner = self._stage("staged", inner, llvm.SIMPLIFY)
        inner = self._fold(interior, self._unrolled(inner, plan.unroll, plan.steps))
        # A GPU waits for its slowest group. On a CPU the border only has to build quickly.
        effort = (plan.unroll, plan.steps) if self.target.gpu else (0, 1)
        general = self._unrolled(function, *effort)
        return Bodies(general, inner, interior.conditions, interior.rows, layout)

    def _with_tables(self, function: Function, plan: Plan, grid: Grid) -> Bodies:
        function, cells = function.clone(), []
        for _ in range(_TABLE_ROUNDS):  # a bound count can unroll a loop over more cells
            if not (found := bind_cells(function, self.tables)):
                break
            cells += found
            function = self._unrolled(llvm.optimize(function, llvm.SIMPLIFY), plan.unroll, 1)
        if not cells:
            raise Declined("no small table decides anything in it")
        return replace(self._bodies(function, plan, grid), cells=cells)

    def _finished(self, bodies: Bodies, plan: Plan) -> Bodies:
        if (bodies.interior or bodies.general).size * prod(plan.copies) > LARGEST_KERNEL:
            raise Declined("the plan makes too much code")
        finish = self._flat if plan.regroups else _unpinned
        interior = bodies.interior and finish(bodies.interior)
        return replace(bodies, general=finish(bodies.general), interior=interior)

    def _require_suits(self, plan: Plan) -> None:
        if plan.regroups and self.obstacle:
            raise Declined(self.obstacle)
        if self.target.vector_math - self.target.scalar_math:
            floats.require_stock_width(self.flat, self.facts, plan, self.target)
        free = plan.regroups and not self.cooperative
        stages = free and self.target.gpu and plan.interior and not (plan.tables or plan.counters)
        if (
            (plan.stage and (not stages or self.work.extent))
            or (plan.helpers > 1 and not plan.stage)
            or (plan.counters and not free)
            or (plan.tables and not plan.regroups)
        ):
            raise Declined("the parts of the plan do not go together")

    @cached_property
    def tail(self) -> int:
        """How many work-items the original could keep, at the end of dimension 0. May be 0.

        Intel's runtime gives those that do not fill a vector to other code, which rounds sums
        differently. Only the original has their bits.
        """
        size, local = self.facts.global_size[0], self.facts.local_size
        queries = {builtin(inst.callee).name for inst in self.kernel.insts()} & QUERIES
        bound = None not in (*self.facts.global_size, *self.facts.offset)
        if not (size and bound) or self.target.gpu or queries != {"get_global_id"}:
            return 0
        free = not (self.cooperative or self.obstacle or self.work.extent)
        return (local[0] if local else size % _DRIVER_LANES) % size * free

    @cached_property
    def _head(self) -> Specializer:
        size, *others = self.facts.global_size
        sizes = ((size or 0) - self.tail, *others)
        typical = {**self.typical, "size0": sizes[0] or 0}
        return replace(self, facts=replace(self.facts, global_size=sizes), typical=typical)

    def compile(self, plan: Plan) -> Compiled:
        if plan.tables and self.dump:  # those files would hold the user's data
            return replace(self, dump=None).compile(plan)
        if plan.tail:
            head = self._head.compile(replace(plan, tail=0))
            return replace(head, grid=replace(head.grid, tail=self.tail))
        self._require_suits(plan)
        work = self.work if plan.regroups else Work(self.bound, self.facts)
        grid = replace(choose_grid(work.facts, plan, self.target, self.cooperative), span=work.span)
        choices = [self._with_tables(work.function, plan, grid)] if plan.tables else []
        choices.append(self._bodies(work.function, plan, grid))
        choices = [self._finished(bodies, plan) for bodies in choices]
        grid = replace(grid, lengths=lengths(choices[0].cells))
        function = build_kernel(choices, work.extent, work.facts, plan, grid, self.target)
        if plan.counters:
            privatize(function, self.typical, self.target.local_memory, grid.threads)
        function = self._stage("merged", function, llvm.CLEAN)
        if grid.cooperative and plan.regroups and not self.target.gpu:
            serialize(function, grid.serial)
            for param in function.params:  # no other work-item is left to change its memory
                param.noalias |= param.apart
            function = self._stage("serial", function, llvm.CLEAN)
        if plan.regroups and not self.target.gpu and self.target.contraction == "expression":
            floats.keep_order(function)
        if self.target.gpu:
            # NVIDIA misses stores through a choice of pointers, and reads a stale cache.
            outputs = written(function)
            for param in function.params:
                param.noalias &= param not in outputs
        callees = {inst.callee for inst in function.insts() if inst.callee.startswith(ROUTINE)}
        routines = {
            callee: merge_routine(self.target.routines[callee.removeprefix(ROUTINE)], plan.lanes)
            for callee in sorted(callees)
        }
        outline = plan.regroups and not self.target.gpu
        emitted = emit(function, self.name, routines, self.target.relaxed, outline)
        if self.dump:
            self.dump("variant.cl", f"// {plan}\n{emitted.source}")
        return Compiled(emitted, grid)


def _unpinned(function: Function) -> Function:
    floats.unpin(function)
    return function
