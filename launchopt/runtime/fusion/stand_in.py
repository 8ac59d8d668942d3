"""The event of a held command."""

import sys
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import pyopencl as cl

from .. import stock

_SPARES = 128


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


class Spares:
    """Stand-ins that the program has let go serve again, as a GPU is slow to make one."""

    def __init__(self) -> None:
        self._recent: deque[HeldEvent] = deque()

    def take(self, context: cl.Context, queue: cl.CommandQueue, kind: int) -> HeldEvent:
        event = self._recent.popleft() if len(self._recent) == _SPARES else None
        alone = object()  # what a local variable counts for depends on Python's version
        used = sys.getrefcount(event) > sys.getrefcount(alone)
        if event is None or used or event.queue is not queue:
            event = HeldEvent(context)
            event.set_status(cl.command_execution_status.COMPLETE)  # the driver never sees it again
        event.kind, event.queue, event.real = kind, queue, None
        self._recent.append(event)
        return event

    def clear(self) -> None:
        """They keep their queues alive."""
        self._recent.clear()


def _info(param: int) -> property:
    return property(lambda event: event.get_info(param))


for _name, _param in vars(cl.event_info).items():
    if _name.isupper():  # pyopencl's own properties bypass an overridden `get_info`
        setattr(HeldEvent, _name.lower(), _info(_param))


def real_events(wait_for: Any) -> Any:
    """What is no wait list is left for pyopencl to refuse."""
    if type(wait_for) is list:  # as with every operation on arrays, so it must be quick
        for event in wait_for:
            if type(event) is HeldEvent:
                break
        else:
            return wait_for
    elif not isinstance(wait_for, Iterable):
        return wait_for
    return [event.resolve() if type(event) is HeldEvent else event for event in wait_for]
