"""A recorded launch that awaits its search."""

from dataclasses import dataclass

from ..history import Signature
from ..passes.facts import Pointer
from ..recording import Geometry
from .family import Family
from .snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class Request:
    family: Family
    geometry: Geometry
    scalars: dict[int, bytes]
    pointers: tuple[Pointer, ...]
    snapshot: Snapshot

    @property
    def signature(self) -> Signature:
        """As of now: a scalar may have proved changeable since the launch."""
        return self.family.signature(self.geometry, self.scalars, self.pointers)
