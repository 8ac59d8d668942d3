"""Recognizes a repeated launch of one of pyopencl's own kernels, without copying its arguments."""

from struct import Struct, pack
from typing import Any

from ..arguments import getter, packed_places
from ..memory import examine
from .commands import Command
from .stages import Member, Stage

_MOST_KNOWN = 256


class Habit:
    """pyopencl passes one kernel's scalars in the same places and formats every time."""

    def __init__(self, member: Member, objects: tuple[Any, ...], packed: tuple[Any, ...]) -> None:
        self._scalars = packed_places(packed)
        steering = [each for each in self._scalars if each[0] in member.indices]
        self._steering = getter([place for *_, place in steering])
        self._pack = Struct(b"".join(format_ for _, format_, _ in steering)).pack
        self._known: dict[object, tuple[Stage, list[tuple[int, bytes, int]]]] = {}
        whole = len(member.buffers) + len(self._scalars) == member.count
        self._usable = whole and member.buffers == [*objects[::2]]

    def learn(self, sizes: object, packed: tuple[Any, ...], command: Command) -> None:
        if self._usable and isinstance(stage := command.stage, Stage):
            if len(self._known) == _MOST_KNOWN:
                self._known.clear()
            passed = [each for each in self._scalars if each[0] not in stage.scalars]
            self._known[self._key(sizes, packed, [*command.handles])] = stage, passed

    def recall(self, kernel: Any, sizes: object) -> Command | None:
        state, handles, values = kernel._launchopt, [], {}
        try:
            packed = state.packed
            for each in state.objects[1::2]:
                handles.append(getattr(each, "_launchopt_handle", 0) or examine(each))
            stage, passed = self._known[self._key(sizes, packed, handles)]
            for index, format_, place in passed:
                values[index] = pack(format_, packed[place])
        except Exception:  # it is new, or odd enough for the long way
            return None
        return Command(stage, tuple(handles), values, kernel, state.router)

    def _key(self, sizes: object, packed: tuple[Any, ...], handles: list[int]) -> object:
        return sizes, self._pack(*self._steering(packed)), *map(handles.index, handles)
