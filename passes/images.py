"""Reads and writes images as plain memory, on drivers that show where their pixels are.

A pixel inside an image of the expected format is accessed directly, and any other by the built-in.
The new parameters `data*`, `width*` and so on describe the image with that argument index.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

from .facts import Facts
from .ir.builder import Builder
from .ir.builtins import Builtin, builtin
from .ir.model import Function, Inst, Param, Value, const, number
from .ir.rewrite import rewrite
from .ir.types import FLOAT, GLOBAL, I1, I8, I16, I32, I64, VOID, pointer

# Where PoCL's descriptor keeps each property, in 32-bit words. The pixels' address comes first.
WORDS = {"width": 2, "height": 3, "depth": 4, "pitch": 6, "slice": 7, "order": 10, "type": 11}
DESCRIPTOR = "get_image_descriptor"
_CHANNELS = {0x10B0: 1, 0x10B2: 2, 0x10B5: 4}  # CL_R, CL_RG, CL_RGBA
_TYPES = {
    0x10D7: ("i", I8), 0x10D8: ("i", I16), 0x10D9: ("i", I32),
    0x10DA: ("ui", I8), 0x10DB: ("ui", I16), 0x10DC: ("ui", I32), 0x10DE: ("f", FLOAT),
}  # fmt: skip
_SIDES = ("width", "height", "depth")
_NEAREST, _TO_EDGE, _MODES = 0x10, 2, (0, 2, 4)


def open_images(function: Function, facts: Facts, typical: Mapping[str, int]) -> None:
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

        order, type_ = typical[f"order{index}"], typical[f"type{index}"]
        suffix, element = _TYPES.get(type_, ("", I32))
        writing = inst.type is VOID
        sampler = inst.args[1] if len(inst.args) == 3 and not writing else None
        mode = (
            number(sampler.args[0]) if isinstance(sampler, Inst) else None if sampler else _NEAREST
        )
        suits = order in _CHANNELS and called.name.split("image")[1] == suffix
        if not suits or (mode or 0) - _NEAREST not in _MODES or (writing and element.size < 4):
            return None
        place = b.split(inst.args[1 if writing else -1])[: 3 if "3d" in called.params[0] else 2]
        tests = [b.compare("eq", prop("order"), order), b.compare("eq", prop("type"), type_)]
        for axis, side in enumerate(map(prop, _SIDES[: len(place)])):
            place[axis] = _pixel(b, place[axis], side, mode == _NEAREST | _TO_EDGE, tests)

        def direct() -> Sequence[Value]:
            offset = b.binary("mul", place[0], element.size * _CHANNELS[order])
            for position, pitch in zip(place[1:], ("pitch", "slice"), strict=False):
                offset = b.binary("add", offset, b.binary("mul", position, prop(pitch)))
            pixel = b.offset(prop("data"), offset)
            cells = [b.offset(pixel, n * element.size) for n in range(_CHANNELS[order])]
            if writing:
                for value, cell in zip(b.split(inst.args[2]), cells, strict=False):
                    b.store(value, cell)
                return []
            unit = inst.type.scalar
            found = [b.resize(b.load(element, cell), unit, suffix == "i") for cell in cells]
            missing = [const(unit, 0)] * 3 + [const(unit, 0x3F800000 if suffix == "f" else 1)]
            return found + missing[len(found) :]

        def stock() -> Sequence[Value]:
            result = b.append(inst.copy(inst.args))
            return [] if writing else b.split(result)

        parts = b.choose(reduce(lambda x, y: b.binary("and", x, y), tests), direct, stock)
        return b.pack(parts) if parts else inst

    rewrite(function, visit)
    function.params += added.values()


def _pixel(b: Builder, position: Value, side: Value, clamps: bool, tests: list[Value]) -> Value:
    if position.type is FLOAT:
        end = b.cast("sitofp", side, FLOAT)
        for predicate, bound in (("oge", const(FLOAT, 0)), ("olt", end)):
            tests.append(b.emit("fcmp", I1, position, bound, detail=predicate))
        return b.cast("fptosi", position, I32)
    if clamps:
        last = b.binary("sub", side, 1)
        return b.call("llvm.smin", I32, b.call("llvm.smax", I32, position, const(I32, 0)), last)
    tests.append(b.compare("ult", position, side))
    return position


def describe_images(b: Builder, params: Mapping[str, Value]) -> dict[str, Value]:
    """The values of the parameters that `open_images` added."""
    values: dict[str, Value] = {}
    for name in params:
        prop = name.rstrip("0123456789")
        if prop == "data" or prop in WORDS:
            image = params[f"a{name[len(prop) :]}"]
            symbol = Builtin(DESCRIPTOR, (image.type.text.translate({44: "", 34: ""}),)).symbol
            descriptor = b.call(symbol, pointer(GLOBAL), image)
            if prop == "data":
                values[name] = b.cast("inttoptr", b.load(I64, descriptor), pointer(GLOBAL))
            else:
                values[name] = b.load(I32, b.offset(descriptor, 4 * WORDS[prop]))
    return values
