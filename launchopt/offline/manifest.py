"""Reads a TOML list of kernels and shapes. Every message names the key that is at fault."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from . import formats
from .formats import Error, Value

VERSION = 1
MOST_SHAPES = 10_000
Formula = int | str
Sizes = Annotated[list[Formula], Meta(min_length=1, max_length=3)]


class Memory(Struct, forbid_unknown_fields=True):
    """A buffer, or local memory. It has one of `length`, `bytes`, `file` and `same_as`."""

    length: Formula | None = None
    bytes: Formula | None = None
    file: str | None = None
    same_as: str | None = None
    range: tuple[Value, Value] | None = None


class Kernel(Struct, forbid_unknown_fields=True):
    source: str
    name: str
    global_size: Sizes
    local_size: Sizes | None = None
    offset: Sizes | None = None
    options: list[str] | str = []
    include: list[str] = []
    shapes: Annotated[list[Any], Meta(min_length=1, max_length=MOST_SHAPES)] | None = None
    arguments: dict[str, Any] = {}
    varying: list[str] = []


class _Manifest(Struct, forbid_unknown_fields=True):
    kernel: Annotated[list[Kernel], Meta(min_length=1)]
    version: int = VERSION


def read_text(path: Path) -> str:
    try:
        return formats.read_file(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Error(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def read(path: Path) -> Iterator[tuple[str, Kernel]]:
    """Each kernel, with how messages refer to it."""
    try:
        fields = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Error(f"{path}: {error}") from error
    formats.require_version(fields.get("version", VERSION), VERSION, path)
    if isinstance(fields.get("kernel"), dict):
        raise Error(f"{path}: `kernel` is a list, so write [[kernel]]")
    for index, kernel in enumerate(formats.convert(fields, _Manifest, path).kernel):
        where = f"{path}: kernel[{index}]"
        kernel.shapes = [
            _shape(shape, f"{where}.shapes[{number}]")
            for number, shape in enumerate(kernel.shapes or [{}])
        ]
        kernel.arguments = {
            name: formats.convert(value, _ARGUMENT, f"{where}.arguments.{name}")
            for name, value in kernel.arguments.items()
        }
        yield where, kernel


_ARGUMENT: Any = Value | list[Value] | Memory


def _shape(shape: Any, where: str) -> Mapping[str, int | float]:
    table = formats.convert(shape, dict, where)
    number: Any = int | float
    return {
        name: formats.convert(value, number, f"{where}.{name}") for name, value in table.items()
    }
