"""The ways in which kernels are launched, and which of them are worth holding back."""

import weakref
from collections import defaultdict
from collections.abc import Sequence
from time import monotonic
from typing import Any

import pyopencl as cl

from ... import storage
from ...codec import decode
from ...history import Parameter
from ...passes.facts import Facts, Pointer
from ...passes.fusion.footprint import Footprint
from ...recording import Geometry
from ...settings import settings
from ..arguments import Values, getter
from ..family import Family

Scalars = tuple[bytes | None, ...]  # None for one that keeps changing
PAYING_CREDIT, TRIAL_CREDIT = 8, 6
_FEW_VALUES = 8
_MOST_SHAPES, _MOST_STAGES = 256, 64
_LOOKS = 16  # launches between rests
_FIRST_REST, _LONGEST_REST = 0.1, 1.0  # seconds


class Stage:
    """Launches of one kernel with one NDRange, one aliasing and the same steering scalars."""

    def __init__(self, shape: Shape, scalars: Scalars) -> None:
        self.family, self.geometry, self.key = shape.family, shape.geometry, shape.key
        self.device, self.pointers = shape.device, shape.pointers
        self.room = shape.device.global_mem_size // 8  # for buffers that are only being held
        self.buffers = [pointer.index for pointer in shape.pointers]
        self.scalars = {i: v for i, v in zip(shape.indices, scalars, strict=True) if v is not None}
        self.footprint: Footprint | None = None  # once it has one, it can be held
        self.surveyed = False
        self.leads = False  # it has started a chain that ran faster
        self.launches = 0  # that the driver accepted, or is sure to
        self.credit = 0  # how many more times it may be the first to be held, without a gain

    @property
    def facts(self) -> Facts:
        bound = ((i, int.from_bytes(value, "little")) for i, value in self.scalars.items())
        sizes, local, offset = self.geometry.sizes
        return Facts(sizes, local, offset, tuple(bound), self.pointers)

    @property
    def seconds(self) -> tuple[float, float]:
        """Of a launch on its own, as stock and with its best variant. 0 if it was never timed."""
        signature = self.family.signature(self.geometry, self.scalars, self.pointers)
        entry = self.family.best_entry(signature, self.geometry, self.scalars)
        return entry.seconds, entry.seconds / (entry.variant.speedup if entry.variant else 1)

    def adopt(self, notes: dict[str, Any]) -> None:
        footprint, self.leads = notes.get("footprint"), notes.get("leads", False)
        self.footprint = footprint and decode(Footprint, footprint)
        self.credit = PAYING_CREDIT if self.leads else TRIAL_CREDIT * Member.scouting
        self.surveyed = True

    def note(self, parameters: Sequence[Parameter] | None, **notes: Any) -> None:
        """Keep `notes` for later runs, under the scalars that are now known to steer."""
        if parameters is None or settings().mode == "cached":
            return
        steering = (self.scalars.get(i) for i, each in enumerate(parameters) if each.binds)
        name = " ".join(value.hex() if value else "-" for value in steering)

        def changed(old: dict[str, Any] | None) -> dict[str, Any]:
            stages = dict(old or {})
            stages[name] = stages.pop(name, {}) | notes
            return dict(list(stages.items())[-_MOST_STAGES:])

        storage.store().update(self.key, changed)


class Shape:
    """The stages that differ only in their scalars."""

    def __init__(self, member: Member, geometry: Geometry, layout: tuple[Any, ...]) -> None:
        self.family, self.device, self.geometry = member.family, member.device, geometry
        self.indices: Sequence[int] = member.indices
        firsts = layout[0]
        pairs = zip(member.buffers, firsts, strict=True)
        self.pointers: tuple[Pointer, ...] = tuple(Pointer(i, member.buffers[n]) for i, n in pairs)
        self.key: str = storage.key(
            "stages", self.family.device, self.family.key, repr((geometry, layout))
        )
        self.stages: dict[Scalars, Stage] = {}
        self._seen: dict[int, set[bytes | None]] = defaultdict(set)
        stored = member.parameters and storage.store().get(self.key)
        for name, notes in (stored or {}).items():
            scalars = tuple(None if word == "-" else bytes.fromhex(word) for word in name.split())
            self.stages[scalars] = Stage(self, scalars)
            self.stages[scalars].adopt(notes)

    def general(self, scalars: Scalars) -> Stage | None:
        """For scalars that have no stage of their own yet."""
        for place, value in enumerate(scalars):
            if len(self._seen[place]) <= _FEW_VALUES:
                self._seen[place].add(value)
        scalars = tuple(
            v if len(self._seen[n]) <= _FEW_VALUES else None for n, v in enumerate(scalars)
        )
        if scalars not in self.stages and len(self.stages) < 2 * _MOST_STAGES:
            self.stages[scalars] = Stage(self, scalars)
        return self.stages.get(scalars)


class Member:
    """A family, as fusion sees it. While looking at its launches gains nothing, it rests."""

    scouting = False  # whether chains that have no variant yet can get one

    def __init__(self, family: Family, device: cl.Device, values: Values) -> None:
        self.family, self.device, self.count = family, device, len(values)
        self._kinds = [type(values[index]) for index in range(self.count)]
        self.buffers, self._locals = self._of_kind(int), self._of_kind(cl.LocalMemory)
        self.handles, self._all = getter(self.buffers), getter(range(self.count))
        self.wakes, self.looks, self._rest = 0.0, _LOOKS, _FIRST_REST
        self._start_over()
        members.add(self)

    def _of_kind(self, wanted: type) -> list[int]:
        return [index for index, kind in enumerate(self._kinds) if kind is wanted]

    def _start_over(self) -> None:
        """Until the kernel has been analysed, any scalar may steer."""
        self.parameters = parameters = self.family.history.parameters
        self.indices = self._of_kind(bytes)
        if parameters:
            self.indices = [index for index, each in enumerate(parameters) if each.binds]
        self._scalars = getter(self.indices)
        self.shapes: dict[object, Shape] = {}

    def stage(self, sizes: tuple[Any, ...], values: Values, handles: Sequence[int]) -> Stage | None:
        if (parameters := self.family.history.parameters) is not self.parameters:
            if self.parameters is None:
                self._start_over()
            self.parameters = parameters
        layout: tuple[Any, ...] = (tuple(map(handles.index, handles)),)
        if self._locals:
            layout += tuple(values[index].size for index in self._locals)
        if (shape := self.shapes.get((sizes, layout))) is None:
            if len(self.shapes) == _MOST_SHAPES or not (geometry := Geometry.parse(*sizes)):
                return None
            shape = self.shapes[sizes, layout] = Shape(self, geometry, layout)
        return shape.stages.get(scalars := self._scalars(values)) or shape.general(scalars)

    def fits(self, values: Values) -> bool:
        """Whether each argument is of the usual kind. A pointer may be SVM now and then."""
        return len(values) == self.count and self._kinds == [*map(type, self._all(values))]

    def stay(self) -> None:
        """After a launch that was held."""
        self.wakes, self.looks = 0.0, _LOOKS

    def tire(self) -> None:
        """After a launch that was not held."""
        self.looks -= self.wakes <= monotonic()
        if self.looks < 0:
            self.wakes, self._rest = monotonic() + self._rest, min(2 * self._rest, _LONGEST_REST)
            self.refill(1)

    def refill(self, credit: int) -> None:
        self.looks = _LOOKS
        for shape in list(self.shapes.values()):
            for stage in list(shape.stages.values()):
                if stage.leads or Member.scouting:
                    stage.credit = max(stage.credit, credit)


members: weakref.WeakSet[Member] = weakref.WeakSet()
