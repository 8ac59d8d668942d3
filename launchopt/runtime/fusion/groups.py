"""A chain of commands as one kernel, which is routed, recorded and searched like any other."""

import weakref
from collections.abc import Sequence
from math import inf
from types import SimpleNamespace
from typing import Any

import pyopencl as cl

from ...chain import Chain, Link
from ...history import History
from ...passes.fusion.schedule import Step
from ...program import Program, Unit
from ...settings import settings
from .. import policy, recorder, service
from ..arguments import Values
from ..family import family_of
from ..router import Route, Router, Site
from . import transfers
from .buffers import Outlook
from .commands import Command
from .stages import Stage

_MOST_SEARCHED = 64  # chains, in one process
_INHERITED_COST = 5.0  # seconds; enough to qualify for a first guess
_ADVANCE_AFTER = 3.0  # seconds
_LAUNCH = 5e-6  # seconds that each separate launch adds
_GAP = 20e-6  # the most seconds that a replayed chain waits for each of its launches
_HOLDING = 12e-6  # seconds that a launch must gain, to pay for the Python that holds it
# Seconds for each byte of a new buffer, which a replay does not pay.
_PAGE_FAULTS, _DEVICE_ALLOCATION = 2e-10, 5e-12
_DOUBT = 1.25  # separate launches were timed with their data in the cache
_ZERO = bytes(4)
_searched: set[str] = set()
_advanced: set[str] = set()
_routers: weakref.WeakValueDictionary[object, Router] = weakref.WeakValueDictionary()


def _reach(step: Step, buffer: int) -> int:
    """Bytes past this do not matter, so a pool's larger block matches a plain buffer."""
    uses = (task.uses[buffer] for task in step.tasks if buffer in task.uses)
    return max((span[1] for use in uses for span in (use.reads, use.writes) if span), default=0)


def _describe(step: Step, commands: Sequence[Command]) -> tuple[Program, list[int]]:
    """The chain, and what the window calls its buffers."""
    assert step.layout
    like = next(c.stage.family.program for c in commands if isinstance(c.stage, Stage))
    order = list(dict.fromkeys(buffer for command in commands for buffer in command.buffers))
    units: dict[Unit, int] = {}
    links = []
    for command, task in zip(commands, step.tasks, strict=True):
        if isinstance(stage := command.stage, Stage):
            name, parts, facts = stage.family.name, stage.family.program.units, stage.facts
            widths = {index: len(value) for index, value in stage.scalars.items()}
        else:
            options = tuple(each for each in like.units[0].options if each in like.code_options)
            unit, facts = stage.launch(task.footprint, options)
            name, parts, widths = transfers.NAME, (unit,), {}
        numbers = tuple(units.setdefault(part, len(units)) for part in parts)
        buffers = tuple((index, order.index(buffer)) for index, buffer in task.buffers.items())
        passed = tuple(sorted(command.values.keys() - widths.keys() - task.buffers.keys()))
        links.append(Link(numbers, name, facts, tuple(widths.items()), buffers, passed))
    stored, scratch = (
        tuple(sorted(map(order.index, each)))
        for each in (step.stored, step.layout.scratch(step.stored))
    )
    chain = Chain(tuple(links), tuple(_reach(step, buffer) for buffer in order), stored, scratch)
    return Program(tuple(units), like.link_options, chain), order


