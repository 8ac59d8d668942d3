"""Writes one kernel for a group, in the form that the front end gives for any other."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..analysis.integers import Affine
from ..ir.builder import Builder
from ..ir.builtins import Builtin
from ..ir.model import TRUE, Function, Inst, Param, Value, clone_blocks, const
from ..ir.rewrite import rewrite, sort_blocks
from ..ir.types import I8, I32, I64, VOID, Type
from .layout import Layout
from .survey import Body


@dataclass
class _Cell:
    """Its elements are private arrays, which LLVM turns into registers."""

    number: Value
    coordinates: Sequence[Value]
    # For each buffer the element, and after it a flag for each byte that starts a stored part.
    elements: dict[int, Value] = field(default_factory=dict)
    stores: dict[tuple[int, int], Type] = field(default_factory=dict)  # by buffer and offset


def fuse(
    layout: Layout,
    bodies: Sequence[Body],
    params: list[Param],
    inputs: Sequence[Mapping[Value, Value]],
    memory: Mapping[int, Value],
    stored: Collection[int],
) -> Function:
    """`inputs` gives each body's arguments, and `memory` the pointer to each buffer."""
    b = Builder(function := Function(params, []))
    _Fusion(layout, bodies, inputs, memory, stored).build(b)
    b.emit("ret", VOID)
    sort_blocks(function)
    return function


def _query(b: Builder, name: str, dim: int) -> Value:
    return b.resize(b.call(Builtin(name, ("uint",)).symbol, I64, const(I32, dim)), I32)


def _total(b: Builder, form: Affine) -> Value:
    total: Value = const(I32, 0)
    for term, factor in form.terms.items():
        total = b.binary("add", total, b.binary("mul", b.resize(term, I32), factor))
    return b.binary("add", total, form.constant)


def _within(b: Builder, values: Sequence[Value], counts: Sequence[int]) -> Value:
    inside: Value = TRUE
    for value, count in zip(values, counts, strict=False):
        inside = b.binary("and", inside, b.compare("ult", value, count))
    return inside


