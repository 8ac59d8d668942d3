"""One kernel with its launch and its data."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from .parameters import Buffer, Local, Parameter

Argument = NDArray[Any] | np.generic | cl.LocalMemory

# The C type of a scalar, and the suffix of its literals.
_SCALARS = {
    np.int32: ("int", ""),
    np.uint32: ("uint", "u"),
    np.float32: ("float", "f"),
    np.float64: ("double", ""),
}


@dataclass(frozen=True)
class Case:
    parameters: Mapping[str, Parameter]  # the first is an output
    extents: tuple[int, ...]  # the work-items that have work to do
    local_size: tuple[int, ...] | None
    body: str
    preamble: str = ""

    @property
    def source(self) -> str:
        """The program as its author would write it. The kernel is named `k`."""
        return self._program(expert=False)

    def expert_source(self) -> str:
        """The peer's form: the same arguments, with constant scalars and `restrict` buffers."""
        return self._program(expert=True)

    @property
    def global_size(self) -> tuple[int, ...]:
        """The extents, rounded up to whole work-groups."""
        groups = self.local_size or (1,) * len(self.extents)
        return tuple(-(-n // size) * size for n, size in zip(self.extents, groups, strict=True))

    @property
    def fixes_local_size(self) -> bool:
        """Whether the kernel sees its work-group, so that another local size would break it."""
        return bool(re.search(r"get_(local|group|num)_", self.body))

    def arguments(self, rng: np.random.Generator) -> dict[str, Argument]:
        """Fresh values by parameter name, in the kernel's order."""
        arguments: dict[str, Argument] = {}
        for name, parameter in self.parameters.items():
            if isinstance(parameter, Buffer):
                arguments[name] = parameter.fill(rng)
            elif isinstance(parameter, Local):
                arguments[name] = cl.LocalMemory(parameter.nbytes)
            else:
                arguments[name] = parameter
        return arguments

    def _program(self, expert: bool) -> str:
        declarations, constants = [], ""
        for name, parameter in self.parameters.items():
            if isinstance(parameter, Buffer):
                const = "const " if parameter.const else ""
                restrict = "restrict " if expert else ""
                declarations.append(f"{const}__global {parameter.ctype} *{restrict}{name}")
            elif isinstance(parameter, Local):
                declarations.append(f"__local {parameter.ctype} *{name}")
            else:
                ctype, suffix = _SCALARS[type(parameter)]
                declarations.append(f"{ctype} {name}{'_unused' if expert else ''}")
                if expert:
                    constants += f"const {ctype} {name} = {parameter}{suffix};\n"
        body = textwrap.indent(constants + textwrap.dedent(self.body).strip(), "    ")
        kernel = f"__kernel void k({', '.join(declarations)}) {{\n{body}\n}}\n"
        return f"{textwrap.dedent(self.preamble)}\n{kernel}".lstrip()
