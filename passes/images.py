"""Reads and writes images as plain memory, on drivers that show where their pixels are.

A pixel inside an image of the expected format is accessed directly, and any other by the built-in.
The new parameters `data*`, `width*` and so on describe the image with that argument index.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from operator import getitem

from .facts import Facts, Target
from .ir.builder import Builder
from .ir.builtins import Builtin, builtin
from .ir.model import Function, Inst, Param, Value, const, number
from .ir.rewrite import rewrite, roots
from .ir.types import FLOAT, GLOBAL, I1, I8, I16, I32, I64, VOID, pointer

_QUERIED = dict(
    width="width", height="height", depth="depth", order="channel_order", type="channel_data_type"
)
_HIDDEN = ("data", "pitch", "slice")  # in the order of `Target.image_layout`
DESCRIPTOR = "get_image_descriptor"
# What a read gives for CL_R, CL_RG, CL_RGBA, CL_INTENSITY and CL_LUMINANCE. Letters are channels.
_CHANNELS = {0x10B0: "a001", 0x10B2: "ab01", 0x10B5: "abcd", 0x10B8: "aaaa", 0x10B9: "aaa1"}
_TYPES = {
    0x10D7: ("i", I8), 0x10D8: ("i", I16), 0x10D9: ("i", I32),
    0x10DA: ("ui", I8), 0x10DB: ("ui", I16), 0x10DC: ("ui", I32), 0x10DE: ("f", FLOAT),
}  # fmt: skip
_SIDES = ("width", "height", "depth")
_NORMALIZED, _ADDRESSING, _TO_EDGE, _LINEAR = 1, 0xE, 2, 0x20  # a sampler's bits
_ZERO, _HALF, _ONE = (const(FLOAT, bits) for bits in (0, 0x3F000000, 0x3F800000))


def open_images(
    function: Function, facts: Facts, target: Target, typical: Mapping[str, int]
) -> None:
    """`typical` gives the `order*` and `type*` to expect."""
    added: dict[str, Param] = {}

    def visit(b: Builder, inst: Inst) -> Value | None:
        called = builtin(inst.callee)
        if not called.name.startswith(("read_image", "write_image")):
            return None
        image = inst.args[0]
        plain = called.params[0].startswith(("ocl_image2d_ro", "ocl_image2d_wo", "ocl_image3d"))
        if not plain or not isinstance(image, Param) or f"order{image.name[1:]}" not in typical:
            return None
        index = int(image.name[1:])
        alone = [p.index for p in facts.pointers if p.group == index] == [index]

        def prop(name: str) -> Value:
            kind = pointer(GLOBAL) if name == "data" else I32
            limit = 1 << 17 if name in _SIDES else 0
            new = Param(kind, f"{name}{index}", noalias=alone and name == "data", limit=limit)
            return added.setdefault(new.name, new)

        access = _Access(b, inst, prop, typical[f"order{index}"], typical[f"type{index}"], target)
        return access.open() if access.suits() else None

    rewrite(function, visit)
    function.params += added.values()


@dataclass
class _Access:
    b: Builder
    call: Inst
    prop: Callable[[str], Value]
    order: int
    type: int
    target: Target

    def __post_init__(self) -> None:
        call = self.call
        self.writing = call.type is VOID
        self.suffix, self.element = _TYPES.get(self.type, ("", I32))
        self.coordinates = call.args[1 if self.writing else -1]
        self.tests: list[Value] = []
        self.dims = 3 if "3d" in builtin(call.callee).params[0] else 2
        others = {"aaaa": self.target.intensities * (self.dims == 2), "aaa1": ""}
        self.interpolation = others.get(_CHANNELS.get(self.order, ""), self.target.interpolation)
        self.sampler: int | None = 0
        if len(call.args) == 3 and not self.writing:
            given = call.args[1]
            self.sampler = number(given.args[0]) if isinstance(given, Inst) else None

    def _has(self, bits: int) -> int:
        return (self.sampler or 0) & bits

    def suits(self) -> bool:
        real = self.coordinates.type.scalar is FLOAT
        interpolates = real and self.element is FLOAT and self.interpolation
        return (
            self.order in _CHANNELS
            and builtin(self.call.callee).name.split("image")[1] == self.suffix
            and self.sampler is not None
            and (real or not self._has(_NORMALIZED))
            and bool(interpolates or not self._has(_LINEAR))
            and not (self.writing and self.element.size < 4)
        )

    def open(self) -> Value:
        b, call = self.b, self.call
        self.tests += (b.compare("eq", self.prop(n), getattr(self, n)) for n in ("order", "type"))
        sides = map(self.prop, _SIDES[: self.dims])
        place = list(map(self._position, b.split(self.coordinates), sides, strict=False))

        def stock() -> Sequence[Value]:
            result = b.append(call.copy(call.args))
            return [] if self.writing else b.split(result)

        inside = reduce(partial(b.binary, "and"), self.tests)
        parts = b.choose(inside, partial(self._direct, place), stock)
        return b.pack(parts) if parts else call

    def _position(self, position: Value, side: Value) -> Value:
        """In pixels. The specification's formulas come to this inside the image, in every mode."""
        b, last = self.b, self.b.binary("sub", side, 1)
        if position.type is FLOAT:
            end = b.cast("sitofp", side, FLOAT)
            if self._has(_NORMALIZED):
                position = b.emit("fmul", FLOAT, position, end)
            if self._has(_LINEAR):
                position, end = (
                    b.emit("fsub", FLOAT, position, _HALF),
                    b.cast("sitofp", last, FLOAT),
                )
            for predicate, bound in (("oge", _ZERO), ("olt", end)):
                self.tests.append(b.emit("fcmp", I1, position, bound, detail=predicate))
            return position
        if self._has(_ADDRESSING) == _TO_EDGE:
            return b.call("llvm.smin", I32, b.call("llvm.smax", I32, position, const(I32, 0)), last)
        self.tests.append(b.compare("ult", position, side))
        return position

    def _direct(self, place: list[Value]) -> Sequence[Value]:
        b = self.b
        pixel = [each if each.type is I32 else b.cast("fptosi", each, I32) for each in place]
        if self.writing:
            for value, cell in zip(b.split(self.call.args[2]), self._cells(pixel), strict=False):
                b.store(value, cell)
            return []
        return self._interpolate(place, pixel) if self._has(_LINEAR) else self._read(pixel)

    def _cells(self, pixel: Sequence[Value]) -> list[Value]:
        b, size = self.b, self.element.size
        channels = len(set(_CHANNELS[self.order]) - {"0", "1"})
        offset = b.binary("mul", pixel[0], size * channels)
        for position, pitch in zip(pixel[1:], ("pitch", "slice"), strict=False):
            offset = b.binary("add", offset, b.binary("mul", position, self.prop(pitch)))
        first = b.offset(self.prop("data"), offset)
        return [b.offset(first, n * size) for n in range(channels)]

    def _read(self, pixel: Sequence[Value]) -> list[Value]:
        b, unit = self.b, self.call.type.scalar
        loads = (b.load(self.element, cell) for cell in self._cells(pixel))
        found = (b.resize(each, unit, self.suffix == "i") for each in loads)
        parts = dict(zip("abcd", found, strict=False))
        parts |= {"0": const(unit, 0), "1": _ONE if unit is FLOAT else const(unit, 1)}
        return [parts[name] for name in _CHANNELS[self.order]]

    def _interpolate(self, place: list[Value], pixel: list[Value]) -> list[Value]:
        b = self.b

        def real(op: str, left: Value, right: Value) -> Value:
            return b.emit(op, FLOAT, left, right)

        pairs = zip(place, pixel, strict=True)
        above = [real("fsub", exact, b.cast("sitofp", whole, FLOAT)) for exact, whole in pairs]
        shares = [(real("fsub", _ONE, share), share) for share in above]
        weights, corners = [], []
        for steps in (each[::-1] for each in product((0, 1), repeat=len(place))):
            weights.append(reduce(partial(real, "fmul"), map(getitem, shares, steps, strict=True)))
            corners.append(
                self._read(list(map(partial(b.binary, "add"), pixel, steps, strict=True)))
            )

        def blend(values: Sequence[Value]) -> Value:
            first, second, *others = zip(weights, values, strict=True)
            if self.interpolation != "fused":
                terms = [real("fmul", *each) for each in (first, second, *others)]
                start = [_ZERO] * (self.interpolation == "rounded from 0")
                return reduce(partial(real, "fadd"), [*start, *terms])
            total = real("fmul", *second)
            for weight, value in (first, *others):
                total = b.call("llvm.fma", FLOAT, weight, value, total)
            return total

        return list(map(blend, zip(*corners, strict=True)))


