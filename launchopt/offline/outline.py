"""A launch without its data: as launchopt uses it, and to and from its stored form."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from math import prod
from typing import Any

import msgspec

from ..devices import DeviceId
from ..passes.facts import Pointer
from ..program import Program, Unit
from ..recording import Argument, Geometry, Recording
from ..runtime.family import Family
from ..runtime.memory import Extent, pointer_facts
from . import formats
from .formats import Error

# Drivers have other options that write files or load plug-ins.
_SAFE_OPTION = re.compile(
    r'-[DU][A-Za-z_][^"\x00-\x1f]*|-cl-[\w.=-]+|-W[\w=-]+|-[wg]|-O\d|-create-library'
    r"|-enable-link-options|-nv-[a-z-]+(=\w+)?|-f(no-)?(fast-math|unroll-loops)"
)


@dataclass(frozen=True)
class Declaration:
    """How the source declares an argument. Without a dtype, its contents are only bytes."""

    name: str | None = None
    dtype: str | None = None
    width: int = 1  # numbers in each element, padding included
    kind: str = ""  # as in `Parameter`, where the source is all that is known


@dataclass(frozen=True)
class Outline:
    recording: Recording
    declarations: tuple[Declaration, ...]
    unaligned: tuple[int, ...] = ()  # arguments that lay in host memory at an odd address
    varying: tuple[str, ...] = ()  # scalars and sizes that the application keeps changing

    @property
    def names(self) -> list[str]:
        return [each.name or f"a{index}" for index, each in enumerate(self.declarations)]

    @property
    def scalars(self) -> dict[int, bytes]:
        arguments = enumerate(self.recording.arguments)
        return {index: each.value for index, each in arguments if each.kind == "scalar"}

    @property
    def pointers(self) -> tuple[Pointer, ...]:
        extents = {
            index: Extent(0 if each.kind == "null" else 1 + each.segment, each.start, each.size)
            for index, each in enumerate(self.recording.arguments)
            if each.kind in ("buffer", "image", "null")
        }
        facts = pointer_facts(extents)
        return tuple(replace(each, aligned=each.index not in self.unaligned) for each in facts)

    def family(self, device: DeviceId) -> Family:
        """What the cache knows of the kernel, and which signatures the application asks for."""
        family = Family(self.recording.program, self.recording.name, device)
        family.changing |= {int(slot[1:]) if slot[0] == "a" else slot for slot in self.varying}
        return family


def unaligned(pointers: Sequence[Pointer]) -> tuple[int, ...]:
    return tuple(pointer.index for pointer in pointers if not pointer.aligned)


def device_document(device: DeviceId) -> formats.Device:
    return msgspec.convert(asdict(device), formats.Device)


def device_from(document: formats.Device) -> DeviceId:
    return DeviceId(document.name, document.driver, document.units, document.processor)


def require_safe(options: Sequence[str], where: object) -> None:
    for option in options:
        if not _SAFE_OPTION.fullmatch(option):
            raise Error(f"{where}: the build option {option!r} is not one that may be replayed")


def to_document(outline: Outline, keep: Callable[[bytes], str]) -> formats.Call:
    """`keep` stores a source file, and returns its digest."""
    recording, geometry = outline.recording, outline.recording.geometry
    units = []
    for unit in recording.program.units:
        source, *headers = (keep(text.encode("latin-1")) for text in (unit.text, *unit.headers))
        units.append(formats.Unit(source, headers, list(unit.options)))
    arguments = []
    for index, (a, d) in enumerate(zip(recording.arguments, outline.declarations, strict=True)):
        typed: Any = a.kind, d.name, d.dtype, d.width, a.value.hex()
        place: Any = a.segment, a.start, a.size, index not in outline.unaligned, a.details
        arguments.append(formats.Argument(*typed, *place))
    linked = recording.program.link_options
    return formats.Call(
        recording.name,
        units,
        None if linked is None else list(linked),
        list(geometry.global_size),
        list(geometry.local_size) if geometry.local_size else None,
        list(geometry.offset),
        arguments,
        list(outline.varying),
    )


def from_document(call: formats.Call, fetch: Callable[[str], bytes], where: object) -> Outline:
    units = []
    for unit in call.units:
        require_safe([*unit.options, *(call.link_options or ())], where)
        text, *headers = (fetch(name).decode("latin-1") for name in (unit.source, *unit.headers))
        units.append(Unit(text, tuple(unit.options), tuple(headers)))
    geometry = Geometry.parse(call.global_size, call.local_size, call.offset, False)
    if geometry is None:
        raise Error(f"{where}: its global_size, local_size and offset make no NDRange")
    linked = None if call.link_options is None else tuple(call.link_options)
    arguments = tuple(
        Argument(a.kind, bytes.fromhex(a.value), a.segment, a.start, a.size, a.details)
        for a in call.arguments
    )
    for index, each in enumerate(arguments):
        lengths = {"image": (3, 4, 5), "sampler": (3,)}.get(each.kind, (0,))
        needed = {"buffer": each.size, "local": each.size, "scalar": len(each.value)}
        if len(each.details) not in lengths or not needed.get(each.kind, prod(each.details[3:])):
            raise Error(f"{where}: `arguments[{index}]` is not a whole {each.kind}")
    return Outline(
        Recording(Program(tuple(units), linked), call.kernel, geometry, arguments),
        tuple(Declaration(a.name, a.dtype, a.width) for a in call.arguments),
        tuple(index for index, each in enumerate(call.arguments) if not each.aligned),
        tuple(call.varying),
    )