class Group:
    def __init__(self, step: Step, commands: Sequence[Command], buffers: Outlook) -> None:
        program, order = _describe(step, commands)
        assert step.layout and program.chain
        chain, like = program.chain, next(c.router for c in commands if c.router)
        assert like.family
        self.stages = [command.stage for command in commands if isinstance(command.stage, Stage)]
        self._kept, self._passed = [order[buffer] for buffer in chain.kept], chain.passed
        self._sizes = (*step.layout.sizes, None, False)
        name = "_".join(["fused", *dict.fromkeys(link.name for link in chain.links)])[:60]
        self.family = family = family_of(program, name, like.family.device)
        if (router := _routers.get((family, like.context))) is None:
            count = len(self._kept) + len(self._passed) + 1
            kernel: Any = SimpleNamespace(context=like.context, num_args=count)
            router = _routers[family, like.context] = Router(
                family.tally, family, kernel, like.device
            )
            family.routers[id(router)] = router
        if not family.account.cost:  # it could not cost anything before it was known
            cost = sum(each.account.cost for each in {stage.family for stage in self.stages})
            family.unsaved.cost = min(cost, _INHERITED_COST)
        untouched = (chain.sizes[each] for each in chain.scratch if order[each] in buffers.fresh)
        rate = _PAGE_FAULTS if like.device.type & cl.device_type.CPU else _DEVICE_ALLOCATION
        self._spared = _LAUNCH * len(commands) + rate * sum(untouched)
        self._router = router
        self._verdict: tuple[object, bool] = (None, False)
        self._gain: tuple[object, float] = (None, 0.0)
        self.route: Route | None = None

    @property
    def has_lost(self) -> bool:
        """Whether a search has shown that the separate launches are no slower."""
        history = self.family.history
        if self._verdict[0] is not history:
            # A search that was cut short, or timed under load, goes on if someone waits for it.
            due = (self.family.search_seconds(each.signature, True) for each in history.entries)
            settled = settings().mode != "sync" or not any(due)
            self._verdict = history, settled and self._is_slower(history)
        return self._verdict[1] or bool(self.family.refused)

    def _is_slower(self, history: History) -> bool:
        timed = [(each.variant.speedup, each.seconds) for each in history.entries if each.variant]
        if not timed:
            return bool(history.declined) or any(each.reason for each in history.entries)
        speedup, seconds = max(timed)
        # This is against stock launches. Holding costs little more than launching variants does.
        if seconds - seconds / speedup + self._spared < _HOLDING * len(self.stages):
            return True
        stock, apart = zip(*(stage.seconds for stage in self.stages), strict=True)
        # The load may have differed between searches, so the chain has two stock times.
        fused = min(seconds, sum(stock)) / speedup - self._spared
        return all(apart) and bool(fused > _DOUBT * sum(apart))

    @staticmethod
    def pays(groups: Sequence[Group], delay: float) -> bool:
        """Whether they make up for `delay` seconds, in which separate launches would have run."""
        return sum(group.gain for group in groups) > delay

    @property
    def gain(self) -> float:
        """Seconds over the separate launches."""
        site = self.route and self.route.site
        known = id(site), *(id(stage.family.history) for stage in self.stages)
        if site and site.launcher and self._gain[0] != known:
            stock = self.family.history.entry(site.signature).seconds or inf
            times = [stage.seconds for stage in self.stages]
            apart = sum(best or stock / len(times) for _, best in times)
            if all(plain == best for plain, best in times):  # the load may have differed
                apart = max(apart, stock - _GAP * len(times))
            apart = min(apart, stock)  # each was timed with a wait that a chain has only once
            fused = stock / site.launcher.variant.speedup
            self._gain = known, inf if stock == inf else apart + self._spared - fused
        return self._gain[1]

    @property
    def is_being_searched(self) -> bool:
        return service.is_queued(self.family)

    def run(
        self,
        queue: cl.CommandQueue,
        commands: Sequence[Command],
        handles: Sequence[int],
        learn: bool,
    ) -> cl.Event | None:
        """None if the commands must run separately. With `learn`, it may be recorded first."""
        given = [handles[buffer] for buffer in self._kept]
        given += [commands[number].values[index] for number, index in self._passed]
        values: Values = dict(enumerate([*given, _ZERO]))
        route, site = self._site(values)
        if site and site.searchable and learn and self._wants_recording(route):
            _searched.add(self.family.key)
            recorder.record(route, site, queue, values, None)
            route.relax()
            route, site = self._site(values)
        if not (site and site.launcher and route.geometry) or self.has_lost:
            return None
        original: Any = None  # a fused NDRange has no tail
        event: cl.Event = site.launcher.launch(queue, original, values, route.geometry, None)
        self.family.tally.count(site.launcher.variant)
        for command in commands:
            if command.router:
                command.router.tally.count_fused(site.launcher.variant)
        return event

    def _site(self, values: Values) -> tuple[Route, Site | None]:
        """Its buffers are always apart and small, so one site serves a route."""
        route = self.route = self._router.route(self._sizes, values)
        return route, route.site or (self._router.site(route, values) if route.geometry else None)

    def _wants_recording(self, route: Route) -> bool:
        if len(_searched) >= _MOST_SEARCHED and self.family.key not in _searched:
            return False
        if service.is_surveying():  # this may be a fragment of a longer chain
            return False
        if settings().mode == "background":
            route.wanted |= bool(policy.allowance(self.family.account)) or self._takes_advance()
        early = self.family.early_recordings < policy.FEW_VALUES
        return route.wanted or early or settings().mode == "sync"

    def _takes_advance(self) -> bool:
        """Its kernels' own searches would use up every allowance, though it may replace them all.

        So it gets a first guess once they have cost enough, and each further chain waits longer.
        """
        if self.family.history.entries or self.family.key in _advanced:
            return False
        accounts = (each.account for each in {stage.family for stage in self.stages})
        if (
            sum(each.cost + each.saved for each in accounts)
            < _ADVANCE_AFTER * (1 + len(_advanced)) ** 2
        ):
            return False
        _advanced.add(self.family.key)
        return True
