"""Finds the memory behind a launch's pointers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyopencl as cl

from ..passes.errors import Declined
from .device import Device
from .memory import Copy, page_span
from .native import Object, Span
from .plan import PAGE, Body, Row


@dataclass
class Binding:
    aliases: tuple[tuple[int, int], ...] = ()
    arguments: dict[str, cl.Buffer | int] = field(default_factory=dict)
    read: list[Span] = field(default_factory=list)  # pages, including those that are written
    written: list[Span] = field(default_factory=list)
    tables: list[Span] = field(default_factory=list)
    copies: dict[Copy, bool] = field(default_factory=dict)  # and whether each is written
    changed: list[Span] = field(default_factory=list)  # the objects that are written directly
    room: dict[int, tuple[int, int]] = field(default_factory=dict)  # offsets within each object
    arrays: dict[int, Span] = field(default_factory=dict)  # mirrored objects, by their first word
    transposed: dict[Span, Row] = field(default_factory=dict)
    size: int = 0  # of all the objects
    rows_apart: bool = True  # no two pointers that lead to written memory lead to the same
    lasting: bool = True  # it holds until the memory's layout changes


def _objects(device: Device, body: Body, words: Sequence[int], lowest: int) -> list[Object]:
    """`lowest` is an address below all of the program's frames."""
    native, found = device.native, list[Object | None]()
    state = native.state
    stack = Object((start := state.frame or lowest, state.stack_end - start))
    for each in body.memory:
        address = words[each.word]
        known = native.find(address)
        if known is None and each.size:
            known = Object((address, each.size))
        if known is None and start <= address < state.stack_end:
            known = stack
        if state.stack_start <= address < start and each.written and not each.private:
            raise Declined(f"it writes through `{each.name}` to a thread's own variable")
        if known is None:
            raise Declined(f"`{each.name}` points to memory of an unknown size")
        found.append(known)
    objects = [each for each in found if each]
    if stack in objects:
        return [stack if start <= each.exact[0] < state.stack_end else each for each in objects]
    return objects


def bind(device: Device, body: Body, words: Sequence[int], lowest: int) -> Binding:
    objects, addresses = _objects(device, body, words, lowest), [words[m.word] for m in body.memory]
    binding, mirrored = Binding(), device.mirrored
    binding.aliases = tuple(
        (objects.index(o), addresses.index(a)) for o, a in zip(objects, addresses, strict=True)
    )
    binding.size = sum(each.exact[1] for each in set(objects))
    indirect = any(each.depth for each in body.memory)
    start, size = device.native.heap
    if indirect:
        heap = mirrored.heap() if mirrored else device.shared.buffer((start, PAGE))
        binding.arguments |= {"heap": heap, "tables": heap, "origin": start}
    for memory, found, address, (first, _) in zip(
        body.memory, objects, addresses, binding.aliases, strict=True
    ):
        written = 0 in memory.written
        binding.changed += [found.exact] * written
        binding.room[memory.word] = found.exact[0] - address, sum(found.exact) - address
        if not mirrored:
            span = found.pages or page_span(found.exact)
            buffer = device.shared.buffer(span)
        elif found.pages:
            span, buffer = found.pages, mirrored.buffer(found.pages)
            binding.read.append(span)
            binding.arrays[body.memory[first].word] = found.exact
            binding.written += [span] * written
            binding.tables += [span] * bool(memory.depth)
            if indirect and start <= address < start + size:  # a kernel may not have both
                span, buffer = (start, size), mirrored.heap()
        else:
            copy = mirrored.copy(span := found.exact)
            buffer, binding.copies[copy] = copy.buffer, written or binding.copies.get(copy, False)
        binding.arguments[f"b{memory.word}"] = buffer
        binding.arguments[f"o{memory.word}"] = address - span[0]
        binding.arguments[f"d{memory.word}"] = address - addresses[first]
    if indirect and mirrored:
        _add_rows(device, body, objects, binding)
    return binding


def _add_rows(device: Device, body: Body, objects: list[Object], binding: Binding) -> None:
    cells = {(found, 0): np.array(found.exact[:1]) for found in objects}
    written = set()
    for memory, found in zip(body.memory, objects, strict=True):
        written |= {(found, depth) for depth in memory.written}
        if not memory.depth:
            continue
        binding.lasting &= bool(found.pages)
        for depth, level in enumerate(
            device.levels(found.exact, bool(found.pages), memory.depth, memory.name), 1
        ):
            binding.read += level.pages
            binding.written += level.pages * (depth in memory.written)
            binding.tables += level.pages * (depth < memory.depth)
            binding.size += sum(size for _, size in level.pages) * ((found, depth) not in cells)
            cells[found, depth] = level.cells
    every, counts = np.unique(np.concatenate(list(cells.values())), return_counts=True)
    binding.rows_apart = not any(np.isin(cells[key], every[counts > 1]).any() for key in written)
