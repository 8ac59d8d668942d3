"""The documents that users store, as docs/tuning.md describes them.

They share no class with the rest of launchopt, so that changing that cannot change them. A field
may be added if it has a default. Any other change needs a new version, and code to read the old.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta, Struct

Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
Name = Annotated[str, Meta(pattern=r"^[\w$]+\Z")]
Count = Annotated[int, Meta(ge=0, lt=1 << 62)]
Size = Annotated[int, Meta(gt=0, lt=1 << 62)]
Seconds = Annotated[float, Meta(gt=0)]
Value = int | float | str
Dtype = Literal[
    "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16",
    "float32", "float64",
]  # fmt: skip
LARGEST_DOCUMENT = 256 << 20


class Error(Exception):
    """Something that the user can put right. The message names the file or key, and the cause."""


class Device(Struct):
    name: str
    driver: str
    units: int
    processor: str


class Unit(Struct):
    source: Digest
    headers: list[Digest]
    options: list[str]


class Argument(Struct, omit_defaults=True):
    kind: Literal["buffer", "image", "local", "null", "sampler", "scalar"]
    name: Name | None = None
    dtype: Dtype | None = None
    width: Size = 1
    value: Annotated[str, Meta(pattern=r"^([0-9a-f]{2})*\Z")] = ""
    segment: Count = 0
    start: Count = 0
    size: Count = 0
    aligned: bool = True
    details: tuple[Count, ...] = ()


class Call(Struct):
    """A launch without its data."""

    kernel: Name
    units: Annotated[list[Unit], Meta(min_length=1)]
    link_options: list[str] | None
    global_size: list[int]
    local_size: list[int] | None
    offset: list[int]
    arguments: list[Argument]
    varying: list[Annotated[str, Meta(pattern=r"^(a\d+|(size|offset)[012])\Z")]]


class Segment(Struct):
    size: Size
    before: Digest
    after: Digest


class Document(Struct):
    FORMAT: ClassVar[str]
    VERSION: ClassVar[int] = 1


class Launch(Document):
    FORMAT = "launchopt-launch"
    number: Size
    launches: Count
    device: Device
    call: Call
    segments: list[Segment]


class Trial(Struct):
    defines: dict[str, Value] | None
    plan: dict[str, Any] | None
    status: Literal["timed", "abandoned", "duplicate", "wrong", "failed"]
    seconds: Seconds | None
    problem: str | None
    code: str
    spent: Annotated[float, Meta(ge=0)]
    release: str
    host: str


class Study(Document):
    FORMAT = "launchopt-tuning"
    kernel: str
    launch: str
    device: Device
    relaxed: bool


class Tuned(Struct):
    study: Study
    trials: list[Trial]


class Report(Document):
    FORMAT = "launchopt-results"
    tunings: list[Tuned]


class Variant(Struct):
    device: Device
    relaxed: bool
    call: Call
    plan: dict[str, Any]
    speedup: Seconds
    fused: bool = False  # `call` is then no kernel of its units, but a chain of their launches


class Export(Document):
    FORMAT = "launchopt-export"
    release: str
    variants: list[Variant]
    entries: list[str]


def sha256(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()


def _checksum(fields: dict[str, Any]) -> str:
    return sha256(json.dumps(fields, sort_keys=True, separators=(",", ":")).encode())


def dumps(document: Document, indent: int | None = 1) -> bytes:
    fields = {"format": document.FORMAT, "version": document.VERSION}
    fields |= msgspec.to_builtins(document)
    return json.dumps(fields | {"checksum": _checksum(fields)}, indent=indent).encode() + b"\n"


def loads[D: Document](type_: type[D], text: bytes, where: object) -> D:
    fields = parse_json(text, where)
    if not isinstance(fields, dict) or fields.get("format") != type_.FORMAT:
        raise Error(f"{where}: not in the {type_.FORMAT} format")
    require_version(fields.get("version"), type_.VERSION, where)
    checksum = fields.pop("checksum", None)
    if checksum not in (None, _checksum(fields)):
        raise Error(f'{where}: damaged, or edited without removing its "checksum"')
    return convert(fields, type_, where)


def parse_json(text: bytes, where: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Error(f"{where}: damaged: {error}") from error


def require_version(version: object, newest: int, where: object) -> None:
    if type(version) is not int or version < 1:
        raise Error(f"{where}: `version` must be a positive integer")
    if version > newest:
        raise Error(
            f"{where}: it has version {version}, and this release reads up to version {newest}; "
            "upgrade launchopt"
        )


def convert[T](data: Any, type_: type[T], where: object) -> T:
    try:
        return msgspec.convert(data, type_)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Error(f"{where}: {str(error).replace('`$.', '`')}") from error


@contextmanager
def naming(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"{path}: {error.strerror or error}") from error


def read_file(path: Path) -> bytes:
    with naming(path), path.open("rb") as file:
        if len(data := file.read(LARGEST_DOCUMENT + 1)) > LARGEST_DOCUMENT:
            raise Error(f"{path}: larger than {LARGEST_DOCUMENT >> 20} MiB")
        return data


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Readers see all of the new file or none, and a failure leaves the old one."""
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    with naming(path):
        try:
            with draft.open("xb") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
