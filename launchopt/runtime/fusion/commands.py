"""A held launch, copy or fill."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyopencl as cl

from .. import dispatch
from ..arguments import Values, state_of
from ..builds import build_of
from ..launcher import set_arguments
from ..router import Router
from .stages import Stage
from .stand_in import HeldEvent
from .transfers import Transfer


@dataclass(slots=True, eq=False)
class Command:
    stage: Stage | Transfer
    handles: Sequence[int]  # of its buffers, in the order of its arguments
    values: Values  # at least those that its stage and its handles do not give
    kernel: Any = None
    router: Router | None = None
    buffers: Sequence[int] = ()  # their numbers in its window
    event: HeldEvent | None = None

    def run(self, queue: cl.CommandQueue, memories: Sequence[Any], handles: Sequence[int]) -> Any:
        """On its own, as if it had never been held. The lists are of its window's buffers."""
        if isinstance(self.stage, Transfer):
            return self.stage.enqueue(queue, [memories[n] for n in self.buffers], self.values)
        # The program's kernel may have other arguments by now, or be getting them in a thread.
        notes = vars(self.kernel)
        if (twin := notes.get("_launchopt_twin")) is None:
            twin = notes["_launchopt_twin"] = cl.Kernel(
                build_of(self.kernel), self.stage.family.name
            )
        state = state_of(twin)
        buffers = {i: handles[n] for i, n in zip(self.stage.buffers, self.buffers, strict=True)}
        state.values = values = dict(sorted((self.stage.scalars | self.values | buffers).items()))
        state.router = self.router
        set_arguments(twin, zip(values, values, strict=True), values)
        return dispatch.enqueue(queue, twin, *self.stage.geometry.sizes)
