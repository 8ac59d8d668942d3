"""The names and types of a kernel's arguments, from clang, which sees through typedefs."""

import re
from dataclasses import replace

from ..compiler import clang
from ..passes.errors import Declined
from ..passes.ir.types import LOCAL
from ..recording import Recording
from ..settings import settings
from ..tuning.driver import Driver
from .outline import Declaration

_DTYPES = dict(
    char="int8", uchar="uint8", short="int16", ushort="uint16", int="int32", uint="uint32",
    long="int64", ulong="uint64", half="float16", float="float32", double="float64",
)  # fmt: skip
_KEYS = "name", "base_type", "addr_space"


def declarations(driver: Driver, recording: Recording) -> tuple[Declaration, ...]:
    program, name = recording.program, re.escape(recording.name)
    for unit in program.units:
        macros = driver.macros(unit, program.code_options)
        named = replace(unit, options=(*unit.options, "-cl-kernel-arg-info"))
        ir = _unescaped(clang.to_ir(clang.command(settings().clang), named, macros))
        if header := re.search(rf'^define .*spir_kernel void @"?{name}"?\(.*', ir, re.M):
            columns = (_column(ir, header[0], key) for key in _KEYS)
            rows = zip(*columns, strict=True)
            return tuple(Declaration(n, *_type(ir, t), _kind(t, space)) for n, t, space in rows)
    raise Declined(f"the source has no kernel named {recording.name}")


def _unescaped(ir: str) -> str:
    def text(escapes: re.Match[str]) -> str:
        return bytes.fromhex(escapes[0].replace("\\", "")).decode(errors="replace")

    return re.sub(r"(\\[89A-F][0-9A-F])+", text, ir)


def _column(ir: str, header: str, key: str) -> list[str]:
    node = re.search(rf"!kernel_arg_{key} (!\d+)", header)
    row = node and re.search(rf"^{node[1]} = (.*)", ir, re.M)
    cells = re.findall(r'!"([^"]*)"|i32 (\d+)', row[1]) if row else []
    return list(map("".join, cells))


def _kind(text: str, space: str) -> str:
    if text.endswith("*"):
        return "local" if int(space) == LOCAL else "buffer"
    return "image" if re.fullmatch(r"image\d\w*_t|sampler_t", text) else "scalar"


def _type(ir: str, text: str) -> tuple[str | None, int]:
    text = text.removesuffix("*")
    if vector := re.fullmatch(r"(\w+) __attribute__\(\(ext_vector_type\((\d+)\)\)\)", text):
        return _DTYPES.get(vector[1]), 4 if vector[2] == "3" else int(vector[2])
    if text in _DTYPES:
        return _DTYPES[text], 1
    members = _members(ir, rf"%(?:struct|union)\.{re.escape(text.rpartition(' ')[2])}")
    # Complex numbers and points. Other structs stay bytes.
    uniform = set(members) in ({"float"}, {"double"})
    return (_DTYPES[members[0]], len(members)) if uniform else (None, 1)


def _members(ir: str, pattern: str) -> list[str]:
    body = re.search(rf"^{pattern} = type {{ (.*) }}$", ir, re.M)
    if not body:
        return ["unknown"]
    nested = (_members(ir, re.escape(m)) if m[0] == "%" else [m] for m in body[1].split(", "))
    return [member for members in nested for member in members]
