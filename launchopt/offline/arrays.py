"""Arguments as numpy arrays, and where two runs differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from .outline import Outline

Bytes = NDArray[np.uint8]
Tolerance = tuple[float, float]  # relative and absolute
_CHUNK = 1 << 20  # elements compared at a time
_EXAMPLES = 5
_CHANNELS = {
    getattr(cl.channel_type, name): dtype
    for dtype, names in dict(
        float32="FLOAT", float16="HALF_FLOAT", int8="SIGNED_INT8 SNORM_INT8", int32="SIGNED_INT32",
        int16="SIGNED_INT16 SNORM_INT16", uint8="UNSIGNED_INT8 UNORM_INT8",
        uint16="UNSIGNED_INT16 UNORM_INT16", uint32="UNSIGNED_INT32",
    ).items()
    for name in names.split()
}  # fmt: skip


def view(outline: Outline, index: int, segments: Sequence[Bytes] | Mapping[int, Bytes]) -> Any:
    """Buffers that overlap become arrays that overlap."""
    argument, declared = outline.recording.arguments[index], outline.declarations[index]
    if argument.kind == "image":
        pixels, shape = segments[argument.segment], argument.details[:1:-1]
        pixels = pixels.view(_CHANNELS.get(argument.details[1], "uint8"))
        return pixels.reshape(shape if pixels.size == prod(shape) else (*shape, -1))
    if argument.kind == "buffer":
        data = segments[argument.segment][argument.start : argument.start + argument.size]
    elif argument.kind == "scalar":
        data = np.frombuffer(argument.value, np.uint8)
    else:
        return {"local": cl.LocalMemory(argument.size), "sampler": argument.details}.get(
            argument.kind
        )
    dtype = np.dtype(declared.dtype or "uint8")
    if data.size % dtype.itemsize == 0:
        data = data.view(dtype)
        if declared.width > 1 and data.size % declared.width == 0:
            data = data.reshape(-1, declared.width)
    return data[0] if argument.kind == "scalar" and len(data) == 1 else data


def views(outline: Outline, segments: Sequence[Bytes]) -> dict[str, Any]:
    return {name: view(outline, index, segments) for index, name in enumerate(outline.names)}


@dataclass(frozen=True)
class Difference:
    """The numbers of one argument whose bits differ."""

    argument: str
    count: int
    total: int
    beyond: int  # of them, outside the tolerance
    absolute: float | None  # the largest, among finite numbers
    relative: float | None
    examples: tuple[tuple[tuple[int, ...], str, str], ...]  # position, expected, found

    def __str__(self) -> str:
        largest = f", by up to {self.absolute:.3g}" if self.absolute else ""
        share = f" ({self.relative:.3g} of the value)" if self.relative else ""
        return f"{self.argument}: {self.count:,} of {self.total:,} differ{largest}{share}"


def differences(
    outline: Outline, segment: int, expected: Bytes, found: Bytes, tolerance: Tolerance | None
) -> Iterator[Difference]:
    seen = set()
    for index, argument in enumerate(outline.recording.arguments):
        if argument.kind in ("buffer", "image") and argument.segment == segment:
            pair = (view(outline, index, {segment: each}) for each in (expected, found))
            key = argument, outline.declarations[index].dtype  # one buffer, passed twice
            if key not in seen and (d := _compare(outline.names[index], *pair, limits=tolerance)):
                yield d
            seen.add(key)


def _compare(name: str, *pair: NDArray[Any], limits: Tolerance | None) -> Difference | None:
    expected, found = (each.reshape(-1) for each in pair)
    count = beyond = 0
    absolute = relative = 0.0
    first: list[int] = []
    worst: list[int] = []
    bits = f"u{expected.itemsize}"
    for start in range(0, expected.size, _CHUNK):
        chunk = slice(start, start + _CHUNK)
        places = start + np.flatnonzero(expected[chunk].view(bits) != found[chunk].view(bits))
        with np.errstate(all="ignore"):
            wanted, got = expected[places].astype(float), found[places].astype(float)
            errors = np.abs(got - wanted)
            shares = errors / np.abs(wanted)
            outside = places
            if limits and expected.dtype.kind == "f":  # other types must still be exact
                outside = places[~np.isclose(got, wanted, *limits, equal_nan=True)]
        absolute = float(errors[np.isfinite(errors)].max(initial=absolute))
        relative = float(shares[np.isfinite(shares)].max(initial=relative))
        count, beyond = count + places.size, beyond + outside.size
        first += places[:_EXAMPLES].tolist()
        worst += outside[:_EXAMPLES].tolist()
    examples = tuple(
        (tuple(map(int, np.unravel_index(i, pair[0].shape))), str(expected[i]), str(found[i]))
        for i in (worst or first)[:_EXAMPLES]
    )
    if not count:
        return None
    return Difference(
        name, count, expected.size, beyond, absolute or None, relative or None, examples
    )
