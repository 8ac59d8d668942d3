"""The merged form of each instruction."""

from collections.abc import Sequence
from functools import partial

from ..addresses import address_of
from ..analysis.integers import limits
from ..analysis.shapes import LANES, UNIFORM, Axes
from ..errors import Declined
from ..facts import ROUTINE_SLOT, Target
from ..ir.builtins import ROUTINE, Effect, builtin, effect
from ..ir.model import DIVISIONS, TRUE, Block, Const, Inst, Param, Value, const, number
from ..ir.types import DOUBLE, I1, I32, I64, VOID, Type, vector
from .memory import Memory
from .values import Copy, Mask, Values

_UNROLLED_LANES = 4


class Operations:
    def __init__(self, values: Values, target: Target) -> None:
        self.values, self.b, self.shapes, self.target = values, values.b, values.shapes, target
        # The components of the vectors that calls return.
        self.results: dict[tuple[Value, Copy], Sequence[Value]] = {}

    def block(self, block: Block, mask: Mask) -> None:
        memory = Memory(self.values, self.target, block, mask)
        for inst in block.insts[:-1]:
            kind = effect(inst)
            if inst.op == "alloca":
                self.values.inputs[inst] = self.b.alloca(inst.detail, inst.align)
            elif inst.op in ("phi", "offset", "insertelement"):
                continue
            elif inst.op == "extractelement":
                self._extract(inst)
            elif inst.op in ("load", "store"):
                memory.access(inst)
            elif kind is not Effect.NONE or (inst.callee and not self._widens(inst)):
                if kind is not Effect.NONE:
                    memory.flush()
                self._call(inst, mask)
            else:
                self._compute(inst, mask)
        memory.flush()

    def _widens(self, call: Inst) -> bool:
        if any(value.type.kind not in ("int", "float") for value in (call, *call.args)):
            return False
        called = builtin(call.callee)
        if call.callee.startswith("llvm.") or (called.elementwise and called.exact):
            return True
        return called.symbol in self.target.vector_math

    def _compute(self, inst: Inst, mask: Mask) -> None:
        b, values = self.b, self.values
        axes = values.scrambled(inst)
        wide = LANES in axes
        if axes and inst.type.kind not in ("int", "float"):
            raise Declined("its work-items choose between different images")
        for copy in values.copies(axes):
            if wide and self._crosses_once(inst):
                values.define(inst, copy, self._divide_first_lane(inst, copy))
                continue
            merged = inst.copy(self._operand(inst, i, copy, wide) for i in range(len(inst.args)))
            merged.type = values.widen(inst.type, axes)
            if self.shapes[inst] != UNIFORM:
                merged.flags = frozenset()  # they hold for active work-items only
            if inst.op == "zext" and any(self.shapes[inst]):
                merged.op = "sext"  # see Shapes.extends_exactly
            elif inst.op in DIVISIONS and number(inst.args[1]) in (None, 0, -1):
                needed = values.needed(mask, axes, copy)
                merged.args[1] = b.select(needed, merged.args[1], const(merged.type, 1))
            elif wide and inst.callee and not inst.callee.startswith("llvm."):
                merged.detail = builtin(inst.callee).with_width(values.lanes).symbol
            values.define(inst, copy, self._on_vectors(merged) if wide else b.append(merged))

    def _crosses_once(self, inst: Inst) -> bool:
        """Whether it divides ids by a constant so large that lanes have two quotients at most."""
        if inst.op not in ("udiv", "urem") or self.target.gpu:
            return False
        integers, (value, divisor) = self.shapes.integers, inst.args
        step, by, form = self.shapes[value][LANES] or 0, number(divisor) or 0, integers.form(value)
        ids = all(isinstance(term, Param) and factor > 0 for term, factor in form.terms.items())
        half = limits(value.type.bits)[1] // 2  # leaves room for lanes past the NDRange's end
        return 0 < step * self.values.lanes <= by <= half and ids and integers.fits(form, (0, half))

    def _divide_first_lane(self, inst: Inst, copy: Copy) -> Value:
        b, values, (value, divisor) = self.b, self.values, inst.args
        first, by = values.get(value, copy, wide=False), b.splat(divisor, values.lanes)
        ramp = values.ramp(value.type, self.shapes[value][LANES] or 0)
        rest = b.binary("add", b.splat(b.binary("urem", first, divisor), values.lanes), ramp)
        past = b.compare("uge", rest, by)
        if inst.op == "urem":
            return b.select(past, b.binary("sub", rest, by), rest)
        quotient = b.splat(b.binary("udiv", first, divisor), values.lanes)
        return b.select(past, b.binary("add", quotient, 1), quotient)

    def _on_vectors(self, inst: Inst) -> Value:
        # Out of range, a scalar conversion truncates where a vector one may saturate.
        if inst.op in ("fptosi", "fptoui") and inst.type.scalar.bits < 32:
            whole = self.b.cast("fptosi", inst.args[0], inst.type.like(I32))
            return self.b.cast("trunc", whole, inst.type)
        unknown = inst.op in DIVISIONS and not isinstance(inst.args[1], Const)
        if unknown and inst.type.scalar.bits <= 32 and self.target.divides_in_doubles:
            return self._divide(inst)
        return self.b.append(inst)

    def _divide(self, inst: Inst) -> Value:
        """Processors have no vector integer division. A double's quotient truncates to the same."""
        b, sign, real = self.b, inst.op[0], inst.type.like(DOUBLE)
        exact = b.emit("fdiv", real, *(b.cast(f"{sign}itofp", arg, real) for arg in inst.args))
        quotient = b.resize(b.cast("fptosi", exact, inst.type.like(I64)), inst.type)
        if inst.op.endswith("div"):
            return quotient
        return b.binary("sub", inst.args[0], b.binary("mul", quotient, inst.args[1]))

    def _operand(self, inst: Inst, index: int, copy: Copy, wide: bool) -> Value:
        arg = inst.args[index]
        option = inst.callee in ("llvm.abs", "llvm.ctlz", "llvm.cttz", "llvm.is.fpclass") and index
        shared = inst.op == "select" and not index and self.shapes[arg][LANES] == 0
        return self.values.get(arg, copy, wide and not option and not shared)

    def _components(self, value: Value, copy: Copy, wide: bool) -> list[Value]:
        """A call's operand, as the scalars that `_assemble` makes it from."""
        get = partial(self.values.get, copy=copy, wide=wide)
        if value.type.kind == "pointer":
            return [get(address_of(value).index)]
        if value.type.kind != "vector":
            return [get(value)] if value.type.bits else []
        if isinstance(value, Const):
            return list(map(get, self.b.split(value)))
        assert isinstance(value, Inst) and value.op == "insertelement"
        parts = self._components(value.args[0], copy, wide)
        parts[number(value.args[2]) or 0] = get(value.args[1])
        return parts

    def _assemble(self, value: Value, parts: Sequence[Value]) -> Value:
        if value.type.kind == "pointer":
            address = address_of(value)
            index = self.b.binary("add", parts[0], address.constant)
            return self.b.offset(self.values.get(address.base, (0, 0, 0), False), index)
        return self.b.pack(parts) if parts else self.values.get(value, (0, 0, 0), False)

    def _call(self, inst: Inst, mask: Mask) -> None:
        """Call the original form once for each work-item that needs it."""
        values, kind = self.values, effect(inst)
        axes: Axes = values.scrambled(inst)
        if kind is Effect.BARRIER and mask.axes:
            raise Declined("its work-items may disagree about reaching a barrier")
        if kind is Effect.ATOMIC:
            axes = frozenset(axis for axis, count in enumerate(self.shapes.counts) if count > 1)
        wide = LANES in axes
        for copy in values.copies(axes):
            operands = [self._components(arg, copy, wide) for arg in inst.args]
            needed = TRUE if kind is Effect.NONE else values.needed(mask, axes, copy)
            once = self._each_lane if wide else self._once
            if wide and builtin(inst.callee).symbol in self.target.routines:
                once = self._routine
            results = once(inst, operands, needed)
            if inst.type.kind == "vector":
                self.results[inst, copy] = results
            elif results and kind is not Effect.ATOMIC:
                values.define(inst, copy, results[0])

    def _once(self, inst: Inst, operands: list[list[Value]], needed: Value) -> Sequence[Value]:
        def call() -> list[Value]:
            pairs = zip(inst.args, operands, strict=True)
            result = self.b.append(inst.copy([self._assemble(arg, parts) for arg, parts in pairs]))
            return [] if inst.type is VOID else self.b.split(result)

        return self.b.choose(needed, call, lambda: [const(t, 0) for t in _result_types(inst)])

    def _routine(self, inst: Inst, operands: list[list[Value]], needed: Value) -> list[Value]:
        b, inputs = self.b, [part for parts in operands for part in parts]
        types = [vector(type_, self.values.lanes) for type_ in _result_types(inst)]
        array = b.alloca(ROUTINE_SLOT * (len(inputs) + len(types)), ROUTINE_SLOT)
        for slot, value in enumerate(inputs):
            b.store(value, b.offset(array, slot * ROUTINE_SLOT))
        b.call(ROUTINE + builtin(inst.callee).symbol, VOID, array)
        results = enumerate(types, len(inputs))
        return [b.load(type_, b.offset(array, slot * ROUTINE_SLOT)) for slot, type_ in results]

    def _each_lane(self, inst: Inst, operands: list[list[Value]], needed: Value) -> list[Value]:
        b, lanes = self.b, self.values.lanes
        if lanes <= _UNROLLED_LANES or self.target.gpu:
            rows = [
                self._once(
                    inst,
                    [[b.extract(part, lane) for part in parts] for parts in operands],
                    needed if needed.type is I1 else b.extract(needed, lane),
                )
                for lane in range(lanes)
            ]
            return [b.pack(column) for column in zip(*rows, strict=True)]

        def spill(value: Value) -> tuple[Type, Value]:
            b.store(value, array := b.alloca(value.type.size, value.type.align))
            return value.type.scalar, array

        arrays = [list(map(spill, parts)) for parts in operands]
        flags = None if needed.type is I1 else spill(b.cast("zext", needed, needed.type.like(I32)))
        types = [vector(type_, lanes) for type_ in _result_types(inst)]
        outputs = [b.alloca(type_.size, type_.align) for type_ in types]
        with b.repeat(lanes) as lane:

            def read(type_: Type, array: Value) -> Value:
                return b.load(type_, b.offset(array, lane, type_.size))

            active = b.compare("ne", read(*flags), 0) if flags else needed
            results = self._once(inst, [[read(*each) for each in arg] for arg in arrays], active)
            for result, output in zip(results, outputs, strict=True):
                b.store(result, b.offset(output, lane, result.type.size))
        return [b.load(type_, output) for type_, output in zip(types, outputs, strict=True)]

    def _extract(self, inst: Inst) -> None:
        source, index = inst.args[0], number(inst.args[1]) or 0
        axes = self.values.scrambled(inst)
        for copy in self.values.copies(axes):
            if (source, copy) in self.results:
                part = self.results[source, copy][index]
            else:  # an argument
                part = self.b.extract(self.values.get(source, copy, False), index)
            self.values.define(inst, copy, part)


def _result_types(call: Inst) -> list[Type]:
    return [] if call.type is VOID else [call.type.scalar] * call.type.count
