"""Holds commands back, and releases them. There is one window of them, on one queue."""

import gc
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import pyopencl as cl

from ...settings import log
from .. import monitor, stock
from .buffers import Buffers
from .commands import Command
from .groups import Group
from .plans import Plan, Turn, plan_for, separately
from .stages import PAYING_CREDIT, Stage
from .stand_in import HeldEvent, Spares

_MOST_COMMANDS = 64
_TICK = 0.004  # seconds; a window that has not grown for a whole one is released
_IDLE_TICKS = 12  # until the timer sleeps, as each tick takes the GIL from the program


class Window:
    def __init__(self, queue: cl.CommandQueue, context: cl.Context, room: int) -> None:
        self.queue, self.room, self.buffers = queue, room, Buffers(context)
        self.commands: list[Command] = []
        self.plan: Plan | None = None  # set once its release has begun
        self.turns: deque[tuple[Turn, Group | None]] = deque()  # with a group that they replace
        self.last: cl.Event | None = None
        self.started = time.perf_counter()

    @property
    def pace(self) -> float:
        return (time.perf_counter() - self.started) / len(self.commands)

    def add(self, command: Command, given: Iterable[Any]) -> bool:
        buffers, numbers = self.buffers, []
        for handle in command.handles:
            number = buffers.numbers.get(handle)
            if number is None and (number := buffers.add(handle, given)) is None:
                return False
            numbers.append(number)
        command.buffers = tuple(numbers)
        self.commands.append(command)
        return True


