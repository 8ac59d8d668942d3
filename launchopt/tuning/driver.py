"""One device in the worker: building programs for it, and finding out how it behaves."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from .. import storage
from ..compiler import clang
from ..compiler.pipeline import load_kernel
from ..compiler.summary import inexact_calls
from ..devices import identify
from ..passes.errors import Declined
from ..passes.facts import Target
from ..passes.images import WORDS
from ..passes.ir.model import Function
from ..program import Program, Unit
from ..runtime.stock import build_uncached
from ..settings import settings
from .sweep import agreeing_forms

_MACRO_ROOM = 256
_ARITHMETIC = """
kernel void probe(global float *out, global const float *in) {
    size_t i = get_global_id(0), n = get_global_size(0);
    float a = in[i], b = in[n + i], c = in[2*n + i], d = in[3*n + i];
    out[i] = a * b + c;
    float product = a * d;
    out[n + i] = product + c;
    out[2*n + i] = a / b;
    out[3*n + i] = c / 3.0f;
}
"""


_DESCRIPTOR = """
kernel void probe(global int *out, read_only image3d_t image, int follow) {
    global int *words = __builtin_astype(image, global int *);
    for (int i = 0; i < 12; i++) out[i] = words[i];
    if (follow) out[15] = ((global int *)*(global ulong *)words)[5 * 7 * 16 - 1];
}
"""


class Driver:
    def __init__(self, device: cl.Device) -> None:
        self.device, self.id = device, identify(device)
        self.gpu = not device.type & cl.device_type.CPU
        self.context = cl.Context([device])
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self.queue = cl.CommandQueue(self.context, properties=profiling)
        self._ir: dict[str, list[str]] = {}

    def build(self, source: str | bytes, options: Iterable[str] = ()) -> cl.Program:
        return build_uncached(self.context, source, _joined(options))

    def build_original(self, program: Program) -> cl.Program:
        built = []
        for unit in program.units:
            with tempfile.TemporaryDirectory(prefix="launchopt-") as folder:
                unit.write_headers(Path(folder))
                source, options = unit.text.encode("latin-1"), (*unit.options, "-I", folder)
                if program.link_options is None:
                    return self.build(source, options)
                built.append(cl.Program(self.context, source).compile([_joined(options)]))
        link: Callable[..., cl.Program] = cl.link_program
        return link(self.context, built, list(program.link_options or ()))

    def upload(self, array: NDArray[Any]) -> cl.Buffer:
        return cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array)

    def load(self, program: Program, name: str) -> tuple[Function, Target]:
        """The kernel's IR, and what may be done with its floats."""
        options = program.code_options
        if program.digest not in self._ir:
            command = clang.command(settings().clang)
            units = [clang.to_ir(command, u, self._macros(u, options)) for u in program.units]
            self._ir = {program.digest: units}
        target = self._target(options)
        text = "".join(part for unit in program.units for part in (unit.text, *unit.headers))
        if target.contraction == "anywhere" and clang.forbids_contraction(text):
            target = replace(target, contraction="expression")
        if settings().relaxed:  # an explicit FMA would keep the driver from reordering a sum
            target = replace(target, relaxed=True, contraction="never", divides_in_doubles=False)
        kernel = load_kernel(self._ir[program.digest], name, target)
        if self.gpu:  # it has no vector units within a thread, so one form of each built-in
            return kernel, target
        forms = {}
        for called, result in inexact_calls(kernel).items():
            if target.relaxed and called.elementwise and result.count == 1:
                forms[called.symbol] = {"scalar": "", "vector": ""}
                continue
            key = storage.key("sweep", self.id, called.symbol, *options)
            if (found := storage.store().get(key)) is None:
                found = agreeing_forms(self, called, result, self._target(options), options)
                storage.store().put(key, found)
            if not found.keys() & {"scalar", "vector"}:
                raise Declined(f"this driver's {called.name} gives other bits in any other launch")
            forms[called.symbol] = found
        return kernel, replace(
            target,
            scalar_math=frozenset(name for name, found in forms.items() if "scalar" in found),
            vector_math=frozenset(name for name, found in forms.items() if "vector" in found),
            routines={
                name: found["routine"] for name, found in forms.items() if "routine" in found
            },
        )

    def _macros(self, unit: Unit, options: Sequence[str]) -> dict[str, str | None]:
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
        key = storage.key("arithmetic", self.id, *options)
        if (found := storage.store().get(key)) is None:
            a, b, c, d = data = 1 + np.random.default_rng(0).random((4, 1024), np.float32)
            results, out = np.empty_like(data), self.upload(data)
            self.build(_ARITHMETIC, options).probe(
                self.queue, a.shape, (64,), out, self.upload(data)
            )
            cl.enqueue_copy(self.queue, results, out)
            inside, across, *quotients = (results != [a * b + c, a * d + c, a / b, c / 3]).any(
                axis=1
            )
            found = [
                "anywhere" if across else "expression" if inside else "never",
                not any(quotients),
            ]
            storage.store().put(key, found := [*found, self._shows_pixels()])
        # Some options let the driver divide approximately.
        doubles = not self.gpu and bool(self.device.double_fp_config) and not options
        return replace(Target(self.gpu, *found), divides_in_doubles=doubles)

    def _shows_pixels(self) -> bool:
        """Whether an image is a descriptor with the layout that `open_images` expects."""
        # Other drivers' compilers abort on the question.
        if self.gpu or self.device.platform.name != "Portable Computing Language":
            return False
        pixels = np.arange(5 * 7 * 16, dtype=np.int32).reshape(5, 7, 16)
        layout = cl.ImageFormat(cl.channel_order.R, cl.channel_type.SIGNED_INT32)
        flags, words = cl.mem_flags.COPY_HOST_PTR, np.zeros(16, np.int32)
        expected = [16, 7, 5, 64, 448, layout.channel_order, layout.channel_data_type]
        try:
            image = cl.create_image(self.context, flags, layout, (16, 7, 5), hostbuf=pixels)
            kernel, out = self.build(_DESCRIPTOR).probe, self.upload(words)
            for follow in (0, 1):  # the address is only followed if all else is in place
                kernel(self.queue, (1,), (1,), out, image, np.int32(follow))
                cl.enqueue_copy(self.queue, words, out)
                if list(words[list(WORDS.values())]) != expected:
                    return False
        except cl.Error:
            return False
        return bool(words[15] == pixels.flat[-1])


def _joined(options: Iterable[str]) -> str:
    return " ".join(f'"{option}"' if " " in option else option for option in options)
