"""Keeps a copy of each kernel's arguments, as they were when set.

The original kernel always gets them too, so its errors and its state are stock's. A scalar is kept
as bytes, a memory object or sampler as its handle (so it is not kept alive), and local memory as
it is. None stands for anything else, and keeps a launch on the original.
"""

from __future__ import annotations

import sys
import weakref
from collections import deque
from collections.abc import Callable
from struct import error as PackError
from struct import pack
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl as cl

from . import stock
from .memory import examine
from .stock import set_arg, set_bytes, set_many, set_many_bytes, set_many_packed

if TYPE_CHECKING:
    from .router import Router

Values = dict[int, Any]
KERNELS = "_launchopt_kernels"  # on a buffer: the states that may name it after it is gone
latest: deque[tuple[Any, ...]] = deque(maxlen=1)  # the objects just set, until the launch
_SCALAR, _HANDLE, _POOLED = 1, 2, 3
# These keep their kernels to themselves, and set every argument for each launch.
_THOROUGH = ("pyopencl.array", "pyopencl.elementwise", "pyopencl.reduction")
_kinds: dict[type, int] = {}
_join = b"".join


class SamplerHandle(int):
    pass


class State:
    __slots__ = ("__weakref__", "cloned", "exposed", "router", "values")

    def __init__(self) -> None:
        self.values: Values = {}
        self.router: Router | None = None
        self.exposed = False  # native code has its handle, and can set arguments unseen
        self.cloned = False  # another kernel may have the arguments that it has had


def state_of(kernel: Any) -> State:
    state: State = vars(kernel).get("_launchopt") or vars(kernel).setdefault("_launchopt", State())
    return state


def scalars_of(values: Values) -> dict[int, bytes]:
    return {index: value for index, value in values.items() if type(value) is bytes}


def _copy(value: Any) -> Any:
    if value is None or isinstance(value, cl.LocalMemory):
        return value or 0
    if isinstance(value, cl.SVMPointer):
        return None
    if isinstance(value, cl.Sampler):
        return SamplerHandle(value.int_ptr)
    if isinstance(value, cl.MemoryObjectHolder):
        _kinds[type(value)] = _POOLED if isinstance(value, stock.core.PooledBuffer) else _HANDLE
        return examine(value)
    if isinstance(value, np.generic) or type(value) in (np.ndarray, bytes):
        _kinds[type(value)] = _SCALAR
    try:
        return _join((value,))
    except (TypeError, BufferError):
        return None


def _is_thorough() -> bool:
    """Of the code that called the invoker that called the setter."""
    caller = sys._getframe(2).f_back
    return caller is not None and caller.f_globals.get("__name__") in _THOROUGH


def _note_owner(kernel: Any, value: Any, *kinds: int) -> None:
    if _kinds.get(type(value)) in kinds:
        owners = vars(value).setdefault(KERNELS, set())
        owners.add(weakref.ref(kernel._launchopt, owners.discard))


def _forget(values: Values, indices: tuple[Any, ...]) -> None:
    """After a failure, it is not known which of them the driver took."""
    for index in indices:
        values.pop(index, None)


def _set_any(kernel: Any, items: tuple[Any, ...]) -> None:
    try:
        values = kernel._launchopt.values
    except AttributeError:
        values = state_of(kernel).values
    pairs, thorough = iter(items), None
    latest.append(items)
    try:
        for index in pairs:
            value = next(pairs)
            kind = _kinds.get(type(value))
            if kind is _HANDLE or kind is _POOLED:
                set_arg(kernel, index, value)
                values[index] = getattr(value, "_launchopt_handle", 0) or examine(value)
                if kind is _POOLED and not (thorough := thorough or _is_thorough()):
                    _note_owner(kernel, value, _POOLED)
            elif kind is _SCALAR:  # stock tries five other types first, at an exception each
                set_bytes(kernel, index, value)
                values[index] = _join((value,))
            else:
                set_arg(kernel, index, value)
                values[index] = _copy(value)
                if not _is_thorough():
                    _note_owner(kernel, value, _POOLED)
        return
    except BaseException as error:
        _forget(values, items[::2])
        latest.clear()
        if not isinstance(error, Exception):
            raise
    set_many(kernel, items)  # raises stock's own error


def _set_bytes(kernel: Any, items: tuple[Any, ...]) -> None:
    values = state_of(kernel).values
    _forget(values, items[::2])
    set_many_bytes(kernel, items)
    values.update(zip(items[::2], map(_copy, items[1::2]), strict=True))


def _set_packed(kernel: Any, items: tuple[Any, ...]) -> None:
    try:
        values = kernel._launchopt.values
    except AttributeError:
        values = state_of(kernel).values
    try:
        set_many_packed(kernel, items)
        triples = iter(items)
        for index in triples:
            values[index] = pack(next(triples), next(triples))
    except BaseException as error:
        _forget(values, items[::3])
        if not isinstance(error, PackError | OverflowError):  # C converts what `pack` refuses
            raise


def _setting_one(method: Callable[..., None], null: bool) -> Callable[..., None]:
    def set_one(self: cl.Kernel, arg_index: int, *rest: Any, **named: Any) -> None:
        values, given = state_of(self).values, (*rest, *named.values())
        quick = method is set_arg and len(given) == 1 and isinstance(given[0], np.generic)
        try:
            set_bytes(self, arg_index, *given) if quick else method(self, arg_index, *rest, **named)
        except cl.Error:
            values.pop(arg_index, None)
            raise
        values[arg_index] = 0 if null else _copy(given[0])
        if not null:
            _note_owner(self, given[0], _POOLED, _HANDLE)

    return set_one


def install() -> None:
    kernel: Any = cl.Kernel
    for name in stock.SETTERS["one"]:
        setattr(kernel, name, _setting_one(getattr(kernel, name), name.endswith("null")))
    for operands, setter in (("any", _set_any), ("bytes", _set_bytes), ("packed", _set_packed)):
        setattr(kernel, str(stock.SETTERS[operands]), setter)
    handle, clone = kernel.int_ptr.fget, kernel.clone

    def int_ptr(self: cl.Kernel) -> int:
        state = state_of(self)
        state.exposed, state.router = True, None
        return int(handle(self))

    def clone_with_arguments(self: cl.Kernel) -> cl.Kernel:
        copy: cl.Kernel = clone(self)
        if not (state := state_of(self)).exposed:
            state_of(copy).values = dict(state.values)
        state.cloned = True
        vars(copy)["_launchopt_origin"] = state  # buffers refer to it only weakly
        return copy

    kernel.clone = clone_with_arguments
    kernel.int_ptr = property(int_ptr, doc=kernel.int_ptr.__doc__)
