"""The event of a held command."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import pyopencl as cl

from .. import stock


class HeldEvent(stock.UserEvent):  # type: ignore[misc]
    """Any question releases the command, and goes to the driver's event that ends its chain."""

    __slots__ = ("kind", "queue", "real")
    release: ClassVar[Callable[[], None]]
    kind: int
    queue: cl.CommandQueue
    real: Any

    def resolve(self) -> Any:
        if self.real is None:
            HeldEvent.release()
        return self.real

    def get_info(self, param: int) -> Any:
        found = self.resolve().get_info(param)
        return self.kind if param == cl.event_info.COMMAND_TYPE else found

    def get_profiling_info(self, param: int) -> Any:
        return self.resolve().get_profiling_info(param)

    def set_callback(self, *args: Any, **kwargs: Any) -> None:
        self.resolve().set_callback(*args, **kwargs)

    @property
    def int_ptr(self) -> Any:
        return self.resolve().int_ptr

    def __eq__(self, other: object) -> bool:
        return self is other if isinstance(other, HeldEvent) else bool(self.resolve() == other)

    def __hash__(self) -> int:
        return hash(self.resolve())


def _info(param: int) -> property:
    return property(lambda event: event.get_info(param))


for _name, _param in vars(cl.event_info).items():
    if _name.isupper():  # pyopencl's own properties bypass an overridden `get_info`
        setattr(HeldEvent, _name.lower(), _info(_param))


def real_events(wait_for: Any) -> Any:
    """What is no wait list is left for pyopencl to refuse."""
    if not isinstance(wait_for, Iterable):
        return wait_for
    return [event.resolve() if type(event) is HeldEvent else event for event in wait_for]
