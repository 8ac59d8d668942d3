"""The stages, in order."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from math import prod

from ..passes import floats
from ..passes.addresses import flatten
from ..passes.analysis.bounds import require_in_bounds
from ..passes.analysis.memory import cooperative
from ..passes.analysis.races import require_independence
from ..passes.bind import bind
from ..passes.errors import Declined
from ..passes.facts import Facts, Grid, Plan, Target, padded
from ..passes.interior import Interior
from ..passes.ir.model import Function
from ..passes.ir.printer import to_llvm
from ..passes.ir.types import I32, I64, Type
from ..passes.launch_grid import Bodies, build_kernel, choose_grid
from ..passes.lower_builtins import lower_builtins
from ..passes.scalarize import scalarize
from ..passes.unroll import mark_unrolling
from . import llvm
from .emit import Emitted, emit

Dump = Callable[[str, str], None]  # takes a file name and its text
LARGEST_KERNEL = 200_000  # instructions, before and after merging
_INTERIOR_ROUNDS = 3


def load_kernel(units: Sequence[str], name: str, target: Target) -> Function:
    """The kernel as its driver computes it, with nothing bound."""
    function = llvm.extract_kernel(units, name)
    if sum(1 for _ in function.insts()) > LARGEST_KERNEL:
        raise Declined(f"it has more than {LARGEST_KERNEL:,} instructions")
    lower_builtins(function)
    floats.contract(function, target.contraction)
    return function


@dataclass(frozen=True)
class Compiled:
    emitted: Emitted
    grid: Grid


@dataclass
class Specializer:
    """Compiles plans for one kernel under one set of facts, sharing the early stages."""

    kernel: Function
    name: str
    facts: Facts
    target: Target
    typical: Mapping[str, int] = field(default_factory=dict)  # a value for each unbound parameter
    dump: Dump | None = None

    def __post_init__(self) -> None:
        self._unrolled = cache(self._unroll)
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
        floats.pin(function, self.target)
        bind(function, self.facts)
        return self._stage("bound", function, llvm.SIMPLIFY * 2)

    def _unroll(self, scalar: bool, limit: int, steps: int) -> Function:
        function = self.bound.clone()
        if scalar:
            scalarize(function)
            function = self._stage("scalar", function, llvm.SIMPLIFY)
        if mark_unrolling(function, limit, steps):
            function = self._stage("unrolled", function, llvm.UNROLL)
        floats.unpin(function)
        return function

    @property
    def _index_type(self) -> Type:
        return I32 if all(each.small for each in self.facts.pointers) else I64

    def _flat(self, function: Function) -> Function:
        function = llvm.optimize(function, llvm.NORMALIZE)
        scalarize(function)
        flatten(function, self._index_type)
        return function

    @cached_property
    def flat(self) -> Function:
        """The form that the analyses of addresses read."""
        return self._stage("flat", self._flat(self._unrolled(True, 0, 1)))

    @cached_property
    def obstacle(self) -> str | None:
        """Why the work-items may not be regrouped, if they may not."""
        try:
            require_independence(self.flat, self.facts)
        except Declined as reason:
            return str(reason)
        return None

    def require_in_bounds(self, sizes: Mapping[int, int]) -> None:
        try:
            function = self.flat
        except Declined:  # its addresses cannot be followed
            return
        require_in_bounds(function, {f"a{index}": size for index, size in sizes.items()})

    def _interior(self, general: Function, plan: Plan, grid: Grid) -> Bodies:
        typical = dict(self.typical)
        for dim, local in enumerate(padded(self.facts.local_size)):
            size = typical.get(f"size{dim}") or (*self.facts.global_size, 1, 1)[dim] or 1
            typical[f"item{dim}"] = local if self.cooperative else size
            typical[f"group{dim}"] = size // local
        interior, function = Interior(grid.box(plan), typical), general.clone()
        for _ in range(_INTERIOR_ROUNDS):
            if not interior.fold(function):
                break
            function = self._stage("interior", function, llvm.SIMPLIFY)
        return Bodies(general, function, interior.conditions)

    def compile(self, plan: Plan) -> Compiled:
        if plan.regroups and self.obstacle:
            raise Declined(self.obstacle)
        if self.target.vector_math - self.target.scalar_math:
            floats.require_stock_width(self.flat, self.facts, plan, self.target)
        grid = choose_grid(self.facts, plan, self.target, self.cooperative)
        merges = prod(plan.tile) > 1
        bodies = Bodies(self._unrolled(merges, plan.unroll, plan.steps))
        if sum(1 for _ in bodies.general.insts()) * prod(plan.copies) > LARGEST_KERNEL:
            raise Declined("the plan makes too much code")
        # PoCL 7.1 miscompiles some kernels that choose a body per work-group.
        if plan.interior and (self.target.gpu or (plan.regroups and not self.cooperative)):
            bodies = self._interior(bodies.general, plan, grid)
        if merges:
            interior = bodies.interior and self._flat(bodies.interior)
            bodies = replace(bodies, general=self._flat(bodies.general), interior=interior)
        function = build_kernel(bodies, self.facts, plan, grid, self.target)
        function = self._stage("merged", function, llvm.CLEAN)
        # Tells Intel's compiler that the work is already in vectors.
        hint = "__attribute__((vec_type_hint(float16)))" * (plan.lanes > 1 and not self.target.gpu)
        emitted = emit(function, self.name, hint)
        if self.dump:
            self.dump("variant.cl", emitted.source)
        return Compiled(emitted, grid)
