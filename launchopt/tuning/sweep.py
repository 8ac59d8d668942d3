"""Which forms of a built-in give the bits that an ordinary launch gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyopencl as cl

from ..passes.ir.builtins import Builtin

if TYPE_CHECKING:
    from .driver import Driver

_INPUTS = 1 << 26
_CHUNK = 1 << 20
_WIDTHS = (16, 8)
_BITS = {"half": "ushort", "float": "uint", "double": "ulong"}

# Half of the inputs run through every exponent in order. The rest put unlike neighbours in one
# vector: some of any size, some near one, where most work is done, and some special.
_SOURCE = """
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif
ulong lo_mix(ulong x) {{
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15ul;
    x = (x ^ x >> 29) * 0xd1342543de82ef95ul;
    return x ^ x >> 32;
}}
ulong lo_bits(ulong i, int operand, int exponent) {{
    ulong noise = lo_mix(i * 4 + operand + 1), sign = noise & 1ul << 63;
    if (i >> 25) return operand ? noise : i << 39 | noise >> 25;
    if (noise % 61 == 0) return sign | (noise & 256 ? (1ul << exponent) - 1 << 63 - exponent : 0);
    if (i >> 23 == 0) return noise;
    ulong near_one = (1ul << exponent - 1) - 9 + (noise & 15);
    return sign | near_one << 63 - exponent | noise << 1 >> exponent + 1;
}}
kernel void fill({pointers}, uint start) {{
    size_t i = get_global_id(0);
    {fills}
}}
kernel void scalar({pointers}, global {result} *out) {{
    size_t i = get_global_id(0);
    out[i] = {scalar};
}}
kernel void compare(global {result} *a, global {result} *b, global int *differs) {{
    size_t i = get_global_id(0);
    if (as_{bits}(a[i]) != as_{bits}(b[i]) && (a[i] == a[i] || b[i] == b[i])) *differs = 1;
}}
"""
_ALONE = """
kernel __attribute__((vec_type_hint(float16))) void width{width}({pointers}, global {result} *out) {{
    for (size_t i = get_global_id(0) * {count}, end = i + {count}; i < end; i++) {statement};
}}
"""
_SPAN = 1024


def sweep(driver: Driver, called: Builtin, options: Sequence[str]) -> list[str]:
    """Returns "scalar" if a lone scalar call agrees throughout, and "vector" if vectors do."""
    program, queue = driver.build(_source(called), options), driver.queue
    fill, stock, compare = program.fill, program.scalar, program.compare
    *inputs, expected, found = (
        cl.Buffer(driver.context, 0, 8 * _CHUNK) for _ in range(len(called.params) + 2)
    )
    forms = {
        "scalar": [program.width1],
        "vector": [cl.Kernel(program, f"width{n}") for n in _WIDTHS],
    }
    differs = np.zeros(1, np.int32)
    for start in range(0, _INPUTS, _CHUNK):
        fill(queue, (_CHUNK,), (64,), *inputs, np.uint32(start))
        stock(queue, (_CHUNK,), (64,), *inputs, expected)
        for form, kernels in list(forms.items()):
            flag = driver.upload(np.zeros(1, np.int32))
            for kernel in kernels:
                kernel(queue, (_CHUNK // _SPAN,), (1,), *inputs, found)
                compare(queue, (_CHUNK,), (64,), expected, found, flag)
            cl.enqueue_copy(queue, differs, flag)
            if differs[0]:
                del forms[form]
    return list(forms)


def _source(called: Builtin) -> str:
    pointers = ", ".join(f"global {type_} *p{n}" for n, type_ in enumerate(called.params))
    result = called.params[0]
    if called.name.startswith("convert_") or called.name == "ilogb":
        result = (*called.name.split("_"), "int")[1]
    fills = []
    for n, type_ in enumerate(called.params):
        exponent, width = {"half": (5, 16), "float": (8, 32), "double": (11, 64)}.get(type_, (0, 0))
        value = (
            f"as_{type_}(({_BITS.get(type_)})(lo_bits(start + i, {n}, {exponent}) >> {64 - width}))"
        )
        fills.append(f"p{n}[i] = {value if width else '(char)lo_mix(start + i) >> i % 6'};")

    def call(width: int) -> str:
        args = (f"vload{width}(i, p{n})" if width > 1 else f"p{n}[i]" for n in range(len(fills)))
        return f"{called.with_width(width).name}({', '.join(args)})"

    fields = {"pointers": pointers, "result": result, "bits": _BITS.get(result, result)}
    source = _SOURCE.format(fills=" ".join(fills), scalar=call(1), **fields)
    for width in (1, *_WIDTHS):
        statement = f"vstore{width}({call(width)}, i, out)" if width > 1 else f"out[i] = {call(1)}"
        source += _ALONE.format(width=width, count=_SPAN // width, statement=statement, **fields)
    return source
