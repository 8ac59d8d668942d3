"""A recording on disk: a document for each launch, and sources and data named by their digests."""

import os
from collections.abc import Collection, Iterable, Sequence
from compression import zstd
from dataclasses import dataclass
from fnmatch import fnmatchcase
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
lazy import psutil

from ..devices import DeviceId
from . import formats
from .arrays import Bytes, views
from .formats import Error, naming, replacing, sha256
from .outline import Outline, device_from, from_document

Pathlike = str | os.PathLike[str]
MOST_PIXEL_BYTES = 16
_PIECE = 1 << 20  # zstd's files make a copy of all that one call moves


@dataclass(frozen=True)
class Folder:
    root: Path

    def path(self, kind: str, name: str) -> Path:
        """A recording may come from anybody, so its links must not lead out of it."""
        path = self.root / kind / name
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.root)):
            raise Error(f"{path}: a link leads out of the recording")
        if path.exists() and not path.is_file():
            raise Error(f"{path}: not a plain file")
        return path

    def new_path(self, kind: str, name: str) -> Path:
        path = self.path(kind, name)
        with naming(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def keep_source(self, text: bytes) -> str:
        if not (path := self.new_path("sources", f"{sha256(text)}.cl")).exists():
            with replacing(path) as file:
                file.write(text)
        return path.stem

    def source(self, digest: str) -> bytes:
        path = self.path("sources", f"{digest}.cl")
        text = formats.read_file(path).replace(b"\r\n", b"\n")  # as Git checks out on Windows
        if sha256(text) != digest:
            raise Error(f"{path}: damaged or edited; to try a change, give a copy as --source")
        return text

    def keep_data(self, data: Bytes) -> str:
        if not (path := self.new_path("data", f"{sha256(data)}.zst")).exists():
            with replacing(path) as file, zstd.open(file, "wb", level=1) as stream:
                for start in range(0, data.size, _PIECE):
                    stream.write(data[start : start + _PIECE].data)
        return path.stem

    def data(self, digest: str, size: int) -> Bytes:
        path, data = self.path("data", f"{digest}.zst"), np.empty(size, np.uint8)
        with naming(path), zstd.open(path) as stream:
            try:
                filled = 0
                while count := stream.readinto(data[filled : filled + _PIECE].data):
                    filled += count
            except (zstd.ZstdError, EOFError) as error:
                raise Error(f"{path}: damaged: {error}") from error
        if filled < size:
            raise Error(f"{path}: damaged: it ends after {filled:,} of {size:,} bytes")
        if sha256(data) != digest:
            raise Error(f"{path}: damaged: its contents do not match its name")
        return data

    def save(self, name: str, document: formats.Launch) -> None:
        with replacing(self.new_path("launches", name)) as file:
            file.write(formats.dumps(document))

    def launch(self, name: str) -> Launch:
        path = self.path("launches", name)
        document = formats.loads(formats.Launch, formats.read_file(path), path)
        _require_segments(document, path)
        return Launch(self, path, document, from_document(document.call, self.source, path))

    def names(self) -> list[str]:
        return sorted(path.name for path in (self.root / "launches").glob("[!.]*.json"))

    def drop_unused(self, launches: Sequence[Launch]) -> None:
        used = {each.path.stem for each in launches}
        for document in (each.document for each in launches):
            used |= {name for s in document.segments for name in (s.before, s.after)}
            used |= {name for unit in document.call.units for name in (unit.source, *unit.headers)}
        for kind in ("launches", "sources", "data"):
            for path in (self.root / kind).glob("*"):
                if path.stem not in used:
                    path.unlink()


def _require_segments(document: formats.Launch, path: Path) -> None:
    sizes, used = [each.size for each in document.segments], set()
    for index, argument in enumerate(document.call.arguments):
        if argument.kind in ("buffer", "image"):
            size = sizes[argument.segment] if argument.segment < len(sizes) else -1
            pixels = prod(argument.details[2:]) or size + 1
            whole = size % pixels == 0 and size // pixels <= MOST_PIXEL_BYTES
            if argument.start + argument.size > size or (argument.kind == "image" and not whole):
                raise Error(f"{path}: `arguments[{index}]` does not fit its segment")
            used.add(argument.segment)
    if len(used) < len(sizes):
        raise Error(f"{path}: it has a segment that no argument uses")


def require_memory(size: int, where: object) -> None:
    if size > (free := psutil.virtual_memory().available):
        raise Error(f"{where}: it needs {size >> 20:,} MiB of memory, and {free >> 20:,} are free")


@dataclass(frozen=True)
class Launch:
    """One recorded launch. Its data stays on disk until it is asked for."""

    folder: Folder
    path: Path
    document: formats.Launch
    outline: Outline

    def __repr__(self) -> str:
        return f"<launch {self.number} of {self.kernel}, {self.global_size}>"

    @property
    def kernel(self) -> str:
        return self.document.call.kernel

    @property
    def number(self) -> int:
        """Among the launches of kernels of this name, from 1."""
        return self.document.number

    @property
    def device(self) -> DeviceId:
        """Where it was recorded."""
        return device_from(self.document.device)

    @property
    def global_size(self) -> tuple[int, ...]:
        return self.outline.recording.geometry.global_size

    @property
    def local_size(self) -> tuple[int, ...] | None:
        return self.outline.recording.geometry.local_size

    @property
    def source(self) -> Path:
        """The file with the program's text; of a linked program, its first part."""
        return self.folder.path("sources", f"{self.document.call.units[0].source}.cl")

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.document.segments)

    def segments(self, after: bool = False) -> list[Bytes]:
        require_memory(self.size, self.path)
        segments = self.document.segments
        return [self.folder.data(s.after if after else s.before, s.size) for s in segments]

    def inputs(self) -> dict[str, Any]:
        """The arguments by name, as they were before the launch."""
        return views(self.outline, self.segments())

    def outputs(self) -> dict[str, Any]:
        """The arguments by name, as the launch left them."""
        return views(self.outline, self.segments(after=True))


def is_chosen(name: str, patterns: Collection[str]) -> bool:
    return not patterns or any(fnmatchcase(name, pattern) for pattern in patterns)


def listed(patterns: str | Iterable[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def load(
    path: Pathlike, kernels: str | Iterable[str] = (), launches: Collection[int] = ()
) -> list[Launch]:
    """The launches of a recording, or of those the ones with these names and numbers.

    `path` is its folder, or the document of one launch in it. Names may hold `*` and `?`.
    """
    path, kernels = Path(path), listed(kernels)
    single = path.is_file() and path.parent.name == "launches"
    folder = Folder(path.parents[1] if single else path)
    if not (names := [path.name] if single else folder.names()):
        cause = "not a recording: it has no launches/*.json" if path.exists() else "no such folder"
        raise Error(f"{path}: {cause}")
    found = sorted(map(folder.launch, names), key=lambda each: (each.kernel, each.number))
    chosen = [
        each
        for each in found
        if is_chosen(each.kernel, kernels) and (not launches or each.number in launches)
    ]
    if not chosen:
        held = ", ".join(f"{each.kernel} {each.number}" for each in found)
        raise Error(f"{path}: no such launch; it holds {held}")
    return chosen
