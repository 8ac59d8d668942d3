"""Knows whether a user event is open, since waiting behind one could wait for ever."""

import time
import weakref
from collections.abc import Sequence

import pyopencl as cl

from .._activation import switch

# Native code can make user events unseen, and so can a class imported before the hooks.
_PATIENCE, _LATE_PATIENCE = 60.0, 3.0
_made: weakref.WeakValueDictionary[int, cl.Event] = weakref.WeakValueDictionary()
_stalled: list[cl.Event] = []


class UserEvent(cl.UserEvent):
    """pyopencl ignores a patched `__init__`, so a subclass takes its name."""

    def __init__(self, context: cl.Context) -> None:
        super().__init__(context)
        _made[id(self)] = self


def is_pending(event: cl.Event) -> bool:
    return event.command_execution_status > cl.command_execution_status.COMPLETE


def gate_is_open() -> bool:
    _stalled[:] = filter(is_pending, _stalled)
    made = (reference() for reference in _made.valuerefs())
    return not _stalled and not any(event is not None and is_pending(event) for event in made)


def finish(events: Sequence[cl.Event]) -> bool:
    """Wait for `events`, unless they may be behind a user event. Returns whether they ended."""
    deadline = time.monotonic() + (_LATE_PATIENCE if switch.late else _PATIENCE)
    while any(map(is_pending, events)):
        if not gate_is_open():
            return False
        if time.monotonic() > deadline:
            _stalled.extend(events)
        time.sleep(0.001)
    return True


def install() -> None:
    cl.UserEvent = UserEvent  # type: ignore[misc]
