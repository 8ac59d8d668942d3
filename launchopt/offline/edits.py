"""Changes that a user makes to a recorded launch: its source, its macros and its sizes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..program import Unit, freeze
from ..recording import Geometry
from . import formulas
from .arrays import view
from .folder import Pathlike
from .formats import Error, Value, read_file
from .outline import Outline, require_safe


class Unfit(Error):
    """These values of the macros make no launch, though others may."""


@dataclass(frozen=True)
class Edit:
    """Sizes are numbers, or formulas in the macros, the integer arguments and size0 to size2."""

    source: Pathlike | None = None  # a file that replaces the part of the program with the kernel
    include: Sequence[Pathlike] = ()  # where its headers are, besides its own folder
    global_size: Sequence[Value] | None = None
    local_size: Sequence[Value] | None = None
    local_memory: Mapping[str, Value] = field(default_factory=dict)  # bytes, by argument

    @cached_property
    def text(self) -> bytes | None:
        return None if self.source is None else read_file(Path(self.source))

    def apply(self, outline: Outline, defines: Mapping[str, Value]) -> Outline:
        recording, names = outline.recording, self.names(outline, defines)
        units = tuple(_defined(unit, defines) for unit in self.units(outline))
        arguments = list(recording.arguments)
        for name, formula in self.local_memory.items():
            index = outline.names.index(name) if name in outline.names else None
            if index is None or arguments[index].kind != "local":
                raise Error(f"local memory: {recording.name} has no local argument named {name}")
            arguments[index] = replace(arguments[index], size=_size(formula, names, "local memory"))
        old = recording.geometry
        sizes = [_size(each, names, "global size") for each in self.global_size or old.global_size]
        local = [
            _size(each, names, "local size") for each in self.local_size or old.local_size or ()
        ]
        offset = old.offset if any(old.offset) else None
        if not (geometry := Geometry.parse(sizes, local or None, offset, False)):
            raise Unfit(f"a global size of {sizes} and a local size of {local} make no NDRange")
        program = replace(recording.program, units=units)
        changed = replace(recording, program=program, geometry=geometry, arguments=tuple(arguments))
        return replace(outline, recording=changed)

    def names(self, outline: Outline, defines: Mapping[str, Value]) -> dict[str, Value]:
        """What formulas can use."""
        scalars = ((outline.names[index], view(outline, index, ())) for index in outline.scalars)
        integers = {name: int(value) for name, value in scalars if isinstance(value, np.integer)}
        options = (option for unit in outline.recording.program.units for option in unit.options)
        numeric = filter(None, (re.fullmatch(r"-D(\w+)=(-?\d{1,20})", each) for each in options))
        recorded = {match[1]: int(match[2]) for match in numeric}
        return {**integers, **outline.recording.geometry.named(), **recorded, **defines}

    def units(self, outline: Outline) -> list[Unit]:
        units = list(outline.recording.program.units)
        if self.source is not None and self.text is not None:
            definition = re.compile(rf"\b{re.escape(outline.recording.name)}\s*\([^;]*?{{")
            index = next((i for i, each in enumerate(units) if definition.search(each.text)), 0)
            old = units[index]
            folders = [f"-I{each}" for each in (Path(self.source).parent, *self.include)]
            # A copy of the recorded source includes its headers by number.
            given = {
                f"launchopt_header_{number}.h": text.encode("latin-1")
                for number, text in enumerate(old.headers)
            }
            try:
                units[index] = freeze(self.text, [*old.options, *folders], given)
            except (ValueError, OSError) as error:
                raise Error(f"{self.source}: {error}") from error
        return units

    def require_used(self, outline: Outline, macros: Sequence[str]) -> None:
        """A macro that cannot change anything would make every trial the same."""
        text = "\n".join(t for unit in self.units(outline) for t in (unit.text, *unit.headers))
        sizes = [*(self.global_size or ()), *(self.local_size or ()), *self.local_memory.values()]
        kernel = outline.recording.name
        # Macros can paste a kernel's name together, in which case it shows in neither text.
        named = re.compile(rf"\b{re.escape(kernel)}\b")
        if not named.search(text) and any(
            named.search(u.text) for u in outline.recording.program.units
        ):
            raise Error(f"{self.source}: it has no kernel named {kernel}")
        for name in macros:
            if not (name.isascii() and name.isidentifier()):
                raise Error(f"-D {name}: not the name of a macro")
            guard = rf"#\s*ifndef\s+{name}\b|defined\W+{name}\b"
            if re.search(rf"^\s*#\s*define\s+{name}\b", text, re.M) and not re.search(guard, text):
                raise Error(
                    f"-D {name}: the source defines it too; give --source a copy without that line"
                )
            if not re.search(rf"\b{name}\b", f"{text} {sizes}"):
                raise Error(f"-D {name}: neither {kernel}'s source nor a size uses it")


def _size(formula: Value, names: Mapping[str, Value], where: str) -> int:
    value = formulas.evaluate(formula, names, where)
    if not isinstance(value, int | float) or value < 1 or value % 1:
        raise Unfit(f"{where}: {formula!r} gives {value!r}, which is not a positive whole number")
    return int(value)


def _defined(unit: Unit, defines: Mapping[str, Value]) -> Unit:
    """A macro that was given already keeps its place, as it would in the application."""
    text = "\n".join([unit.text, *unit.headers])
    wanted = {name: f"-D{name}={value}" for name, value in defines.items()}
    require_safe(list(wanted.values()), "-D")
    given = [option[2:].partition("=")[0] * option.startswith("-D") for option in unit.options]
    options = [wanted.get(name, option) for name, option in zip(given, unit.options, strict=True)]
    options += (
        option
        for name, option in wanted.items()
        if name not in given and re.search(rf"\b{re.escape(name)}\b", text)
    )
    return replace(unit, options=tuple(options))
