"""Dataclasses to and from the plain data that JSON holds."""

import dataclasses
import typing
from functools import cache
from typing import Any

_hints = cache(typing.get_type_hints)


def encode(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, tuple):
        return [encode(each) for each in value]
    return value.hex() if isinstance(value, bytes) else value


def decode[T](type_: type[T], data: Any) -> T:
    return typing.cast(T, _decode(type_, data))


def _decode(type_: Any, data: Any) -> Any:
    origin, args = typing.get_origin(type_), typing.get_args(type_)
    if origin is typing.Union:  # always `something | None`
        return None if data is None else _decode(args[0], data)
    if origin is tuple:
        members = args[:1] * len(data) if args[-1] is ... else args
        return tuple(_decode(member, each) for member, each in zip(members, data, strict=True))
    if isinstance(type_, type) and dataclasses.is_dataclass(type_):
        hints = _hints(type_)
        return type_(**{name: _decode(hints[name], each) for name, each in data.items()})
    return bytes.fromhex(data) if type_ is bytes else data
