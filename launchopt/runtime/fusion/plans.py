"""How to run a window of held commands. Windows with the same data flow share a plan."""

import weakref
from collections.abc import Sequence
from typing import NamedTuple

from ...passes.fusion.footprint import Task
from ...passes.fusion.schedule import Step, reuse, schedule
from ..router import Router
from .buffers import Outlook
from .commands import Command
from .groups import Group
from .stages import Stage

_MOST_PLANS = 64  # for windows that start with one kernel


class Turn(NamedTuple):
    commands: Sequence[int]  # their places in the window
    group: Group | None = None


class Plan(NamedTuple):
    turns: Sequence[Turn]
    dropped: Sequence[int]  # commands whose results nobody can see
    length: int  # how many of the window's commands it accounts for
    hopefuls: Sequence[Group] = ()  # once one of them has lost, another plan may be better
    memory: Sequence[int] | None = None  # for each buffer, the one that stands in for it


_plans: weakref.WeakKeyDictionary[Router, dict[object, Plan]] = weakref.WeakKeyDictionary()


def plan_for(commands: Sequence[Command], buffers: Outlook, partly: bool) -> Plan:
    """With `partly`, the later commands only show what becomes of the earlier ones' results."""
    owner = next((c.router for c in commands if c.router), None)
    if owner is None:
        return separately(len(commands))
    plans = _plans.setdefault(owner, {})
    key = tuple([(c.stage, c.buffers) for c in commands]), buffers, partly
    plan = plans.get(key)
    if plan is None or any(group.has_lost for group in plan.hopefuls):
        if len(plans) >= _MOST_PLANS:
            del plans[next(iter(plans))]
        plan = plans[key] = _make(commands, buffers, partly)
    return plan


def separately(count: int) -> Plan:
    return Plan([Turn((place,)) for place in range(count)], (), count)


def _tasks(commands: Sequence[Command], sizes: Sequence[int]) -> list[Task]:
    launches: dict[Command, Task] = {}
    for command in commands:
        if isinstance(stage := command.stage, Stage) and stage.footprint:
            buffers, program = (
                dict(zip(stage.buffers, command.buffers, strict=True)),
                stage.family.program,
            )
            options = program.code_options, program.link_options
            launches[command] = Task(
                stage.footprint, buffers, sizes, options, (stage, command.buffers)
            )

    def transfer(command: Command) -> Task:
        assert not isinstance(command.stage, Stage)
        near = [(t, t.uses[b]) for t in launches.values() for b in command.buffers if b in t.uses]
        footprint = command.stage.footprint(use for _, use in near)
        options = (near[0][0] if near else next(iter(launches.values()))).options
        buffers = dict(enumerate(command.buffers))
        return Task(footprint, buffers, sizes, options, (command.stage, command.buffers))

    return [launches.get(command) or transfer(command) for command in commands]


def _make(commands: Sequence[Command], buffers: Outlook, partly: bool) -> Plan:
    tasks = _tasks(commands, buffers.sizes)

    def group_of(step: Step) -> Group | None:
        members = [commands[tasks.index(task)] for task in step.tasks]
        useful = step.layout and any(command.router for command in members)
        return Group(step, members, buffers) if useful else None

    turns: list[Turn] = []
    needed, steps = schedule(tasks, buffers.dead, lambda s: bool((g := group_of(s)) and g.has_lost))
    waiting, length = set(map(tasks.index, needed)), len(tasks)
    dropped, last, taken = set(range(length)) - waiting, -1, []
    for step in steps:
        taken.append(step)
        places = list(map(tasks.index, step.tasks))
        group = group_of(step)
        turns += [Turn(places, group)] if group else [Turn((place,)) for place in places]
        waiting, last = waiting.difference(places), max(last, *places)
        if partly and length // 4 <= last < min(waiting, default=0):
            length = last + 1
            break
    hopefuls = [turn.group for turn in turns if turn.group and not turn.group.has_lost]
    free = set(buffers.dead).difference(*(task.uses for task in tasks[length:]))
    gone = [place for place in sorted(dropped) if place < length]
    return Plan(turns, gone, length, hopefuls, reuse(taken, free, buffers.sizes))
