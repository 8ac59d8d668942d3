"""Turns pointer arithmetic into integer arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from .errors import Declined
from .ir.builder import Builder
from .ir.model import Const, Function, Inst, Value, const
from .ir.rewrite import rewrite, roots
from .ir.types import I32, I64, VOID, Type


@dataclass(frozen=True)
class _Pointer:
    bases: tuple[Value, ...]
    which: Value  # the number of the base that it points into
    index: Value


def separate_offsets(function: Function, index_type: Type) -> None:
    """Afterwards each pointer operand is one `offset` from an argument or an array.

    An access through a pointer that has several possible bases becomes a branch for each.
    """
    _Separation(function, index_type).run()


def _is_pointer(value: Value) -> bool:
    return value.type.kind == "pointer"


class _Separation:
    def __init__(self, function: Function, index_type: Type) -> None:
        self.function, self.zero = function, const(index_type, 0)
        arrays = (inst for inst in function.insts() if inst.op == "alloca")
        objects = [*function.params, *function.globals(), *arrays]
        self.numbers = {base: number for number, base in enumerate(objects)}
        self.choices = {
            inst: tuple(sorted(roots(inst), key=lambda base: self.numbers.get(base, -1)))
            for inst in function.insts()
            if inst.op in ("phi", "select") and _is_pointer(inst)
        }
        self.parts: dict[Value, _Pointer] = {}
        self.phis: list[tuple[Inst, Inst, Inst]] = []

    def run(self) -> None:
        rewrite(self.function, self._visit)
        for phi, which, index in self.phis:
            incoming = list(map(self._split, phi.args))
            which.args, index.args = [p.which for p in incoming], [p.index for p in incoming]

    def _split(self, value: Value) -> _Pointer:
        if isinstance(value, Const):  # null, or undefined
            return _Pointer((), const(I32, -1), self.zero)
        if value not in self.parts and value not in self.numbers:
            raise Declined("it makes a pointer from data")
        return self.parts.get(value) or _Pointer(
            (value,), const(I32, self.numbers[value]), self.zero
        )

    def _visit(self, b: Builder, inst: Inst) -> Value | None:
        if inst.op == "offset":
            start = self._split(inst.args[0])
            step = b.binary("mul", b.resize(inst.args[1], self.zero.type), inst.detail)
            self.parts[inst] = replace(start, index=b.binary("add", start.index, step))
        elif _is_pointer(inst) and inst.op in ("addrspacecast", "freeze"):
            self.parts[inst] = self._split(inst.args[0])
        elif inst in self.choices and inst.op == "phi":
            which, index = (
                b.phi([(v, block) for block in inst.blocks]) for v in (const(I32, 0), self.zero)
            )
            self.phis.append((inst, which, index))
            self.parts[inst] = _Pointer(self.choices[inst], which, index)
        elif inst in self.choices:
            test, yes, no = inst.args[0], *map(self._split, inst.args[1:])
            chosen = b.select(test, yes.which, no.which), b.select(test, yes.index, no.index)
            self.parts[inst] = _Pointer(self.choices[inst], *chosen)
        elif inst.op == "icmp" and _is_pointer(inst.args[0]):
            left, right = map(self._split, inst.args)
            if left.which == right.which:
                return b.compare(inst.detail.replace("u", "s"), left.index, right.index)
            return b.compare(inst.detail, self._numeric(b, left), self._numeric(b, right))
        elif inst.op == "ptrtoint":
            return b.resize(self._numeric(b, self._split(inst.args[0])), inst.type)
        elif inst.op == "store" and _is_pointer(inst.args[0]):
            raise Declined("it stores a pointer")
        elif any(map(_is_pointer, inst.args)):
            pointers = [self._split(arg) for arg in inst.args if _is_pointer(arg)]
            return (*self._access(b, inst, pointers), inst)[0]
        else:
            return None
        return inst

    def _access(self, b: Builder, inst: Inst, pointers: list[_Pointer]) -> Sequence[Value]:
        for position, pointer in enumerate(pointers):
            if not pointer.bases:
                raise Declined("it uses a null pointer")
            if len(pointer.bases) > 1:
                sides = [list(pointers), list(pointers)]
                sides[0][position] = replace(pointer, bases=pointer.bases[:1])
                sides[1][position] = replace(pointer, bases=pointer.bases[1:])
                first = b.compare("eq", pointer.which, self.numbers.get(pointer.bases[0], -1))
                return b.choose(first, *(partial(self._access, b, inst, side) for side in sides))
        addresses = (
            b.emit("offset", p.bases[0].type, p.bases[0], p.index, detail=1) for p in pointers
        )
        made = b.append(
            inst.copy([next(addresses) if _is_pointer(arg) else arg for arg in inst.args])
        )
        return [] if made.type is VOID else [made]

    def _numeric(self, b: Builder, pointer: _Pointer) -> Value:
        start: Value = const(I64, 0)
        for base in pointer.bases:
            chosen = b.compare("eq", pointer.which, self.numbers.get(base, -1))
            start = b.select(chosen, b.cast("ptrtoint", base, I64), start)
        return b.binary("add", start, b.resize(pointer.index, I64))
