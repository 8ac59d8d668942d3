"""Knows whether a user event is open, since waiting behind one could wait for ever."""

from __future__ import annotations

import weakref

import pyopencl as cl

_made: weakref.WeakSet[cl.Event] = weakref.WeakSet()


class UserEvent(cl.UserEvent):
    """pyopencl ignores a patched `__init__`, so a subclass takes its name."""

    def __init__(self, context: cl.Context) -> None:
        super().__init__(context)
        _made.add(self)


def is_pending(event: cl.Event) -> bool:
    return event.command_execution_status > cl.command_execution_status.COMPLETE


def gate_is_open() -> bool:
    return not any(map(is_pending, list(_made)))


def install() -> None:
    cl.UserEvent = UserEvent  # type: ignore[misc]
