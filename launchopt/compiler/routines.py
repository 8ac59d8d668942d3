"""A driver's own scalar built-ins, merged into lanes.

PoCL's vector `exp`, `sin` and others round differently from its scalar ones. Its program binaries
hold the scalar code as LLVM bitcode, though, and merging that keeps every bit.
"""

import re
from functools import lru_cache

from ..passes import floats
from ..passes.addresses import flatten
from ..passes.facts import ROUTINE_SLOT, Plan, Target
from ..passes.ir.builder import Builder
from ..passes.ir.builtins import Builtin
from ..passes.ir.model import Function, const
from ..passes.ir.parse import parse
from ..passes.ir.printer import NAME, to_llvm
from ..passes.ir.rewrite import sort_blocks
from ..passes.ir.types import CONSTANT, I32, VOID, Type, pointer
from ..passes.lower_builtins import lower_builtins
from ..passes.merge.control import merge
from ..passes.private_arrays import spread_private_arrays
from ..passes.scalarize import scalarize
from . import llvm
from .c_helpers import Helpers
from .c_types import c_type

_BITCODE = re.compile(rb"/program\.bc(....)(?=BC\xc0\xde)", re.S)


def components(type_name: str) -> tuple[str, int]:
    scalar = type_name.rstrip("0123456789")
    return scalar, int(type_name[len(scalar) :] or 1)


def wrapper_source(called: Builtin, result: Type) -> str:
    """A kernel that does for one lane what the routine does: operands first, then results."""
    helpers, slots = Helpers(), iter(range(0, 64 * ROUTINE_SLOT, ROUTINE_SLOT))

    def cells(scalar: str, count: int) -> list[str]:
        return [f"((global {scalar}*)(array + {next(slots)}))[lane]" for _ in range(count)]

    operands = [f"({name})({', '.join(cells(*components(name)))})" for name in called.params]
    call = f"as_{c_type(result)}({helpers.spelling(called)}({', '.join(operands)}))"
    stores = (
        f"{cell} = r{f'.s{index:x}' * (result.count > 1)};"
        for index, cell in enumerate(cells(c_type(result.scalar), result.count))
    )
    body = f"{c_type(result)} r = {call}; {' '.join(stores)}"
    return "\n".join(
        [
            *helpers.definitions.values(),
            f"kernel void k(global uchar *array, int lane) {{ {body} }}",
        ]
    )


def read_routine(binary: bytes, target: Target) -> str | None:
    """The IR of the wrapper in a driver's binary, if that holds any."""
    if not (found := _BITCODE.search(binary)):
        return None
    length = int.from_bytes(found[1], "little")
    function = llvm.extract_from_bitcode(binary[found.end() : found.end() + length], "k")
    lower_builtins(function)
    floats.contract(function, target.contraction)
    scalarize(function)
    array, lane = function.params
    array.name, array.noalias, array.align, lane.name, lane.limit = "array", True, 64, "item0", 16
    return to_llvm(llvm.optimize(function, llvm.SIMPLIFY))


@lru_cache(maxsize=64)
def merge_routine(text: str, lanes: int) -> Function:
    body = llvm.optimize(parse(text, NAME), llvm.NORMALIZE)
    for table in body.globals():
        table.type = pointer(CONSTANT)
    scalarize(body)
    flatten(body, I32)
    shapes, function = spread_private_arrays(body, Plan(lanes)), Function(body.params[:1], [])
    b = Builder(function)
    merge(b, shapes, dict.fromkeys(body.params[1:], const(I32, 0)), Target())
    b.emit("ret", VOID)
    sort_blocks(function)
    return llvm.optimize(function, llvm.CLEAN)
