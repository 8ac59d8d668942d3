"""Keeps a copy of each kernel's arguments, as they were when set.

The original kernel always gets them too, so its errors and its state are stock's. A scalar is kept
as bytes, a memory object or sampler as its handle (so it is not kept alive), and local memory as
it is. None stands for anything else, and keeps a launch on the original.

A kernel that gets every argument with each launch has them copied only on demand. pyopencl's own
kernels do, and so does one that the program has only ever called, many times over.
"""

import operator
import sys
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from struct import error as PackError
from struct import pack
from typing import Any

import numpy as np
import pyopencl as cl

from .._activation import switch
from . import stock
from .memory import examine
from .stock import set_arg, set_bytes, set_many, set_many_bytes, set_many_packed
lazy from . import arrays
lazy from .router import Router

Values = dict[int, Any]
KERNELS = "_launchopt_kernels"  # on a buffer: the states that may name it after it is gone
latest: deque[tuple[Any, ...]] = deque(maxlen=1)  # the objects just set, until the launch
_SCALAR, _HANDLE, _POOLED = 1, 2, 3
_CALLS_TO_TRUST = 100
_OWN_MODULES = ("pyopencl.array", "pyopencl.elementwise", "pyopencl.reduction")
_kinds: dict[type, int] = {}
_join = b"".join
_Pooled = stock.core.PooledBuffer


class SamplerHandle(int):
    pass


class State:
    def __init__(self) -> None:
        self.values: Values = {}
        self.router: Router | None = None
        self.exposed = False  # native code has its handle, and can set arguments unseen
        self.cloned = False  # another kernel may have the arguments that it has had
        self.own = False  # it is one of pyopencl's own
        self.lazy = False  # its arguments are copied on demand
        self.probation = _CALLS_TO_TRUST  # calls until it is lazy; 0 once that is settled
        # The operands of its setters, from a call to its launch; empty if they were let go
        # uncopied. Unless it is None, `values` is stale.
        self.objects: tuple[Any, ...] | None = None
        self.packed: tuple[Any, ...] = ()

    def current(self) -> Values:
        if (objects := self.objects) is not None:
            self.objects, values = None, self.values
            if not objects:
                values.clear()
                return values
            latest.append(objects)
            pairs = iter(objects)
            for index in pairs:
                value = next(pairs)
                values[index] = getattr(value, "_launchopt_handle", 0) or _copy(value)
            _pack(values, self.packed)
        return self.values


def state_of(kernel: Any) -> State:
    state: State = vars(kernel).get("_launchopt") or vars(kernel).setdefault("_launchopt", State())
    return state


def getter(indices: Sequence[int]) -> Callable[[Any], Any]:
    """Gives a tuple, which `itemgetter` does only for several."""
    if len(indices) > 1:
        return operator.itemgetter(*indices)
    return lambda values: tuple([values[index] for index in indices])


def packed_places(packed: tuple[Any, ...]) -> list[tuple[int, bytes, int]]:
    """Each scalar's index and format, and where its value is among a setter's operands."""
    return [(packed[n], packed[n + 1], n + 2) for n in range(0, len(packed), 3)]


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
        _kinds[type(value)] = _POOLED if isinstance(value, _Pooled) else _HANDLE
        return examine(value)
    if isinstance(value, np.generic) or type(value) in (np.ndarray, bytes):
        _kinds[type(value)] = _SCALAR
    try:
        return _join((value,))
    except TypeError, BufferError:
        return None


def _judge(state: State, items: tuple[Any, ...]) -> None:
    """By the setter's operands, the invoker that called it, and the code that called that."""
    invoker = sys._getframe(2)
    state.own = bool(invoker.f_back and invoker.f_back.f_globals.get("__name__") in _OWN_MODULES)
    if state.own and switch.on and "pyopencl.array" in sys.modules:
        arrays.install()
    called = invoker.f_code.co_name.startswith(stock.INVOKER)
    # Bare scalars are set much sooner here than by stock.
    typed = all(isinstance(each, cl.MemoryObject | cl.LocalMemory) for each in items[1::2])
    state.lazy = state.own or (called and typed and state.probation == 1)
    state.probation = state.probation - 1 if called and typed and not state.own else 0


def _disown(kernel: Any) -> State:
    """For a kernel whose arguments may now have to last from one launch to the next."""
    state = state_of(kernel)
    state.own, state.lazy, state.probation = False, False, 0
    state.current()
    return state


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
        state = kernel._launchopt
    except AttributeError:
        state = state_of(kernel)
    # A pool's block outlives its object, so fusion has to know which other kernels name it.
    if state.own or (state.lazy and _Pooled not in map(type, items)):
        try:
            set_many(kernel, items)
        except BaseException:
            state.objects = ()
            raise
        state.objects, state.packed = items, ()
        return
    if state.lazy:
        _disown(kernel)
    elif state.probation:
        _judge(state, items)
        if state.own:
            return _set_any(kernel, items)
    pairs, values = iter(items), state.values
    latest.append(items)
    try:
        for index in pairs:
            value = next(pairs)
            kind = _kinds.get(type(value))
            if kind is _HANDLE or kind is _POOLED:
                set_arg(kernel, index, value)
                values[index] = getattr(value, "_launchopt_handle", 0) or examine(value)
                if kind is _POOLED:
                    _note_owner(kernel, value, _POOLED)
            elif kind is _SCALAR:  # stock tries five other types first, at an exception each
                set_bytes(kernel, index, value)
                values[index] = _join((value,))
            else:
                set_arg(kernel, index, value)
                values[index] = _copy(value)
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
        state = kernel._launchopt
    except AttributeError:
        state = state_of(kernel)
    try:
        set_many_packed(kernel, items)
    except BaseException:
        _forget(state.current(), items[::3])
        latest.clear()
        raise
    if state.objects is None:
        _pack(state.values, items)
    else:
        state.packed = items


def _pack(values: Values, items: tuple[Any, ...]) -> None:
    triples = iter(items)
    try:
        for index in triples:
            values[index] = pack(next(triples), next(triples))
    except BaseException as error:
        _forget(values, items[::3])
        if not isinstance(error, PackError | OverflowError):  # C converts what `pack` refuses
            raise


def _setting_one(method: Callable[..., None], null: bool) -> Callable[..., None]:
    def set_one(self: cl.Kernel, arg_index: int, *rest: Any, **named: Any) -> None:
        values, given = _disown(self).values, (*rest, *named.values())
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
    handle, clone, set_all = kernel.int_ptr.fget, kernel.clone, kernel.set_args

    def set_args(self: cl.Kernel, *args: Any, **kwargs: Any) -> None:
        _disown(self)
        set_all(self, *args, **kwargs)

    def int_ptr(self: cl.Kernel) -> int:
        state = _disown(self)
        state.exposed, state.router = True, None
        return int(handle(self))

    def clone_with_arguments(self: cl.Kernel) -> cl.Kernel:
        copy: cl.Kernel = clone(self)
        if not (state := _disown(self)).exposed:
            state_of(copy).values = dict(state.values)
        state.cloned = True
        vars(copy)["_launchopt_origin"] = state  # buffers refer to it only weakly
        return copy

    kernel.clone, kernel.set_args = clone_with_arguments, set_args
    kernel.int_ptr = property(int_ptr, doc=kernel.int_ptr.__doc__)
