"""Which forms of a built-in give the bits that an ordinary launch gives."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyopencl as cl

from ..compiler import routines
from ..compiler.c_calls import routine_name
from ..compiler.c_helpers import Helpers
from ..compiler.c_types import c_type
from ..compiler.emit import define_routine, program_text
from ..passes.errors import Declined
from ..passes.facts import ROUTINE_SLOT, Target
from ..passes.ir.builtins import Builtin
from ..passes.ir.types import Type, integer
lazy from .driver import Driver

_INPUTS = 1 << 26
_CHUNK = 1 << 20
_SPAN = 1024  # inputs for each work-item of the forms that run alone in their group
_FLOATS = {"half": ("ushort", 5, 16), "float": ("uint", 8, 32), "double": ("ulong", 11, 64)}


def agreeing_forms(
    driver: Driver, called: Builtin, result: Type, target: Target, options: Sequence[str]
) -> tuple[list[str], str]:
    """Those among "scalar", "vector" and "routine", and the driver's IR for it, if known."""
    sweep = _Sweep(driver, called, result, options)
    forms = {"scalar": [sweep.alone(1)]}
    if called.elementwise and result.count == 1:
        forms["vector"] = [sweep.alone(16), sweep.alone(8)]
    seconds = sweep.run(forms)
    agreeing, text = list(seconds), ""
    if "scalar" in agreeing:
        with suppress(Declined, RuntimeError, cl.Error):  # the other forms remain
            binary = driver.build(routines.wrapper_source(called, result), options).binaries[0]
            text = routines.read_routine(binary, target) or ""
            seconds |= sweep.run({"routine": [sweep.routine(text)]}) if text else {}
            if text and seconds.get("routine", math.inf) < 0.8 * seconds.get("vector", math.inf):
                agreeing = ["scalar", "routine"]
    return agreeing, text


class _Sweep:
    """Each component of each operand, and of the result, has a row of `_CHUNK` cells."""

    def __init__(
        self, driver: Driver, called: Builtin, result: Type, options: Sequence[str]
    ) -> None:
        self.driver, self.called, self.result, self.options = driver, called, result, options
        self.helpers = Helpers()
        self.operands = list(map(routines.components, called.params))
        self.inputs = [scalar for scalar, count in self.operands for _ in range(count)]
        self.rows = [
            f"((global {scalar}*)(in + {row * 8 * _CHUNK}))"
            for row, scalar in enumerate(self.inputs)
        ]
        self.unit = c_type(result.scalar)

    def _call(self, width: int) -> str:
        """A statement for the inputs from `i` on."""
        called, rows = self.called.with_width(width) if width > 1 else self.called, iter(self.rows)
        if width > 1:
            args = ", ".join(f"vload{width}(0, {row} + i)" for row in rows)
            value = f"as_{self.unit}{width}({self.helpers.spelling(called)}({args}))"
            return f"vstore{width}({value}, 0, out + i);"
        pairs = zip(called.params, self.operands, strict=True)
        args = ", ".join(
            f"({name})({', '.join(f'{next(rows)}[i]' for _ in range(n))})" for name, (_, n) in pairs
        )
        name, count = c_type(self.result), self.result.count
        stores = (f"out[{n * _CHUNK} + i] = r{f'.s{n:x}' * (count > 1)};" for n in range(count))
        return f"{name} r = as_{name}({self.helpers.spelling(called)}({args})); {' '.join(stores)}"

    def _kernel(self, width: int, statement: str) -> str:
        return (
            "kernel __attribute__((vec_type_hint(float16))) void NAME(global uchar *in, "
            f"global {self.unit} *out) {{ for (size_t i = get_global_id(0) * {_SPAN}, "
            f"end = i + {_SPAN}; i < end; i += {width}) {{ {statement} }} }}"
        )

    def alone(self, width: int) -> str:
        return self._kernel(width, self._call(width))

    def routine(self, text: str) -> str:
        def slot(number: int, scalar: str) -> str:
            return f"*({scalar}16*)(array + {number * ROUTINE_SLOT})"

        first, count = len(self.rows), self.result.count
        lines = [f"uchar array[{(first + count) * ROUTINE_SLOT}] __attribute__((aligned(128)));"]
        lines += (
            f"{slot(n, self.inputs[n])} = vload16(0, {row} + i);" for n, row in enumerate(self.rows)
        )
        lines.append(f"{routine_name('swept')}(array);")
        lines += (
            f"vstore16({slot(first + n, self.unit)}, 0, out + {n * _CHUNK} + i);"
            for n in range(count)
        )
        definition = define_routine(routines.merge_routine(text, 16), "swept", self.helpers)
        return definition + self._kernel(16, " ".join(lines))

    def _fill(self, row: int, scalar: str) -> str:
        if scalar not in _FLOATS:
            return f"{self.rows[row]}[i] = (char)lo_mix(start + i) >> i % 6;"
        bits, exponent, width = _FLOATS[scalar]
        top = f"lo_bits(start + i, {row}, {exponent}) >> {64 - width}"
        return f"{self.rows[row]}[i] = as_{scalar}(({bits})({top}));"

    def run(self, forms: dict[str, list[str]]) -> dict[str, float]:
        """The forms that agree, with the seconds that they take on numbers near one."""
        driver, queue, start = self.driver, self.driver.queue, "size_t i = get_global_id(0);"
        fills = " ".join(map(self._fill, range(len(self.rows)), self.inputs, strict=True))
        parts = [
            Path(__file__).with_name("sweep.cl").read_text(),
            f"LO_COMPARE({self.unit}, {c_type(integer(self.result.scalar.bits))})",
            f"kernel void fill(global uchar *in, uint start) {{ {start} {fills} }}",
            f"kernel void stock(global uchar *in, global {self.unit} *out)",
            f"{{ {start} {self._call(1)} }}",
            *(
                text.replace("NAME", f"{form}{n}")
                for form, texts in forms.items()
                for n, text in enumerate(texts)
            ),
        ]
        program = driver.build(program_text(self.helpers, parts), self.options)
        kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}
        inputs = cl.Buffer(driver.context, 0, 8 * _CHUNK * len(self.rows))
        expected, found = (
            cl.Buffer(driver.context, 0, 8 * _CHUNK * self.result.count) for _ in range(2)
        )
        agreeing, differs = dict.fromkeys(forms, 0.0), np.zeros(1, np.int32)
        for first in range(0, _INPUTS, _CHUNK):
            if not agreeing:
                break
            kernels["fill"](queue, (_CHUNK,), (64,), inputs, np.uint32(first))
            kernels["stock"](queue, (_CHUNK,), (64,), inputs, expected)
            for form in list(agreeing):
                flag = driver.upload(np.zeros(1, np.int32))
                for n in reversed(range(len(forms[form]))):
                    event = kernels[f"{form}{n}"](queue, (_CHUNK // _SPAN,), (1,), inputs, found)
                    kernels["compare"](
                        queue, (_CHUNK * self.result.count,), (64,), expected, found, flag
                    )
                cl.enqueue_copy(queue, differs, flag)
                agreeing[form] += (
                    (event.profile.end - event.profile.start) * 1e-9 * (first >> 24 == 1)
                )
                if differs[0]:
                    del agreeing[form]
        return agreeing