class Scheduler:
    def __init__(self) -> None:
        self.window: Window | None = None  # it stays until all of it is with the driver
        self.engaged = False  # whether any event is a stand-in
        self.lock = threading.RLock()
        self.busy = False  # true in the hooks that a release itself runs into
        self._held = 0
        self._spares = Spares()
        self._awake = threading.Event()
        self._timer: threading.Thread | None = None

    def hold(self, queue: Any, command: Command, kind: int, given: Iterable[Any]) -> Any:
        """The command's event, or None if it must run now. `given` has its buffers' objects."""
        with self.lock:
            if self.busy:
                return None
            if (window := self.window) and not self._continues(window, queue, command):
                self.release()
            elif window and (
                len(window.commands) >= _MOST_COMMANDS or window.buffers.total > window.room
            ):
                self.release(partly=True)
            # A finalizer could release a buffer, or enqueue a command, halfway through.
            collects, self.busy = gc.isenabled(), True
            gc.disable()
            try:
                return self._add(queue, command, kind, given)
            finally:
                self.busy = False
                if collects:
                    gc.enable()

    def _continues(self, window: Window, queue: Any, command: Command) -> bool:
        """One launch over and over is no chain."""
        last = window.commands[-1]
        repeats = last.router is command.router and last.handles == command.handles
        return window.queue is queue and window.plan is None and not repeats

    def _add(self, queue: Any, command: Command, kind: int, given: Iterable[Any]) -> Any:
        if (window := self.window) is None:
            stage, router = command.stage, command.router
            if not (isinstance(stage, Stage) and stage.credit > 0 and router):
                return None
            stage.credit -= 1
            window = Window(queue, router.context, stage.room)
        event = command.event = self._spares.take(window.buffers.context, queue, kind)
        if not window.add(command, given):
            return None
        self.window, self.engaged = window, True
        self._held += 1
        if not self._awake.is_set():
            self._wake()
        return event

    def release(self, learn: bool = True, partly: bool = False, retry: bool = False) -> None:
        """Hand what is held to the driver.

        A window that was cut short says nothing about the program, and is not to `learn` from.
        With `retry`, a command that the driver refuses is kept for a caller who can be told.
        """
        windows: list[Window] = []  # their buffers go last, when a finalizer can do no harm
        with self.lock:
            if self.busy:
                return
            collects, self.busy = gc.isenabled(), True
            gc.disable()
            try:
                while (window := self.window) and not (partly and windows):
                    windows.append(window)
                    self._run(window, learn, partly, retry)
            finally:
                self.busy = False
                if collects:
                    gc.enable()
        for window in windows:
            window.buffers.let_go()

    def _run(self, window: Window, learn: bool, partly: bool, retry: bool) -> None:
        """After an exception, Ctrl-C included, the next call carries on."""
        commands, handles = window.commands, list(window.buffers.numbers)
        memories = window.buffers.objects
        if window.plan is None:
            try:
                plan = plan_for(commands, window.buffers.outlook(), partly)
            except Exception:
                log.debug("cannot plan a window", exc_info=True)
                plan = separately(len(commands))
            window.turns, window.plan = deque([(turn, None) for turn in plan.turns]), plan
        if chosen := window.plan.memory:
            memories, handles = [memories[n] for n in chosen], [handles[n] for n in chosen]
        fused = []
        while window.turns:
            (places, group), replaced = window.turns[0]
            event = None
            try:
                if group:
                    event = _fuse(group, window, [commands[n] for n in places], handles, learn)
                    fused += [group] * (event is not None)
                else:
                    event = commands[places[0]].run(window.queue, memories, handles)
            except Exception:
                if not retry:
                    window.turns.popleft()
                raise
            window.turns.popleft()
            if event is None:
                window.turns.extendleft((Turn((place,)), group) for place in reversed(places))
            elif (charged := group or replaced) and charged.route:
                monitor.running[charged.route] = event
            window.last = event or window.last
        if fused and Group.pays(fused, window.pace * window.plan.length):
            for group in fused:
                group.stages[0].credit = PAYING_CREDIT
        self._close(window, window.plan)

    def _close(self, window: Window, plan: Plan) -> None:
        last = window.last or stock.marker(window.queue)
        for command in window.commands[: plan.length]:
            assert command.event is not None
            command.event.real = last
        for place in plan.dropped:
            if router := window.commands[place].router:
                router.tally.count_fused(None)
        rest = Window(window.queue, window.buffers.context, window.room)
        for command in window.commands[plan.length :]:
            command.buffers = tuple(rest.buffers.take(window.buffers, h) for h in command.handles)
            rest.commands.append(command)
        rest.started -= window.pace * len(rest.commands)
        self.window = rest if rest.commands else None

    def without_timer(self, work: Callable[[], object]) -> None:
        """Time that launchopt itself takes is no pause in the program."""
        with self.lock:
            work()
            self._held += 1

    def _wake(self) -> None:
        self._awake.set()
        if self._timer is None:
            self._timer = threading.Thread(target=self._tick, name="launchopt-timer", daemon=True)
            self._timer.start()

    def _tick(self) -> None:
        idle = 0
        while self._awake.wait():
            before = self._held
            time.sleep(_TICK)
            if (idle := idle + 1 if self._held == before else 0) and self.lock.acquire(False):
                try:
                    if self._held == before and (window := self.window):
                        self.release(learn=False, retry=True)
                        window.queue.flush()
                    elif idle > _IDLE_TICKS and self.window is None:
                        self._spares.clear()
                        self._awake.clear()
                except Exception:
                    log.debug("a held command fails", exc_info=True)
                    self._awake.clear()
                finally:
                    window = None
                    self.lock.release()

    def forget(self) -> None:
        """In a forked child, which has none of the parent's threads."""
        _inherited.append((self.window, self._spares))
        self._spares = Spares()
        self.window, self.busy, self._timer = None, False, None
        self.lock, self._awake = threading.RLock(), threading.Event()


def _fuse(
    group: Group, window: Window, commands: list[Command], handles: list[int], learn: bool
) -> cl.Event | None:
    try:
        event = group.run(window.queue, commands, handles, learn)
    except Exception:
        log.debug("%s runs as separate launches", group.family.name, exc_info=True)
        return None
    first = group.stages[0]
    if event is None and group.is_being_searched:
        first.credit = PAYING_CREDIT
    if event is not None and not first.leads:
        first.leads = True
        first.note(first.family.history.parameters, leads=True)
    return event


scheduler = Scheduler()
HeldEvent.release = scheduler.release
_inherited: list[object] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=scheduler.forget)