@dataclass
class _Fusion:
    layout: Layout
    bodies: Sequence[Body]
    inputs: Sequence[Mapping[Value, Value]]
    memory: Mapping[int, Value]
    stored: Collection[int]

    def build(self, b: Builder) -> None:
        layout, dims = self.layout, range(len(self.layout.shape))
        grouped = layout.sizes[1] is not None
        items = [_query(b, "get_local_id" if grouped else "get_global_id", d) for d in dims]
        if layout.hosted:
            ids = {f"item{d}": items[d] for d in dims}
            ids |= {f"group{d}": _query(b, "get_group_id", d) for d in dims if grouped}
            run = partial(self._run_hosts, b, ids)
        else:
            at = [*items[:-1], b.binary("add", items[-1], layout.coordinates(layout.cells[0])[-1])]
            number = _total(b, Affine(dict(zip(at, (1, *layout.pitches), strict=True))))
            run = partial(self._finish, b, _Cell(number, at))
        b.either(TRUE if grouped else _within(b, items[:1], layout.shape), run)

    def _run_hosts(self, b: Builder, ids: Mapping[str, Value]) -> None:
        for task in range(len(self.layout.maps), len(self.bodies)):
            function = self.bodies[task].function
            own: dict[Value, Value] = {p: ids[p.name] for p in function.params if p.name in ids}
            own |= {array: replace(array) for array in function.globals()}  # two may be one kernel
            self._inline(b, task, own, None)

    def _finish(self, b: Builder, cell: _Cell) -> None:
        """Every map, and then the stores that anybody can see."""
        self._run(b, cell, range(len(self.layout.maps)))
        for (buffer, offset), type_ in cell.stores.items():
            if buffer in self.stored:
                home, place = self.layout.homes[buffer], b.offset(cell.elements[buffer], offset)
                form = Affine({cell.number: home.stride}, home.shift * home.stride + offset)
                address = b.offset(self.memory[buffer], _total(b, form))
                store = partial(b.store, b.load(type_, place), address)
                b.either(self._was_stored(b, buffer, place), store)

    def _run(self, b: Builder, cell: _Cell, tasks: Sequence[int]) -> None:
        layout = self.layout
        for buffer in sorted({each for task in tasks for each in layout.tasks[task].written}):
            stride, _, unit = layout.homes[buffer]
            cell.elements[buffer] = element = b.alloca(2 * stride, unit)
            for offset in range(0, stride, unit):
                b.store(const(I8, 0), b.offset(element, stride + offset))
        for task in tasks:
            body, start = self.bodies[task], layout.starts[task] or 0
            places = [(cell.number, start)]
            if body.footprint.pitches:
                places = list(zip(cell.coordinates, layout.coordinates(start), strict=True))
            items = [b.binary("sub", at, first) for at, first in places]
            ids = dict(zip(body.axes, items, strict=True))
            b.either(
                _within(b, items, body.footprint.box), partial(self._inline, b, task, ids, cell)
            )

    def _was_stored(self, b: Builder, buffer: int, place: Value) -> Value:
        return b.compare("ne", b.load(I8, b.offset(place, self.layout.homes[buffer].stride)), 0)

    def _inline(self, b: Builder, task: int, ids: dict[Value, Value], cell: _Cell | None) -> None:
        body, layout = self.bodies[task], self.layout
        values: dict[Value, Value] = {p: const(I32, 0) for p in body.function.params}
        values |= {**self.inputs[task], **ids}
        copy = Function([], list(clone_blocks(body.function.blocks, values).values()))
        originals = {values[inst]: inst for inst in body.function.insts()}
        buffers = {
            body.function.params[use.index]: buffer
            for buffer, use in layout.tasks[task].uses.items()
            if buffer in layout.homes
        }

        def visit(b: Builder, inst: Inst) -> Value | None:
            nonlocal cell
            original, start = originals[inst], layout.starts[task]
            if original is body.anchor and body.position and start is not None:
                cell = self._locate(b, body, original, body.position + start, values)
                self._finish(b, cell)
            address = original.args[-1] if inst.op in ("load", "store") else None
            base = address.args[0] if isinstance(address, Inst) else None
            if not isinstance(base, Param) or (buffer := buffers.get(base)) is None:
                return None
            if inst.op == "load" and not layout.is_own(task, buffer):
                return self._recompute(b, task, buffer, original, inst, values)
            assert cell
            offset = body.form(original).constant % layout.homes[buffer].stride
            if inst.op == "load":
                return self._load(b, task, buffer, inst, cell, const(I32, offset))
            place = b.offset(cell.elements[buffer], offset)
            b.store(inst.args[0], place)
            b.store(const(I8, 1), b.offset(place, layout.homes[buffer].stride))
            cell.stores[buffer, offset] = inst.args[0].type
            return inst

        rewrite(copy, visit)
        b.jump(copy.blocks[0])
        b.enter(b.new_block())
        for block in copy.blocks:
            b.function.blocks[0].insts[:0] = [inst for inst in block.insts if inst.op == "alloca"]
            block.insts = [inst for inst in block.insts if inst.op != "alloca"]
            if block.end.op == "ret":
                block.insts[-1] = Inst(VOID, "br", [], blocks=[b.block])
        b.function.blocks += copy.blocks

    def _load(
        self, b: Builder, task: int, buffer: int, load: Inst, cell: _Cell, offset: Value
    ) -> Value | None:
        if buffer not in cell.elements:
            return None
        place = b.offset(cell.elements[buffer], offset)
        stored: Value = TRUE
        if self.layout.sources(task, buffer)[1]:
            stored = self._was_stored(b, buffer, place)
        old = partial(b.append, load.copy(load.args))
        return b.choose(stored, lambda: [b.load(load.type, place)], lambda: [old()])[0]

    def _recompute(
        self,
        b: Builder,
        task: int,
        buffer: int,
        original: Inst,
        load: Inst,
        values: Mapping[Value, Value],
    ) -> Value | None:
        if not (recipe := self.layout.recipes[task, buffer]):
            return None
        body, (stride, shift, _) = self.bodies[task], self.layout.homes[buffer]
        form = body.form(original)
        if any(factor % stride for factor in form.terms.values()):  # a field chosen at run time
            byte = _total(b, _mapped(form, values))
            number = b.binary("sub", b.binary("udiv", byte, stride), shift)
            cell, offset = _Cell(number, self._divide(b, number)), b.binary("urem", byte, stride)
        else:
            terms = {term: factor // stride for term, factor in form.terms.items()}
            where = Affine(terms, form.constant // stride - shift)
            cell = self._locate(b, body, original, where, values)
            offset = const(I32, form.constant % stride)
        self._run(b, cell, recipe)
        return self._load(b, task, buffer, load, cell, offset)

    def _locate(
        self, b: Builder, body: Body, at: Inst, form: Affine, values: Mapping[Value, Value]
    ) -> _Cell:
        """The terms of `form` usually show the coordinates, which spares dividing."""
        number, parts = _total(b, _mapped(form, values)), list[Affine]()
        for pitch in reversed(self.layout.pitches):
            terms = {term: by // pitch for term, by in form.terms.items() if by % pitch == 0}
            parts.insert(0, Affine(terms, (form.constant + pitch // 2) // pitch))
            form -= parts[0] * pitch
        parts.insert(0, form)
        guess, extents = [_total(b, _mapped(part, values)) for part in parts], self.layout.extents
        ranges = body.integers.ranges_at(body.integers.cfg.homes[at])
        ends = zip((part.range(ranges) for part in parts), extents, strict=False)
        if all(low >= 0 and high < extent for (low, high), extent in ends):
            return _Cell(number, guess)
        right = _within(b, guess, extents)
        return _Cell(number, b.choose(right, lambda: guess, lambda: self._divide(b, number)))

    def _divide(self, b: Builder, number: Value) -> list[Value]:
        """A negative number gives a negative coordinate, at which no map with rows runs."""
        found = []
        for extent in self.layout.extents:
            found.append(b.binary("srem", number, extent))
            number = b.binary("sdiv", number, extent)
        return [*found, number]


def _mapped(form: Affine, values: Mapping[Value, Value]) -> Affine:
    terms = (Affine({values[term]: factor}) for term, factor in form.terms.items())
    return sum(terms, Affine({}, form.constant))
