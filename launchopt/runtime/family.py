"""All the kernels of one content on one kind of device, and what launchopt knows about them."""

import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import replace
from math import prod

from .. import storage
from ..devices import DeviceId
from ..history import Entry, History, Signature, Variant
from ..passes.facts import Facts, Pointer
from ..program import Program
from ..recording import Geometry
from ..settings import settings
from . import policy
from .report import Tally, tally_for
lazy from .router import Router

Slot = int | str  # an argument's index, or a name such as "size0"
_MOST_FAMILIES = 1024
families: OrderedDict[str, Family] = OrderedDict()


class Family:
    def __init__(self, program: Program, name: str, device: DeviceId) -> None:
        self.program, self.name, self.device = program, name, device
        self.key = _key(program, name, device)
        self.tally: Tally = tally_for(self.key, name, device=device.name)
        self.routers: weakref.WeakValueDictionary[int, Router] = weakref.WeakValueDictionary()
        self.changing: set[Slot] = set()
        self._seen: dict[Slot, set[object]] = defaultdict(set)
        self.refused: dict[Signature, str] = {}  # for this process only
        self.searched: set[Signature] = set()  # in this process
        # Variants that hold the user's tables, with their builds.
        self.private: dict[Signature, tuple[Entry, bytes]] = {}
        self.searches = 0
        self.early_recordings = 0
        self.wanted = False  # the next launch that can be improved is to be recorded
        self.missed = False  # an early recording was not kept, so `wait` asks for another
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
        self.has_variants = bool(self._with_variants())
        stored = next((entry.reason for entry in history.entries if entry.reason), None)
        self.tally.reason = history.declined or self.tally.reason or stored
        self.reroute()

    def _with_variants(self) -> list[Entry]:
        held = (entry for entry, _ in list(self.private.values()))
        return [entry for entry in (*self.history.entries, *held) if entry.variant]

    def binary(self, variant: Variant) -> bytes | None:
        if not variant.plan.tables:
            return storage.store().get_bytes(variant.binary)
        held = list(self.private.values())
        return next((binary for entry, binary in held if entry.variant == variant), None)

    def reroute(self) -> None:
        for reference in self.routers.valuerefs():  # a copy, since other threads add to them
            if router := reference():
                router.reset()

    def refuse(self, signature: Signature, reason: str) -> None:
        self.refused[signature] = self.tally.reason = reason
        self.reroute()

    def forget_binary(self, key: str) -> None:
        """So that its signature is searched again."""
        self.save(lambda history: history.without_binary(key))

    def save(self, change: Callable[[History], History] = lambda history: history) -> None:
        """Apply `change` to the stored history, which other processes may have added to."""
        if settings().mode == "cached":
            self.adopt(change(self.history))
            return
        new, self.unsaved = self.unsaved, policy.Account()

        def changed(old: History) -> History:
            sums = old.cost + new.cost, old.saved + new.saved, old.spent + new.spent
            return change(replace(old, cost=sums[0], saved=sums[1], spent=sums[2]))

        self.adopt(
            storage.update_history(
                self.key, {"name": self.name, "device": self.device.name}, changed
            )
        )

    def bound_indices(self, scalars: dict[int, bytes]) -> list[int]:
        """The scalars that a signature holds. Until the kernel is analysed, any may matter."""
        if (parameters := self.history.parameters) is None:
            indices = sorted(index for index, value in scalars.items() if len(value) <= 8)
        else:
            indices = [index for index, parameter in enumerate(parameters) if parameter.binds]
        return [index for index in indices if index in scalars and index not in self.changing]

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
        return Signature(facts, _scale(geometry))

    def may_serve(self, geometry: Geometry, scalars: dict[int, bytes]) -> bool:
        """Whether a variant admits these launches, if their buffers lie as it expects."""
        scale = _scale(geometry)
        signatures = (entry.signature for entry in self._with_variants())
        return any(s.admits(Signature(s.facts, scale), geometry, scalars) for s in signatures)

    def best_entry(
        self, signature: Signature, geometry: Geometry, scalars: dict[int, bytes]
    ) -> Entry:
        """The fastest variant that admits this launch, unless its own search found none."""
        held = self.private.get(signature)
        own = held[0] if held else self.history.entry(signature)
        usable = [
            entry
            for entry in (*self.history.entries, own)
            if entry.variant
            and self.history.allows(entry.variant.plan)
            and entry.signature.admits(signature, geometry, scalars)
        ]
        if own in usable or not usable or (own.finished and not own.variant):
            return own if own in usable else replace(own, variant=None)
        return max(usable, key=lambda entry: entry.variant.speedup if entry.variant else 0)

    def search_seconds(self, signature: Signature, blocking: bool) -> float:
        """How long `signature` may still be searched."""
        spent = self.searches >= policy.MOST_SEARCHES
        if self.history.declined or signature in self.refused or spent:
            return 0.0
        entry = self.history.entry(signature)
        unbound = entry.tables and signature not in self.searched and settings().budget != 0
        return policy.remaining(entry, self.account, blocking) or policy.REBINDING * unbound


def _scale(geometry: Geometry) -> int:
    return prod(geometry.global_size).bit_length() // 2


def _key(program: Program, name: str, device: DeviceId) -> str:
    return storage.key("kernel", device, program.digest, name)


def family_of(program: Program, name: str, device: DeviceId) -> Family:
    key = _key(program, name, device)
    # With a string for a key this is atomic, so threads that arrive together get one family.
    family = families.get(key) or families.setdefault(key, Family(program, name, device))
    families.move_to_end(key)
    if len(families) > _MOST_FAMILIES:
        families.popitem(last=False)
    return family
