"""How the IR's types and constants are written in OpenCL C.

Integers are unsigned, and odd widths are held zero-extended. A vector of flags is an `intN` of
0 and -1. Pointers are to bytes.
"""

import math

from ..passes.errors import Declined
from ..passes.ir.builtins import SPACES
from ..passes.ir.model import Const
from ..passes.ir.printer import float_value
from ..passes.ir.types import I1, Type, integer

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}
_ACCESS = ("__read_only", "__write_only", "__read_write")


def c_type(type_: Type, signed: bool = False) -> str:
    if (
        type_.kind == "vector"
        and type_.count in (2, 3, 4, 8, 16)
        and type_.scalar.kind != "pointer"
    ):
        return ("int" if type_.scalar is I1 else c_type(type_.scalar, signed)) + str(type_.count)
    if type_ is I1:
        return "bool"
    if type_.kind == "int" and type_.bits <= 64:
        return "u" * (not signed) + _INTEGERS[type_.size]
    if type_.kind in ("float", "void"):
        return type_.text
    if type_.kind == "pointer":
        return f"{SPACES[type_.space]} uchar*"
    if "spirv.Image" in type_.text:
        dim, depth, layered, _, _, _, access = map(int, type_.text[:-1].split(",")[2:])
        name = (
            "1d_buffer" if dim == 5 else f"{dim + 1}d{'_array' * layered}{'_depth' * (depth == 1)}"
        )
        return f"{_ACCESS[access]} image{name}_t"
    if "spirv.Sampler" in type_.text or "spirv.Event" in type_.text:
        return "sampler_t" if "Sampler" in type_.text else "event_t"
    raise Declined(f"it needs the type {type_}")


def literal(value: Const) -> str:
    type_, bits = value.type, value.value or 0
    name = c_type(type_)
    if type_.kind == "vector":
        members = value.value or [Const(type_.scalar, 0)]
        members = members[:1] if len(set(members)) == 1 else members
        parts = (str(-(m.value or 0)) if m.type is I1 else literal(m) for m in members)
        return f"(({name})({', '.join(parts)}))"
    if type_.kind == "float":
        number = float_value(Const(type_, bits))
        if not math.isfinite(number) or type_.bits == 16:
            return f"as_{name}({literal(Const(integer(type_.bits), bits))})"
        # The suffix keeps a double whole under -cl-single-precision-constant.
        text = f"{number.hex()}f" if type_.bits == 32 else f"as_double({bits}ul)"
        return f"({text})"
    suffix = {"uint": "u", "ulong": "ul"}.get(name)
    return f"{bits}{suffix}" if suffix else "0" if type_.kind == "opaque" else f"(({name}){bits})"


def signed(text: str, type_: Type) -> str:
    """The integer `text`, read as signed."""
    unit, name = type_.scalar, c_type(type_, signed=True)
    if type_ is I1:
        return f"(-(int){text})"
    if unit is I1:
        return text
    spare = 8 * unit.size - unit.bits
    if type_ is not unit:
        return f"(as_{name}({text} << {spare}) >> {spare})" if spare else f"as_{name}({text})"
    return f"(({name})({text} << {spare}) >> {spare})" if spare else f"(({name}){text})"


def convert(text: str, name: str) -> str:
    if name[-1].isdigit():
        return f"__builtin_convertvector({text}, {name})"
    return f"(({name})({text}))"


def as_type(text: str, type_: Type) -> str:
    """An integer expression of about the right kind, as exactly the holder of `type_`."""
    unit, name = type_.scalar, c_type(type_)
    text = f"({name})({text})" if type_ is unit else f"as_{name}({text})"
    if type_ is I1 or unit is I1 or unit.bits == 8 * unit.size:
        return text
    return f"({text} & {literal(Const(unit, (1 << unit.bits) - 1))})"


def select(condition: str, flags: Type, yes: str, no: str, type_: Type) -> str:
    unit = type_.scalar
    if flags is not I1 and unit is not I1 and unit.size != 4:
        condition = convert(condition, c_type(type_.like(integer(8 * unit.size)), signed=True))
    return f"({condition} ? {yes} : {no})"


def flags_of(comparison: str, operand: Type) -> str:
    """The result of comparing two values of type `operand`."""
    if operand.kind != "vector" or operand.scalar.size == 4 or operand.scalar is I1:
        return f"({comparison})"
    return convert(comparison, f"int{operand.count}")
