"""Runs in the recorded application: launches go to the stock kernels, and chosen ones to disk."""

import atexit
import json
import threading
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

import launchopt

from ..cache.keys import digest
from ..devices import identify
from ..history import History, Signature
from ..passes.errors import Declined, Postponed
from ..passes.facts import Pointer
from ..recording import Geometry, Recording
from ..runtime import dispatch, events, memory, stock
from ..runtime.arguments import Values, latest, scalars_of, state_of
from ..runtime.builds import program_of
from ..runtime.family import Family
from ..runtime.fusion.scheduler import scheduler
from ..runtime.fusion.stand_in import real_events
from ..runtime.snapshot import Layout
from ..settings import log
from . import formats
from .folder import Folder, is_chosen
from .outline import Declaration, Outline, device_document, require_safe, to_document, unaligned

MOST_LAUNCHES = 8  # of one kernel, unless they are chosen by number
_GATED = "it waits, or may wait, for a user event"


@dataclass
class _Kept:
    number: int
    outline: Outline
    pointers: tuple[Pointer, ...]
    segments: list[formats.Segment]
    launches: int = 1

    @property
    def name(self) -> str:
        """Processes that make the very same launch write the same file."""
        label = digest(repr(self.outline.recording), *(each.before for each in self.segments))
        return f"{self.outline.recording.name[:120]}-{self.number}-{label[:8]}.json"


class _Kernel:
    """The recorded launches of one kernel, told apart as the runtime would tell them apart."""

    def __init__(self, folder: Folder, family: Family, numbered: bool) -> None:
        self.folder, self.family, self.numbered = folder, family, numbered
        family.adopt(History())  # what is recorded must not depend on the cache
        self.kept: list[_Kept] = []
        self.by_signature: dict[Signature, _Kept] = {}
        self.launches = 0

    def like(
        self, geometry: Geometry, values: Values, pointers: tuple[Pointer, ...]
    ) -> _Kept | None:
        """The recording that stands for this launch."""
        family, scalars, changing = self.family, scalars_of(values), len(self.family.changing)
        family.observe(geometry, scalars)
        self.launches += 1
        # The counts are roughly right even if the process never gets to its exit handlers.
        if len(family.changing) > changing or self.launches.bit_count() == 1:
            self.save()
        found = self.by_signature.get(family.signature(geometry, scalars, pointers))
        full = self.numbered or len(self.kept) >= MOST_LAUNCHES
        return found or (self.kept[-1] if self.kept and full else None)

    def save(self) -> None:
        self.by_signature = {}
        varying = sorted(s if isinstance(s, str) else f"a{s}" for s in self.family.changing)
        for kept in self.kept[:]:
            outline = replace(kept.outline, varying=tuple(varying))
            facts = outline.recording.geometry, outline.scalars, kept.pointers
            first = self.by_signature.setdefault(self.family.signature(*facts), kept)
            if first is not kept and not self.numbered:
                first.launches += kept.launches
                self.kept.remove(kept)
                self.folder.path("launches", kept.name).unlink(missing_ok=True)
        for kept in self.kept:
            call = to_document(
                replace(kept.outline, varying=tuple(varying)), self.folder.keep_source
            )
            device = device_document(self.family.device)
            document = formats.Launch(kept.number, kept.launches, device, call, kept.segments)
            self.folder.save(kept.name, document)