def describes_image(inst: Inst) -> bool:
    """Whether it asks for what `describe_images` does, which no kernel can change."""
    sources = roots(inst.args[0]) if inst.op == "load" else [inst]
    return bool(sources) and all(
        isinstance(each, Inst) and builtin(each.callee).name.startswith("get_image_")
        for each in sources
    )


def describe_images(b: Builder, params: Mapping[str, Value], target: Target) -> dict[str, Value]:
    """The values of the parameters that `open_images` added."""
    values: dict[str, Value] = {}
    for name in params:
        prop = name.rstrip("0123456789")
        if prop not in _QUERIED and prop not in _HIDDEN:
            continue
        image = params[f"a{name[len(prop) :]}"]
        operands = (image.type.text.translate({44: "", 34: ""}),)
        if prop in _QUERIED:
            values[name] = b.call(
                Builtin(f"get_image_{_QUERIED[prop]}", operands).symbol, I32, image
            )
            continue
        descriptor = b.call(Builtin(DESCRIPTOR, operands).symbol, pointer(GLOBAL), image)
        field = b.offset(descriptor, target.image_layout[_HIDDEN.index(prop)])
        if prop == "data":
            values[name] = b.cast("inttoptr", b.load(I64, field), pointer(GLOBAL))
        else:
            values[name] = b.load(I32, field)
    return values
