"""All the kernels of one content on one kind of device, and what launchopt knows about them."""

from __future__ import annotations

import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING

from .. import storage
from ..devices import DeviceId
from ..history import Entry, History, Signature
from ..passes.facts import Facts, Pointer
from ..program import Program
from ..recording import Geometry
from . import policy
from .arguments import Values
from .report import Tally, tally_for

if TYPE_CHECKING:
    from .router import Router

Slot = int | str  # an argument's index, or a name such as "size0"
_MOST_FAMILIES = 1024
families: OrderedDict[tuple[str, str, DeviceId], Family] = OrderedDict()


class Family:
    def __init__(self, program: Program, name: str, device: DeviceId) -> None:
        self.program, self.name, self.device = program, name, device
        self.key = storage.key("kernel", device, program.digest, name)
        self.tally: Tally = tally_for(self.key, name)
        self.routers: weakref.WeakSet[Router] = weakref.WeakSet()
        self.changing: set[Slot] = set()
        self._seen: dict[Slot, set[object]] = defaultdict(set)
        self.refused: dict[Signature, str] = {}  # for this process only
        self.searches = 0
        self.early_recordings = 0
        self.wanted = False  # the next launch that can be improved is to be recorded
        self.unsaved = policy.Account()
        self.adopt(storage.load_history(self.key))

    @property
    def account(self) -> policy.Account:
        stored, new = self.history, self.unsaved
        return policy.Account(
            stored.cost + new.cost, stored.saved + new.saved, stored.spent + new.spent
        )

    def adopt(self, history: History) -> None:
        self.history = history
        self.tally.reason = history.declined or self.tally.reason
        self.has_variants = any(entry.variant for entry in history.entries)
        self.reroute()

    def reroute(self) -> None:
        for router in list(self.routers):
            router.reset()

    def save(self, change: Callable[[History], History] = lambda history: history) -> None:
        """Apply `change` to the stored history, which other processes may have added to."""
        new, self.unsaved = self.unsaved, policy.Account()

        def changed(old: History) -> History:
            sums = old.cost + new.cost, old.saved + new.saved, old.spent + new.spent
            return change(replace(old, cost=sums[0], saved=sums[1], spent=sums[2]))

        self.adopt(
            storage.update_history(
                self.key, {"name": self.name, "device": self.device.name}, changed
            )
        )

    def bound_indices(self, values: Values) -> list[int]:
        """The scalars that a signature holds. Until the kernel is analysed, any may matter."""
        if self.history.parameters is None:
            indices = sorted(
                i for i, value in values.items() if type(value) is bytes and len(value) <= 8
            )
        else:
            indices = [i for i, parameter in enumerate(self.history.parameters) if parameter.binds]
        return [index for index in indices if index not in self.changing]

    def observe(self, geometry: Geometry, scalars: dict[int, bytes]) -> None:
        """Stop binding whatever has now taken more than a few values."""
        slots: list[tuple[Slot, object]] = [*scalars.items(), *geometry.named().items()]
        few = policy.FEW_VALUES if self.searches < policy.MOST_SEARCHES // 4 else 2
        for slot, value in slots:
            if slot not in self.changing:
                self._seen[slot].add(value)
                if len(self._seen[slot]) > few:
                    self.changing.add(slot)
                    self.reroute()

    def signature(
        self, geometry: Geometry, scalars: dict[int, bytes], pointers: tuple[Pointer, ...]
    ) -> Signature:
        def steady(name: str, sizes: tuple[int, ...]) -> tuple[int | None, ...]:
            return tuple(None if f"{name}{d}" in self.changing else n for d, n in enumerate(sizes))

        bound = tuple(
            (i, int.from_bytes(scalars[i], "little")) for i in self.bound_indices(scalars)
        )
        sizes, offset = steady("size", geometry.global_size), steady("offset", geometry.offset)
        facts = Facts(sizes, geometry.local_size, offset, bound, pointers)
        return Signature(facts, prod(geometry.global_size).bit_length() // 2)

    def best_entry(
        self, signature: Signature, geometry: Geometry, scalars: dict[int, bytes]
    ) -> Entry:
        """The fastest variant that admits this launch, unless its own search found none."""
        own = self.history.entry(signature)
        usable = [
            entry
            for entry in self.history.entries
            if entry.variant
            and self.history.allows(entry.variant.plan)
            and entry.signature.admits(signature, geometry, scalars)
        ]
        if own in usable or not usable or (own.finished and not own.variant):
            return own if own in usable else replace(own, variant=None)
        return max(usable, key=lambda entry: entry.variant.speedup if entry.variant else 0)

    def may_search(self, signature: Signature, blocking: bool) -> bool:
        return (
            self.history.declined is None
            and signature not in self.refused
            and self.searches < policy.MOST_SEARCHES
            and policy.remaining(self.history.entry(signature), blocking) > 0
        )


def family_of(program: Program, name: str, device: DeviceId) -> Family:
    key = program.digest, name, device
    families[key] = family = families.pop(key, None) or Family(program, name, device)
    if len(families) > _MOST_FAMILIES:
        families.popitem(last=False)
    return family
