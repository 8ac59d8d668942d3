"""Compiles a chosen plan and runs it beside stock, with no search and no replay check."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pyopencl as cl

from launchopt.compiler.pipeline import Specializer
from launchopt.compiler.summary import describe_parameters
from launchopt.passes.facts import Facts
from launchopt.passes.tables import LARGEST_TABLE
from launchopt.program import Program, freeze
from launchopt.recording import Geometry
from launchopt.runtime import memory
from launchopt.runtime.launcher import extra_argument
from launchopt.tuning.driver import Driver


@cache
def driver():
    return Driver(cl.create_some_context(interactive=False).devices[0])


@dataclass
class Launch:
    """`arguments` are arrays for buffers, numpy scalars, or anything else that pyopencl takes."""

    source: str
    global_size: tuple
    local_size: tuple | None
    arguments: list
    offset: tuple | None = None
    options: tuple = ()
    name: str = "k"

    def __post_init__(self):
        self.program = Program((freeze(self.source, self.options, {}),))
        self.geometry = Geometry.parse(self.global_size, self.local_size, self.offset, False)

    def _upload(self):
        arrays = {id(each): each for each in self.arguments if isinstance(each, np.ndarray)}
        buffers = {key: driver().upload(array) for key, array in arrays.items()}
        return [buffers.get(id(each), each) for each in self.arguments]

    def _results(self, values):
        results = []
        for array, value in zip(self.arguments, values, strict=True):
            if isinstance(array, np.ndarray):
                results.append(np.empty_like(array))
                cl.enqueue_copy(driver().queue, results[-1], value)
        return results

    def stock(self):
        kernel = cl.Kernel(driver().build_original(self.program), self.name)
        values = self._upload()
        sizes = self.global_size, self.local_size
        kernel(driver().queue, *sizes, *values, global_offset=self.offset)
        return self._results(values)

    def specializer(self, bind_scalars=True, bind_sizes=True, as_gpu=None, small=True, sweep=True):
        """Without `sweep`, which takes seconds, each lane calls built-ins as the source does."""
        with (
            nullcontext() if sweep else patch("launchopt.tuning.driver.inexact_calls", lambda _: {})
        ):
            kernel, target = driver().load(self.program, self.name)
        if as_gpu is not None:
            target = replace(target, gpu=as_gpu)
        values, geometry = self._upload(), self.geometry
        integers = {
            index: int.from_bytes(value.tobytes(), "little")
            for index, value in enumerate(values)
            if isinstance(value, np.integer)
        }
        binds = [parameter.binds and bind_scalars for parameter in describe_parameters(kernel)]
        buffers = {i: v for i, v in enumerate(values) if isinstance(v, cl.MemoryObject)}
        pointers = memory.pointer_facts({i: memory.extent(v.int_ptr) for i, v in buffers.items()})
        unknown = (None,) * len(self.global_size)
        facts = Facts(
            geometry.global_size if bind_sizes else unknown,
            self.local_size,
            geometry.offset if bind_sizes else unknown,
            tuple((index, value) for index, value in integers.items() if binds[index]),
            tuple(replace(pointer, small=small) for pointer in pointers),
        )
        typical = {f"a{index}": int(values[index]) for index in integers} | geometry.named()
        for index, image in buffers.items():
            if isinstance(image, cl.Image):
                typical[f"order{index}"] = image.format.channel_order
                typical[f"type{index}"] = image.format.channel_data_type
        arrays = {f"a{i}": a for i, a in enumerate(self.arguments) if isinstance(a, np.ndarray)}
        typical |= {f"bytes{name[1:]}": array.nbytes for name, array in arrays.items()}
        tables = {name: array.tobytes()[:LARGEST_TABLE] for name, array in arrays.items()}
        return Specializer(kernel, self.name, facts, target, typical, tables=tables)

    def variant(self, compiled):
        program = driver().build(compiled.emitted.source, self.program.code_options)
        kernel, values = cl.Kernel(program, self.name), self._upload()
        for index, name in enumerate(compiled.emitted.params):
            own = name.startswith("a")
            kernel.set_arg(
                index, values[int(name[1:])] if own else extra_argument(name, self.geometry)
            )
        cl.enqueue_nd_range_kernel(driver().queue, kernel, *compiled.grid.sizes(self.global_size))
        return self._results(values)

    def check(self, *plans, **facts):
        """Assert that each plan compiles and gives stock's bits. Returns the last one's source."""
        expected, specializer = self.stock(), self.specializer(**facts)
        for plan in plans:
            compiled = specializer.compile(plan)
            for found, wanted in zip(self.variant(compiled), expected, strict=True):
                wrong = np.flatnonzero(found.view(np.uint8) != wanted.view(np.uint8))
                assert not wrong.size, (plan, np.unique(wrong // found.itemsize)[:20])
        return compiled.emitted.source


def floats(count, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).normal(0, 2, count).astype(dtype)


def integers(count, seed=0, low=-(1 << 31), high=1 << 31):
    return np.random.default_rng(seed).integers(low, high, count, dtype=np.int32)


def image(pixels, order, type_, shape):
    layout = cl.ImageFormat(getattr(cl.channel_order, order), getattr(cl.channel_type, type_))
    flags = cl.mem_flags.COPY_HOST_PTR
    return cl.create_image(driver().context, flags, layout, shape, hostbuf=pixels)


def same_bits(found, expected):
    return all(a.tobytes() == b.tobytes() for a, b in zip(found, expected, strict=True))
