"""The functions of C files, called on numpy arrays."""

import ctypes
import operator
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from .native import Span
from .plan import Argument, Signature
from .program import Program

_lock = threading.RLock()  # the support code follows one calling thread at a time


def _c_type(argument: Argument) -> Any:
    return (
        ctypes.c_void_p
        if argument.pointer
        else np.ctypeslib.as_ctypes_type(np.dtype(argument.dtype))
    )


def _check_array(function: str, argument: Argument, value: Any) -> None:
    where = f"{function}: `{argument.name}`"
    if not isinstance(value, np.ndarray):
        raise TypeError(f"{where} must be a numpy array or None, not {type(value).__name__}")
    if argument.dtype[0] == "V":  # a structure, or anything
        fits = argument.dtype in ("V", f"V{value.itemsize}") and not value.dtype.hasobject
    else:
        fits = value.dtype == argument.dtype or (
            argument.dtype == "i1" and value.dtype.kind in "Su" and value.dtype.alignment == 1
        )
    if not fits:
        raise TypeError(f"{where} must hold {np.dtype(argument.dtype)}, not {value.dtype}")
    if not (value.flags.c_contiguous and value.flags.aligned):
        raise ValueError(f"{where} must be aligned and C-contiguous")
    if not (value.flags.writeable or argument.constant):
        raise ValueError(f"{where} is read-only, but the function does not declare it const")


def _scalar(function: str, argument: Argument, value: Any) -> float:
    if argument.dtype[0] in "fb":
        return float(value) if argument.dtype[0] == "f" else bool(value)
    limits = np.iinfo(argument.dtype)
    if not limits.min <= operator.index(value) <= limits.max:
        raise OverflowError(
            f"{function}: `{argument.name}` is {value}, which {limits.dtype} cannot hold"
        )
    return operator.index(value)


def _joined(spans: list[Span]) -> list[Span]:
    """Views that overlap are one object."""
    found: list[Span] = []
    for start, size in sorted(spans):
        if found and start < sum(found[-1]):
            start, size = found[-1][0], max(start + size, sum(found[-1])) - found.pop()[0]
        found.append((start, size))
    return found


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Ctrl-C takes effect after the call, since an exception cannot pass through C."""
    handler, held = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *details: held.append(details))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])


class Library:
    """Has an attribute for each function that is not `static`."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._signatures = {each.name: each for each in program.plan.functions}

    def __dir__(self) -> list[str]:
        return [*self._signatures]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in vars(self).get("_signatures", ()):
            raise AttributeError(f"the C files have no function {name!r} that is not static")
        vars(self)[name] = function = self._wrap(self._signatures[name])
        return function

    def _wrap(self, signature: Signature) -> Callable[..., Any]:
        name, arguments, result = signature.name, signature.arguments, signature.result
        for each in (*arguments, *filter(None, [result])):
            if not each.dtype:
                what = f"`{each.name}`" if each.name else "its result"
                raise TypeError(
                    f"{name} cannot be called from Python: numpy has no type for {what}"
                )
        function, program = self._program.native.library[name], self._program
        function.argtypes, function.restype = (
            list(map(_c_type, arguments)),
            _c_type(result) if result else None,
        )

        def call(*values: Any) -> Any:
            if len(values) != len(arguments):
                raise TypeError(f"{name} takes {len(arguments)} arguments, not {len(values)}")
            passed, spans, sizes = list(values), dict[int, Span](), []
            for index, (argument, value) in enumerate(zip(arguments, values, strict=True)):
                if not argument.pointer:
                    passed[index] = number = _scalar(name, argument, value)
                    sizes.append(number.bit_length() if isinstance(number, int) else 0)
                elif value is not None:
                    _check_array(name, argument, value)
                    spans[index] = value.ctypes.data, value.nbytes
                    sizes.append(value.nbytes.bit_length())
            objects = _joined(list(spans.values()))
            with (
                _lock,
                _interrupts_held(),
                program.running(f"{name} {sizes}", objects),
                ExitStack() as stack,
            ):
                for whole in objects:
                    inside = [
                        i for i, span in spans.items() if 0 <= span[0] - whole[0] < (whole[1] or 1)
                    ]
                    written = not all(arguments[index].constant for index in inside)
                    start = stack.enter_context(program.staged(whole, written))
                    for index in inside:
                        passed[index] = start + spans[index][0] - whole[0]
                return function(*passed)

        call.__name__ = call.__qualname__ = name
        return call
