"""Decides, for each launch, copy and fill, whether it may be held."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from math import inf
from operator import index
from struct import error as PackError
from time import monotonic
from types import SimpleNamespace
from typing import Any

import pyopencl as cl

from ..._activation import switch
from ...settings import log, settings
from .. import monitor, stock
from ..arguments import latest, state_of
from ..memory import examine
from ..monitor import running
from ..router import quiet
from ..routers import router_of
from ..stock import enqueue as stock_enqueue
from . import watch
from .commands import Command
from .habits import Habit
from .scheduler import scheduler
from .stages import Member, Stage
from .stand_in import HeldEvent, real_events
from .transfers import Transfer

PLAIN = "_launchopt_plain"  # on a queue: the context, if its commands may be held
exposed_queues: set[int] = set()  # handles that native code may enqueue on
_HABIT = "_launchopt_habit"
_NOBODY = SimpleNamespace(wakes=inf)
_KINDS = cl.command_type
_QUEUE, _CONTEXT = cl.event_info.COMMAND_QUEUE, cl.event_info.CONTEXT
_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
_LAUNCH = _KINDS.NDRANGE_KERNEL


def delaying(launch: Callable[..., cl.Event]) -> Callable[..., cl.Event]:
    forget_arguments = latest.clear

    @wraps(launch)
    def enqueue_nd_range_kernel(
        queue: Any,
        kernel: Any,
        global_work_size: Any,
        local_work_size: Any,
        global_work_offset: Any = None,
        wait_for: Any = None,
        g_times_l: Any = False,
        allow_empty_ndrange: Any = False,
    ) -> Any:
        sizes, local, offset = global_work_size, local_work_size, global_work_offset
        try:
            state = kernel._launchopt
            route = None
            if (table := quiet.get(state)) and state.objects:
                route = table.only or table.glanced.get(
                    (sizes, local, offset, table.glance(state.packed))
                )
        except AttributeError, LookupError, TypeError:
            route = None
        if route and not route.attentive and scheduler.window is None and switch.on:
            # It is only counted, and here, since each further call would cost small arrays 2%.
            state.objects = ()
            if scheduler.engaged and wait_for is not None:
                wait_for = real_events(wait_for)
            running[route] = event = stock_enqueue(
                queue, kernel, sizes, local, offset, wait_for, g_times_l, allow_empty_ndrange
            )
            route.tally.launches += 1
            return event
        try:
            awake = kernel._launchopt_member.wakes <= monotonic()
        except AttributeError:
            awake = True
        if not awake and state.lazy and state.router:
            quiet[state] = state.router.table
        looks = (awake and switch.on) or scheduler.window is not None
        if looks:
            previous = watch.watch.previous  # now, since a recording's flush would clear it
            wait_for = [*wait_for] if hasattr(wait_for, "__next__") else wait_for
            usual = type(g_times_l) is type(allow_empty_ndrange) is bool and switch.on
            ndrange = sizes, local, offset, g_times_l
            command = _recognize(queue, kernel, ndrange) if usual else None
            event = _offer(queue, command, wait_for)
            if event is not None:
                forget_arguments()
                return event
        if wait_for is not None and scheduler.engaged:
            wait_for = real_events(wait_for)
        try:
            event = launch(
                queue, kernel, sizes, local, offset, wait_for, g_times_l, allow_empty_ndrange
            )
        finally:
            forget_arguments()
        if looks and switch.on:
            _observe(queue, kernel, ndrange, command, previous)
        return event

    return enqueue_nd_range_kernel


def _member(queue: Any, kernel: Any) -> Member | None:
    notes, state = vars(kernel), state_of(kernel)
    if "_launchopt_member" not in notes:
        router = state.router or router_of(kernel, queue)
        monitor.start()
        # If pyopencl came first, the program may hold functions and handles that go unseen.
        allowed = settings().fuse and not switch.late
        if not (allowed and router.family and state.router):  # none with several devices
            notes["_launchopt_member"] = _NOBODY
        elif len(state.current()) == router.count:
            Member.scouting |= settings().mode == "sync"
            if "fusion" not in vars(router):
                vars(router)["fusion"] = Member(router.family, router.device, state.values)
            notes["_launchopt_member"] = vars(router)["fusion"]
    member = notes.get("_launchopt_member")
    return member if isinstance(member, Member) else None


def _recognize(queue: Any, kernel: Any, sizes: tuple[Any, ...]) -> Command | None:
    habit: Habit | None = getattr(kernel, _HABIT, None)
    if habit and (command := habit.recall(kernel, sizes)):
        return command
    try:
        objects = (state := state_of(kernel)).objects
        if type(member := getattr(kernel, "_launchopt_member", None)) is not Member:
            member = _member(queue, kernel)
        router, values = state.router, state.current()
        if not (member and router and router.family and member.fits(values)):
            return None
        if type(sizes[0]) is not tuple or type(sizes[1]) is list or type(sizes[2]) is list:
            if not all(each is None or hasattr(each, "__len__") for each in sizes[:3]):
                return None  # an iterator would be used up
            sizes = (*(each if each is None else tuple(each) for each in sizes[:3]), sizes[3])
        index(sum(sizes[0]) + sum(sizes[1] or ()) + sum(sizes[2] or ()))  # 8.0 == 8, but raises
        if not (stage := member.stage(sizes, values, handles := member.handles(values))):
            return None
        command = Command(stage, handles, values.copy(), kernel, router)
        if objects and state.own and member.parameters:  # it is known which scalars steer
            habit = vars(kernel)[_HABIT] = habit or Habit(member, objects, state.packed)
            with suppress(PackError, OverflowError):
                habit.learn(sizes, state.packed, command)
    except Exception:  # pyopencl is about to say what is wrong, if anything is
        log.debug("cannot recognize a launch", exc_info=True)
        return None
    return command


def _offer(queue: Any, command: Command | None, wait_for: Any) -> Any:
    """Hold the launch, or else release what is held."""
    stage = command and command.stage
    if command and command.router and isinstance(stage, Stage):
        try:
            ready = bool(stage.footprint and (stage.credit > 0 or scheduler.window))
            ready = ready and _may_wait(queue, command.router.context, wait_for)
        except Exception:  # pyopencl is about to say what is wrong, if anything is
            ready = False
        if ready:
            state, previous = command.kernel._launchopt, watch.watch.previous
            given = state.objects or (latest.pop() if latest else ())
            if (event := scheduler.hold(queue, command, _LAUNCH, given[1::2])) is not None:
                if state.objects:
                    state.objects = ()
                command.kernel._launchopt_member.stay()
                watch.saw(stage, command.handles, previous)
                return event
    if scheduler.window:
        scheduler.release(learn=not isinstance(stage, Stage) or stage.surveyed)
    return None


def _observe(
    queue: Any, kernel: Any, sizes: tuple[Any, ...], command: Command | None, previous: Any
) -> None:
    try:
        if isinstance(member := getattr(kernel, "_launchopt_member", None), Member):
            member.tire()
            if member.parameters is not member.family.history.parameters:  # it was just analysed
                command = _recognize(queue, kernel, sizes)
        if command and isinstance(command.stage, Stage):
            watch.saw(command.stage, command.handles, previous)
    except Exception:
        log.debug("cannot watch a launch", exc_info=True)


def _may_wait(queue: Any, context: cl.Context, wait_for: Any) -> bool:
    """Nobody can look at the queue unseen, and its own order is all that the command needs."""
    if (plain := getattr(queue, PLAIN, None)) is None:
        plain = vars(queue)[PLAIN] = not queue.properties and queue.context
    if plain is not context:
        if plain is False or plain != context:
            return False
        vars(queue)[PLAIN] = context  # the same object is quicker to compare
    if exposed_queues and stock.queue_handle(queue) in exposed_queues:
        return False
    for event in () if wait_for is None else wait_for:
        if type(event) is HeldEvent and event.queue is queue:
            continue
        real = event.real if type(event) is HeldEvent else event
        if not isinstance(real, stock.core.Event):
            return False
        # Letting go of a queue flushes it, so that is asked for last.
        done = not stock.event_info(real, _STATUS) and stock.event_info(real, _CONTEXT) == context
        if not done and stock.event_info(real, _QUEUE) != queue:
            return False  # it has not completed, or the driver will refuse it
    return True


def _copy(
    queue: Any,
    src: Any,
    dst: Any,
    byte_count: Any = -1,
    src_offset: Any = 0,
    dst_offset: Any = 0,
    wait_for: Any = None,
) -> Any:
    count = min(src.size, dst.size) if byte_count == -1 else byte_count
    valid = _is_inside(src, src_offset, count) and _is_inside(dst, dst_offset, count) and src != dst
    return valid and (queue, wait_for, Transfer(count, dst_offset, src_offset), (dst, src), {})


def _fill(queue: Any, mem: Any, pattern: Any, offset: Any, size: Any, wait_for: Any = None) -> Any:
    length = len(data := b"".join((pattern,)))
    valid = _is_inside(mem, offset, size) and not (8 % length or offset % length or size % length)
    values = {1: data * (8 // length)}
    return valid and (queue, wait_for, Transfer(size, offset, None, length), (mem,), values)


def _is_inside(memory: Any, start: Any, count: Any) -> bool:
    return type(start) is type(count) is int and 0 <= start < start + count <= memory.size


def _hold_transfer(describe: Callable[..., Any], kind: int, args: Any, kwargs: Any) -> Any:
    """It can only join a window, and only if the driver is sure to accept it."""
    try:
        queue, wait_for, transfer, memories, values = describe(*args, **kwargs)
        window = scheduler.window
        if not (window and window.queue is queue and isinstance(wait_for, list | tuple | None)):
            return None
        if not _may_wait(queue, window.buffers.context, wait_for):
            return None
        command = Command(transfer, tuple(map(examine, memories)), values)
    except Exception:  # pyopencl is about to say what is wrong, if anything is
        return None
    return scheduler.hold(queue, command, kind, memories)


hold_copy = partial(_hold_transfer, _copy, _KINDS.COPY_BUFFER)
hold_fill = partial(_hold_transfer, _fill, _KINDS.FILL_BUFFER)
