"""Patches every way in which a program can see what a held command does, or share a buffer."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import pyopencl as cl

from .. import stock
from ..arguments import latest
from ..memory import extent
from . import buffers, entry
from .buffers import share
from .scheduler import scheduler
from .stand_in import HeldEvent, real_events
from .watch import watch

Function = Callable[..., Any]
_wraps = partial(wraps, assigned=("__name__", "__doc__"))  # a compiled getter has no full name
_POOL_STATE = ("held_blocks", "active_blocks", "managed_bytes", "active_bytes")
_DEVICE_ADDRESS = getattr(cl.mem_info, "DEVICE_ADDRESS_EXT", None)


def _releasing(function: Function, hold: Function | None = None) -> Function:
    place = stock.wait_list_position(function)

    @_wraps(function)
    def released(*args: Any, **kwargs: Any) -> Any:
        if scheduler.window is not None:
            if hold and (event := hold(args, kwargs)) is not None:
                return event
            scheduler.release()
        if hold is None:
            watch.previous = None
        if scheduler.engaged and place is not None:
            if len(args) > place:
                args = (*args[:place], real_events(args[place]), *args[place + 1 :])
            elif "wait_for" in kwargs:
                kwargs["wait_for"] = real_events(kwargs["wait_for"])
        return function(*args, **kwargs)

    return released


def _waiting(wait: Function, one: bool) -> Function:
    """Arrays wait for their oldest events now and then, which must not cut the newest chain."""

    @_wraps(wait)
    def waited(events: Any, /) -> Any:
        watch.previous = None
        if type(events) is HeldEvent and one:
            return wait(events.resolve())
        listed = scheduler.engaged and not one and hasattr(events, "__len__")
        return wait(real_events(events) if listed else events)

    return waited


def _sharing(function: Function) -> Function:
    @_wraps(function)
    def shared(*args: Any, **kwargs: Any) -> Any:
        share(result := function(*args, **kwargs), *args, *kwargs.values())
        return result

    return shared


def _informing(get_info: Function) -> Function:
    @_wraps(get_info)
    def informed(self: Any, param: Any) -> Any:
        share(result := get_info(self, param), param == _DEVICE_ADDRESS and self)
        return result

    return informed


def _mapping(function: Function) -> Function:
    @_wraps(function)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        for memory in (*args, *kwargs.values()):
            if isinstance(memory, cl.MemoryObjectHolder):
                share(memory)
                if stock.memory_info(memory, cl.mem_info.ASSOCIATED_MEMOBJECT) is not None:
                    buffers.mapped_through_parts.add(extent(stock.handle_of(memory)).owner)
        return result

    return mapped


def _exposing(function: Function) -> Function:
    @_wraps(function)
    def exposed(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        queues = (each for each in (result, *args) if isinstance(each, cl.CommandQueue))
        entry.exposed_queues.update(map(stock.queue_handle, queues))
        scheduler.release()
        return result

    return exposed


def _finalizing(finalize: Function) -> Function:
    @_wraps(finalize)
    def finalized(self: cl.CommandQueue) -> None:
        scheduler.release()
        vars(self)[entry.PLAIN] = False
        finalize(self)

    return finalized


def _emptying(function: Function) -> Function:
    """For a pool, which gets back the blocks that only launchopt holds."""

    @_wraps(function)
    def emptied(self: Any) -> Any:
        latest.clear()
        scheduler.release()
        return function(self)

    return emptied


def _allocating(allocate: Function) -> Function:
    @_wraps(allocate)
    def allocated(self: Any, size: int) -> Any:
        held = scheduler.window is not None
        try:
            return allocate(self, size)
        except cl.MemoryError:
            if not held:
                raise
        scheduler.release(learn=False)
        return allocate(self, size)

    return allocated


def _patch(owner: Any, names: str, wrap: Callable[[Function], Function]) -> None:
    """Names that this build of pyopencl lacks are no way in."""
    for name in filter(vars(owner).__contains__, names.split()):
        found = vars(owner)[name]
        if isinstance(found, property):
            setter = found.fset and wrap(found.fset)
            setattr(
                owner, name, property(found.fget and wrap(found.fget), setter, doc=found.__doc__)
            )
        else:
            setattr(owner, name, (staticmethod if name == "from_int_ptr" else _same)(wrap(found)))


def _same(function: Function) -> Any:
    return function


def install() -> None:
    core = stock.core
    holds = {stock.copy: entry.hold_copy, stock.fill: entry.hold_fill}
    for module in (core, cl):
        for name in stock.COMMANDS:
            _patch(module, name, lambda function: _releasing(function, holds.get(function)))
        _patch(module, "enqueue_map_buffer enqueue_map_image", _mapping)
        _patch(module, "wait_for_events", lambda wait: _waiting(wait, one=False))
    _patch(cl.Event, "wait", lambda wait: _waiting(wait, one=True))
    _patch(cl.CommandQueue, "flush finish", _releasing)
    _patch(cl.CommandQueue, "int_ptr from_int_ptr", _exposing)
    _patch(cl.CommandQueue, "_finalize", _finalizing)
    for owner in (cl.MemoryObject, cl.MemoryMap, core.PooledBuffer):
        _patch(owner, "release", _releasing)
    for name in ("SVMAllocation", "PooledSVM"):
        _patch(getattr(core, name, object), "enqueue_release", _releasing)
    _patch(cl.MemoryObjectHolder, "int_ptr associated_memobject device_address_ext", _sharing)
    _patch(cl.MemoryObjectHolder, "get_info", _informing)
    _patch(cl.MemoryObject, "from_int_ptr", _sharing)
    _patch(cl.Buffer, "get_sub_region __getitem__", _sharing)
    _patch(cl.Image, "buffer get_image_info", _sharing)
    _patch(cl.ImageDescriptor, "buffer", _sharing)
    _patch(core.MemoryPool, " ".join([*_POOL_STATE, "free_held stop_holding"]), _emptying)
    _patch(core.MemoryPool, "allocate __call__", _allocating)
    _patch(core.AllocatorBase, "__call__", _allocating)