class Capture(ExitStack):
    def __init__(self, folder: Folder, kernels: Sequence[str], numbers: Collection[int]) -> None:
        super().__init__()
        self.folder, self.patterns, self.numbers = folder, kernels, numbers
        self._counts: Counter[str] = Counter()
        self._kernels: dict[object, _Kernel] = {}
        self._warned: set[tuple[str, str]] = set()
        self._lock = threading.RLock()
        self.callback(self._save)
        for owner, name in (
            (cl, "enqueue_nd_range_kernel"),
            (stock.core, "enqueue_nd_range_kernel"),
            (launchopt, "enqueue_nd_range_kernel"),
            (dispatch, "enqueue_always"),
        ):
            former = vars(owner).get(name, dispatch.enqueue_always)
            self.callback(setattr, owner, name, former)
            setattr(owner, name, self.enqueue)

    def enqueue(
        self,
        queue: Any,
        kernel: Any,
        global_work_size: Any,
        local_work_size: Any,
        global_work_offset: Any = None,
        wait_for: Any = None,
        g_times_l: Any = False,
        allow_empty_ndrange: Any = False,
    ) -> Any:
        given = global_work_size, local_work_size, global_work_offset, wait_for
        *sizes, wait_for = (each if each is None else tuple(each) for each in given)
        scheduler.release()  # launches from before the recording began may be held
        wait_for = real_events(wait_for)
        arguments = queue, kernel, *sizes, wait_for, g_times_l, allow_empty_ndrange
        if (name := getattr(kernel, "function_name", None)) is not None:
            state_of(kernel).current()
            latest.clear()
        if name is None or not is_chosen(name, self.patterns):
            return stock.enqueue(*arguments)
        with self._lock:
            finish = None
            try:
                self._counts[name] += 1
                geometry = Geometry.parse(sizes[0], sizes[1], sizes[2], g_times_l)
                finish = self._begin(queue, kernel, geometry, wait_for)
            except Exception as error:  # the application must go on
                self._warn(name, error)
            event = stock.enqueue(*arguments)
            try:
                if finish:
                    finish(event)
            except Exception as error:
                self._warn(name, error)
            return event

    def _warn(self, name: str, error: Exception) -> None:
        if (name, str(error)) not in self._warned:
            self._warned.add((name, str(error)))
            log.warning(
                "launchopt: launch %d of %s not recorded: %s", self._counts[name], name, error
            )

    def _begin(self, queue: Any, kernel: Any, geometry: Geometry | None, wait_for: Any) -> Any:
        """Store the inputs if this launch is wanted, and return what then stores the outputs."""
        name, state, program = kernel.function_name, state_of(kernel), program_of(kernel)
        number, values = self._counts[name], dict(state.values)
        if program is None:
            raise Declined("launchopt did not see what it was built from")
        if state.exposed or len(values) != kernel.num_args or None in values.values():
            raise Declined("it takes shared virtual memory, or arguments that were set unseen")
        if geometry is None:
            raise Declined("its NDRange is empty, uneven or huge")
        if (known := self._kernels.get(key := (program.digest, name, queue.device))) is None:
            family = Family(program, name, identify(queue.device))
            known = self._kernels[key] = _Kernel(self.folder, family, bool(self.numbers))
        extents = {i: memory.extent(value) for i, value in values.items() if type(value) is int}
        pointers = memory.pointer_facts(extents)
        like = known.like(geometry, values, pointers)
        if number not in self.numbers if self.numbers else like:
            if like:
                like.launches += 1
            return None
        for unit in program.units:
            require_safe([*unit.options, *(program.link_options or ())], name)
        layout = Layout(values, queue.device)
        recording = Recording(program, name, geometry, layout.arguments)
        outline = Outline(recording, (Declaration(),) * len(values), unaligned(pointers))
        before = self._store(layout, queue, wait_for)

        def finish(event: cl.Event) -> None:
            columns = layout.sizes, before, self._store(layout, queue, [event])
            known.kept.append(
                _Kept(number, outline, pointers, list(map(formats.Segment, *columns, strict=True)))
            )
            known.save()

        return finish

    def _store(self, layout: Layout, queue: cl.CommandQueue, wait_for: Any) -> list[str]:
        """One segment at a time, so that only one is ever held twice."""
        if not events.gate_is_open():
            raise Postponed(_GATED)
        digests = []
        for segment, size in enumerate(layout.sizes):
            handles = [
                layout.values[index]
                for index, each in enumerate(layout.arguments)
                if each.kind in ("buffer", "image") and each.segment == segment
            ]
            snapshot = Layout(dict(enumerate(handles)), layout.device).take(queue, wait_for)
            if not events.finish(snapshot.events):
                raise Postponed(_GATED)
            mapping: Any = cl.enqueue_map_buffer
            data, _ = mapping(queue, snapshot.segments[0], cl.map_flags.READ, 0, (size,), np.uint8)
            try:
                digests.append(self.folder.keep_data(data))
            finally:
                data.base.release(queue).wait()
            del snapshot, data
        return digests

    def _save(self) -> None:
        with self._lock:
            for kernel in self._kernels.values():
                try:
                    kernel.save()
                except formats.Error as error:
                    log.warning("launchopt: %s", error)


def install(request: str) -> None:
    """`launchopt record` passes its request through the environment."""
    folder, kernels, numbers = json.loads(request)
    atexit.register(Capture(Folder(Path(folder)), kernels, set(numbers)).close)
