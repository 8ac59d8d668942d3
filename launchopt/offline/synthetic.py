"""Makes up a launch and its data from one kernel and one shape of a TOML list."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..program import Program
from ..recording import Argument, Geometry, Recording
from . import formulas
from .arrays import Bytes
from .folder import require_memory
from .formats import Error, Value, naming
from .manifest import Kernel, Memory
from .outline import Declaration, Outline
from .replaying import COPIES

Maker = Callable[[], Bytes]
_INTEGERS = (0, 100)


def random_data(size: int, dtype: str | None, span: Sequence[Any] | None, seed: int) -> Bytes:
    """Floats get full mantissas, without which other roundings would not show."""
    type_, rng = np.dtype(dtype or "uint8"), np.random.default_rng(seed)
    count = -(-size // type_.itemsize)
    low, high = span or ((0, 1) if type_.kind == "f" else _INTEGERS)
    if type_.kind == "f":
        return rng.uniform(low, high, count).astype(type_).view(np.uint8)[:size]
    return np.asarray(rng.integers(low, high, count, dtype=type_)).view(np.uint8)[:size]


class Synthesis:
    def __init__(
        self,
        kernel: Kernel,
        declarations: Sequence[Declaration],
        shape: Mapping[str, Value],
        folder: Path,
        where: str,
    ) -> None:
        self.kernel, self.shape, self.folder, self.where = kernel, shape, folder, where
        self.declared = {str(each.name): each for each in declarations}
        self.makers: list[Maker] = []  # one for each segment
        for key, names in (("arguments", kernel.arguments), ("varying", kernel.varying)):
            sizes = {f"{what}{dim}" for what in ("size", "offset") for dim in range(3)}
            known = self.declared.keys() | (sizes if key == "varying" else set())
            if unknown := [name for name in names if name not in known]:
                listed = ", ".join(self.declared)
                raise Error(f"{where}.{key}: {kernel.name} has no {unknown[0]}; it takes {listed}")

    def outline(self, program: Program) -> Outline:
        made = {name: self._argument(name, each) for name, each in self.declared.items()}
        arguments = []
        for name, argument in made.items():
            if isinstance(argument, str):
                other = made.get(argument)
                if not isinstance(other, Argument) or other.kind != "buffer":
                    raise Error(f"{self.where}.arguments.{name}.same_as: no buffer {argument}")
                argument = other
            arguments.append(argument)
        recording = Recording(program, self.kernel.name, self._geometry(), tuple(arguments))
        numbers = {name: f"a{index}" for index, name in enumerate(self.declared)}
        varying = tuple(numbers.get(name, name) for name in self.kernel.varying)
        return Outline(recording, tuple(self.declared.values()), (), varying)

    def _geometry(self) -> Geometry:
        sizes = [
            getattr(self.kernel, key)
            and [
                formulas.integer(f, self.shape, f"{self.where}.{key}")
                for f in getattr(self.kernel, key)
            ]
            for key in ("global_size", "local_size", "offset")
        ]
        if not (geometry := Geometry.parse(sizes[0], sizes[1], sizes[2], False)):
            raise Error(
                f"{self.where}.global_size: {sizes[0]} must be positive, below 2^30, and match "
                f"local_size ({sizes[1]}) and offset ({sizes[2]}) in whole work-groups"
            )
        return geometry

    def _argument(self, name: str, declared: Declaration) -> Argument | str:
        """Or the name of the buffer that it is the same as."""
        where = f"{self.where}.arguments.{name}"
        if declared.kind not in ("scalar", "buffer", "local"):
            raise Error(f"{where}: for images and samplers, use `launchopt warm -- COMMAND`")
        given = self.kernel.arguments.get(name, self.shape.get(name))
        if given is None:
            what = "a value" if declared.kind == "scalar" else "a length"
            raise Error(f"{where}: missing; this {declared.kind} argument needs {what}")
        if declared.kind == "scalar":
            return Argument("scalar", self._scalar(given, declared, where))
        if isinstance(given, list | float):
            raise Error(f"{where}: this is a {declared.kind}, so give a length or a table")
        memory = given if isinstance(given, Memory) else Memory(length=given)
        if [memory.length, memory.bytes, memory.file, memory.same_as].count(None) != 3:
            raise Error(f"{where}: give exactly one of length, bytes, file and same_as")
        if declared.kind == "local":
            return Argument("local", size=self._size(memory, declared, where))
        if memory.same_as is not None:
            return memory.same_as
        size = (
            self._file(memory.file, declared, where)
            if memory.file
            else self._random(memory, declared, where)
        )
        require_memory(COPIES * size, where)
        return Argument("buffer", segment=len(self.makers) - 1, size=size)

    def _scalar(self, given: Any, declared: Declaration, where: str) -> bytes:
        if declared.dtype is None:
            raise Error(f"{where}: for a struct, use `launchopt warm -- COMMAND`")
        parts, type_ = given if isinstance(given, list) else [given], np.dtype(declared.dtype)
        padding = [0] * (len(parts) == 3 == declared.width - 1)
        if isinstance(given, Memory) or len(parts + padding) != declared.width:
            raise Error(f"{where}: this is a scalar, so give {declared.width} number(s)")
        convert = formulas.evaluate if type_.kind == "f" else formulas.integer
        try:
            return np.array(
                [convert(p, self.shape, where) for p in parts + padding], type_
            ).tobytes()
        except (OverflowError, ValueError, TypeError) as error:
            raise Error(f"{where}: {error}") from error

    def _size(self, memory: Memory, declared: Declaration, where: str) -> int:
        if memory.bytes is not None:
            size = formulas.integer(memory.bytes, self.shape, f"{where}.bytes")
        elif memory.length is None or declared.dtype is None:
            raise Error(f"{where}: give its size as {{ bytes = ... }}")
        else:
            element = np.dtype(declared.dtype).itemsize * declared.width
            size = formulas.integer(memory.length, self.shape, where) * element
        if size < 1:
            raise Error(f"{where}: its length must be positive")
        return size

    def _random(self, memory: Memory, declared: Declaration, where: str) -> int:
        size, seed = self._size(memory, declared, where), len(self.makers)
        span = memory.range and [
            formulas.evaluate(v, self.shape, f"{where}.range") for v in memory.range
        ]
        try:
            random_data(8, declared.dtype, span, seed)
        except (OverflowError, ValueError, TypeError) as error:
            raise Error(f"{where}.range: {error}") from error
        self.makers.append(lambda: random_data(size, declared.dtype, span, seed))
        return size

    def _file(self, name: str, declared: Declaration, where: str) -> int:
        for key, value in self.shape.items():
            name = name.replace(f"{{{key}}}", str(value))
        with naming(where := f"{where}.file: {self.folder / name}"):
            try:
                array = np.lib.format.open_memmap(self.folder / name, "r")
            except ValueError as error:
                raise Error(f"{where}: not a .npy file of numbers ({error})") from error
        if array.dtype != np.dtype(declared.dtype or array.dtype) or not array.size:
            raise Error(f"{where}: it holds {array.size} {array.dtype}, not {declared.dtype}")
        self.makers.append(lambda: np.array(array, order="C").reshape(-1).view(np.uint8))
        return int(array.nbytes)
