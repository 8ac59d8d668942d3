"""One device in the worker: building programs for it, and finding out how it behaves."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from .. import storage
from ..compiler import clang
from ..compiler.pipeline import load_kernel
from ..compiler.summary import inexact_calls
from ..devices import identify
from ..passes.analysis.cfg import Cfg
from ..passes.errors import Declined
from ..passes.facts import Target
from ..passes.floats import only_summed
from ..passes.ir.builtins import builtin
from ..passes.ir.model import Function
from ..program import Program, Unit
from ..runtime import cores
from ..runtime.sources import build_program, build_source
from ..settings import settings
from . import probes
from .chains import load_chain
from .sweep import agreeing_forms

_MACRO_ROOM = 256
_MOST_ORIGINALS = 32
# Seconds that a replayed launch waits for the driver's threads, which a program keeps awake.
_WAKING = {"Intel(R) OpenCL": 20e-6}


class Driver:
    def __init__(self, device: cl.Device) -> None:
        self.device, self.id = device, identify(device)
        self.gpu = not device.type & cl.device_type.CPU
        self.is_known_cpu = not self.gpu and device.platform.name in probes.IMAGE_LAYOUTS
        self.waking = 0.0 if self.gpu else _WAKING.get(device.platform.name, 0.0)
        self.context = cl.Context([device])
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self.queue = cl.CommandQueue(self.context, properties=profiling)
        cores.spread(self.context, device)
        self._ir: dict[str, list[str]] = {}
        # Each signature and each chain replays it, and a library's program takes seconds to build.
        self.build_original = lru_cache(_MOST_ORIGINALS)(partial(build_program, self.context))

    def build(self, source: str | bytes, options: Iterable[str] = ()) -> cl.Program:
        return build_source(self.context, source, options)

    def upload(self, array: NDArray[Any]) -> cl.Buffer:
        return cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array)

    def load(self, program: Program, name: str, exact: bool = False) -> tuple[Function, Target]:
        """The kernel's IR, and what may be done with its floats. `exact` overrules the setting."""
        if program.chain:
            return load_chain(self, program, exact)
        options = program.code_options
        if program.digest not in self._ir:
            command = clang.command(settings().clang)
            units = [clang.to_ir(command, u, self.macros(u, options)) for u in program.units]
            self._ir = {program.digest: units}
        target = self._target(options)
        text = "".join(part for unit in program.units for part in (unit.text, *unit.headers))
        if target.contraction == "anywhere" and clang.forbids_contraction(text):
            target = replace(target, contraction="expression")
        if settings().relaxed and not exact:  # an explicit FMA would keep sums in their order
            target = replace(target, relaxed=True, contraction="never", divides_in_doubles=False)
        kernel = load_kernel(self._ir[program.digest], name, target)
        if target.contraction == "anywhere":
            self._require_own_roundings(kernel, options)
        if self.gpu:  # it has no vector units within a thread, so one form of each built-in
            return kernel, target
        if any("Image" in param.type.text for param in kernel.params):
            target = replace(target, **self._remembered(partial(probes.images, self), "images"))
        forms, texts = {}, {}
        for called, result in inexact_calls(kernel).items():
            if target.relaxed and called.elementwise and result.count == 1:
                forms[called.symbol] = ["scalar", "vector"]
                continue
            sweep = partial(agreeing_forms, self, called, result, self._target(options), options)
            found, text = self._remembered(sweep, "sweep", called.symbol, *options)
            if {"scalar", "vector"}.isdisjoint(found):
                raise Declined(f"this driver's {called.name} gives other bits in any other launch")
            if "scalar" not in found and self._stays_scalar(program, name):
                raise Declined(f"this driver's {called.name} depends on how it is vectorized")
            forms[called.symbol], texts[called.symbol] = found, text
        return kernel, replace(
            target,
            scalar_math=frozenset(name for name, found in forms.items() if "scalar" in found),
            vector_math=frozenset(name for name, found in forms.items() if "vector" in found),
            inlined={name: text.count("\n") for name, text in texts.items()},
            routines={name: texts[name] for name, found in forms.items() if "routine" in found},
        )

    def parameter_names(self, program: Program, name: str) -> list[str]:
        """Of the kernel that was loaded last. A chain's have none."""
        return clang.parameter_names("".join(self._ir.get(program.digest, ())), name)

    def _stays_scalar(self, program: Program, name: str) -> bool:
        """Intel's runtime vectorizes the sweep's plain kernel, but not every other."""
        built: Any = self.build_original(program)
        log = built.get_build_info(self.device, cl.program_build_info.LOG)
        return f'Kernel "{name}" was not vectorized' in log

    def _require_own_roundings(self, kernel: Function, options: Sequence[str]) -> None:
        """Variants round a built-in's result, so the original must do that too."""
        summed = {builtin(inst.callee) for inst in only_summed(kernel, Cfg(kernel))}
        for called, result in inexact_calls(kernel).items():
            probe = partial(probes.fused_into_sums, self, called, result, options)
            doubtful = called in summed and called.name != "muladd"  # which keeps its freedom
            if doubtful and self._remembered(probe, "fused", called.symbol, *options):
                raise Declined(f"this driver fuses the end of {called.name} into a sum")

    def macros(self, unit: Unit, options: Sequence[str]) -> dict[str, str | None]:
        key, names = storage.key("macros", self.id, *options), clang.macros_to_ask(unit)
        known: dict[str, str | None] = storage.store().get(key) or {}
        if missing := [name for name in names if name not in known]:
            known |= self._ask(missing, options)
            storage.store().put(key, known)
        return {name: known[name] for name in names}

    def _ask(self, names: list[str], options: Sequence[str]) -> dict[str, str | None]:
        rows = (f'#ifdef {name}\n"=" LO_TEXT({name})\n#endif\n"\\n"' for name in names)
        source = "\n".join(
            [
                "#define LO_QUOTE(x) #x\n#define LO_TEXT(x) LO_QUOTE((x))",
                "constant char lo_text[] =",
                *rows,
                ";\nkernel void probe(global char *out, int room) {",
                "for (int i = 0; i < sizeof lo_text && i < room; i++) out[i] = lo_text[i]; }",
            ]
        )
        text = np.zeros(_MACRO_ROOM * (len(names) + 64), np.uint8)
        out = self.upload(text)
        self.build(source, options).probe(self.queue, (1,), (1,), out, np.int32(text.size))
        cl.enqueue_copy(self.queue, text, out)
        lines = text.tobytes().decode("latin-1").split("\n")[:-1]
        return {name: line[2:-1] if line else None for name, line in zip(names, lines, strict=True)}

    def _target(self, options: Sequence[str]) -> Target:
        found = self._remembered(partial(probes.behaviour, self, options), "behaviour", *options)
        # Some options let the driver divide approximately.
        doubles = not self.gpu and bool(self.device.double_fp_config) and not options
        # The driver keeps some local memory for itself.
        room = min(self.device.local_mem_size - 1024, 1 << 16 if self.gpu else 1 << 17)
        return Target(self.gpu, divides_in_doubles=doubles, local_memory=room, **found)

    def _remembered(self, find: Callable[[], Any], kind: str, *parts: str) -> Any:
        key = storage.key(kind, self.id, *parts)
        if (found := storage.store().get(key)) is None:
            storage.store().put(key, found := find())
        return found
