"""A program as the user built it: its source, options and headers, frozen at that moment."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from . import include_dir
from .cache.keys import digest
from .chain import Chain, Link

_INCLUDE = re.compile(r'^([ \t]*#[ \t]*include)[ \t]*(?:"([^"\r\n]+)"|<([^>\r\n]+)>)', re.M)
_COMPUTED_INCLUDE = re.compile(r"^([ \t]*#[ \t]*include)[ \t]+[A-Za-z_]\w*", re.M)
_BOM = "\xef\xbb\xbf"


@dataclass(frozen=True)
class Unit:
    """Text holds one byte per character, as a driver sees it. It includes `headers` by number."""

    text: str
    options: tuple[str, ...]  # without include folders
    headers: tuple[str, ...] = ()

    def write_headers(self, folder: Path) -> None:
        for index, text in enumerate(self.headers):
            (folder / _header_name(index)).write_bytes(text.encode("latin-1"))


@dataclass(frozen=True)
class Program:
    units: tuple[Unit, ...]
    link_options: tuple[str, ...] | None = None  # None unless compiled and linked in two steps
    chain: Chain | None = None  # if set, its one kernel is made of these launches

    def part(self, link: Link) -> Program:
        return Program(tuple(self.units[number] for number in link.units), self.link_options)

    @property
    def code_options(self) -> tuple[str, ...]:
        """The options that affect code generation, which variants are built with as well."""
        options = (*self.units[0].options, *(self.link_options or ()))
        return tuple(option for option in options if option.startswith("-cl-"))

    @cached_property
    def digest(self) -> str:
        parts = (part for u in self.units for part in (repr(u.options), u.text, *u.headers, ""))
        return digest(repr(self.link_options), *parts, *[repr(self.chain)] * bool(self.chain))


def _header_name(index: int) -> str:
    return f"launchopt_header_{index}.h"


def split_options(options: bytes) -> list[str]:
    """Drivers split at spaces outside double quotes, and leave backslashes alone."""
    lexer = shlex.shlex(os.fsdecode(options), posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.quotes, lexer.escape = True, "", '"', ""
    return list(lexer)


def _find(name: str, beside: list[Path], folders: list[Path]) -> Path | None:
    def first(candidates: list[Path]) -> Path | None:
        return next(filter(os.path.isfile, (folder / name for folder in candidates)), None)

    if found := first(beside):
        return found
    here, listed = first([Path()]), first(folders)
    if here and listed and here.read_bytes() != listed.read_bytes():
        raise ValueError(f"drivers differ on whether {name} is {here} or {listed}")
    return listed or here


def freeze(source: str | bytes, options: Iterable[str], given: Mapping[str, str | bytes]) -> Unit:
    """Read every header that `source` may include. `given` are headers that are not files.

    Raises ValueError if it cannot be known which files the driver reads.
    """
    folders, kept = [], []
    for option in (words := iter(options)):
        if option.startswith("-I"):
            folders.append(Path(option[2:] or next(words, "")))
        elif option.startswith(("-i", "--include", "@")):
            raise ValueError(f"{option} may name a file")
        else:  # one spelling, so that a list of kernels to warm matches the application
            kept.append(option + next(words, "") if option in ("-D", "-U") else option)
    folders.append(Path(include_dir()))
    numbers: dict[Path | str, int] = {}
    headers: list[str] = []

    def rewritten(data: str | bytes, beside: list[Path]) -> str:
        def rename(match: re.Match[str]) -> str:
            name = os.fsdecode((match[2] or match[3]).encode("latin-1"))
            found = name if name in given else _find(name, beside if match[2] else [], folders)
            if found is None:  # perhaps in a branch that is never compiled
                return match[0]
            key = found.resolve() if isinstance(found, Path) else found
            if key not in numbers:
                numbers[key] = len(headers)
                headers.append("")
                if isinstance(found, Path):
                    headers[numbers[key]] = rewritten(found.read_bytes(), [found.parent])
                else:
                    headers[numbers[key]] = rewritten(given[found], [])
            return f'{match[1]} "{_header_name(numbers[key])}"'

        text = (data.encode() if isinstance(data, str) else data).decode("latin-1")
        text = text.replace("\r\n", "\n")  # however the file was read
        # A macro can name any file, so where such a line is compiled, the kernel is declined.
        text = _COMPUTED_INCLUDE.sub(r'\1 "a header named by a macro"', text.removeprefix(_BOM))
        return _INCLUDE.sub(rename, text)

    return Unit(rewritten(source, []), tuple(kept), tuple(headers))
