"""Wraps a piece of OpenCL C in a kernel, and checks it against stock."""

import numpy as np
import pytest
from forcing import Launch, driver, floats, integers

from launchopt.passes.facts import ONES, Plan

N, GROUP = 64, 16
ROW = N * 128  # bytes of output for each row of a table
MERGED = Plan(lanes=8, group=ONES)


def launch(body, ahead="", extra=(), options=(), group=GROUP):
    """`extra` has a declaration and a value for each further argument."""
    source = f"""{ahead}
    kernel void k(global int *out, global float *real, global const float *f, global const int *w,
                  int n {"".join(f", {declaration}" for declaration, _ in extra)}) {{
        int i = get_global_id(0), a = w[i], b = w[i + 64], c = w[i + 128];
        float x = f[i], y = f[i + 64], z = f[i + 128];
        {body}
    }}"""
    rows = max(1, body.count("\n"))
    outputs = [np.zeros(rows * ROW // 4, np.int32), np.zeros(N * 16, np.float32)]
    arguments = [*outputs, floats(N * 64), integers(N * 128), np.int32(7)]
    arguments += [value for _, value in extra]
    return Launch(source, (N,), (group,), arguments, options=options)


def check(*arguments, plan=MERGED, sweep=False, **keywords):
    launch(*arguments, **keywords).check(*filter(None, [Plan(), plan]), sweep=sweep)


def table(*groups):
    """Statements that store each expression in its own row. A group is a type and expressions."""
    rows = [(type_, each) for type_, text in groups for each in text.split(";")]
    lines = []
    for index, (type_, text) in enumerate(rows):
        scalar = type_.rstrip("0123456789")
        row, width = f"(global {scalar} *)(out + {index * ROW // 4})", type_[len(scalar) :]
        text = " ".join(text.split())
        lines.append(f"vstore{width}({text}, i, {row});" if width else f"({row})[i] = {text};")
    return "\n".join(["", *lines, ""])


def operands(type_):
    """Declares p, q and r."""
    scalar = type_.rstrip("0123456789")
    width = type_[len(scalar) :]
    data = "f" if scalar in ("half", "float", "double") else f"((global const {scalar} *)w)"
    loads = (
        f"vload{width}(i + {k * N}, {data})" if width else f"{data}[i + {k * N}]" for k in range(3)
    )
    return " ".join(
        f"{type_} {v} = convert_{type_}({x});" for v, x in zip("pqr", loads, strict=True)
    )


def calls(names, arguments):
    return ";".join(f"{name}({arguments})" for name in names.split())


def require(extension):
    if extension not in driver().device.extensions:
        pytest.skip(f"the driver lacks {extension}")
