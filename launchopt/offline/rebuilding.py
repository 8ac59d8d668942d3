"""Builds and checks an exported plan again, for this release and this machine."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from math import prod

from ..devices import DeviceId, identify
from ..history import Trial
from ..settings import settings
from . import formats
from .arrays import Bytes
from .folder import MOST_PIXEL_BYTES, require_memory
from .keeping import keep
from .knobs import Knobs, plan_from
from .outline import Declaration, Outline, device_from, from_document
from .questions import Answer, Candidate, Question, candidate
from .replaying import COPIES
from .station import Station, local_devices
from .synthetic import random_data

_NEEDS_DATA = "only the application's data can check it"


@dataclass(frozen=True)
class Imported:
    """`outcome` is "copied", "rebuilt", "deferred" (to the next search) or "skipped"."""

    kernel: str
    device: str
    outcome: str
    speedup: float | None = None
    reason: str | None = None


class Rebuilder(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._stations: dict[DeviceId, Station] = {}

    def _station(self, wanted: DeviceId) -> Station | None:
        """A device of the same name will do, since its driver may have been upgraded too."""
        ids = [identify(device) for device in local_devices()]
        family = wanted.driver.split()[:1]
        named = [each for each in ids if each.name == wanted.name or len(ids) == 1]
        found = max(
            named, key=lambda d: (d == wanted, d.driver.split()[:1] == family), default=None
        )
        if found and found not in self._stations:
            self._stations[found] = self.enter_context(Station(found, 0))
        return self._stations[found] if found else None

    def rebuild(self, variant: formats.Variant, fetch: Callable[[str], bytes]) -> Imported:
        result = Imported(variant.call.kernel, variant.device.name, "skipped")
        if variant.fused:
            return replace(result, reason="only its application can fuse it again; warm that")
        try:
            outline = from_document(variant.call, fetch, "its launch")
        except formats.Error as error:
            return replace(result, reason=str(error))
        if variant.relaxed != settings().relaxed:
            return replace(result, reason="it is for the other value of LAUNCHOPT_FP")
        if not (station := self._station(device_from(variant.device))):
            return replace(result, reason="this machine has no such device")
        result = replace(result, device=station.id.name)
        outline = replace(outline, declarations=self._declared(station, outline))
        mine, data = candidate(outline, station.id), _made_up(outline)
        if mine.job is None:
            return replace(result, reason=outline.family(station.id).history.declined)
        analysis = station.ask(Question("analyse", mine), data)[0]
        learned = analysis.learned
        if not (analysis.space and learned and learned.entry):
            return replace(result, reason=analysis.problem)
        if learned.entry.variant:
            return replace(result, outcome="rebuilt", speedup=learned.entry.variant.speedup)
        knobs, stored = Knobs(analysis.space, {}), plan_from(variant.plan)
        plan = (stored and knobs.within(stored)) or knobs.guesses[0]
        plan = replace(plan, tail=analysis.tail * bool(variant.plan.get("tail")))
        answer = Answer("failed", _NEEDS_DATA)
        if not analysis.steered and all(a.kind != "image" for a in outline.recording.arguments):
            answer, blobs = station.ask(Question("adopt", replace(mine, plan=plan)), data)
            if blobs and answer.learned and (entry := answer.learned.entry) and entry.variant:
                keep(station.id, outline.recording, answer.learned, blobs)
                return replace(result, outcome="rebuilt", speedup=entry.variant.speedup)
        # A search starts with the best plan of its earlier trials, and checks it like any other.
        entry = replace(learned.entry, trials=(Trial(plan, variant.speedup),), finished=False)
        keep(station.id, outline.recording, replace(learned, entry=entry), [])
        reason = answer.problem or "on made-up data it was wrong, or not clearly faster"
        return replace(result, outcome="deferred", reason=reason)

    def _declared(self, station: Station, outline: Outline) -> tuple[Declaration, ...]:
        found = station.ask(Question("describe", Candidate(outline)), ())[0].declarations
        return found if len(found) == len(outline.declarations) else outline.declarations


def _made_up(outline: Outline) -> list[Bytes]:
    sizes: dict[int, int] = {}
    dtypes = {}
    for argument, declared in zip(outline.recording.arguments, outline.declarations, strict=True):
        if argument.kind in ("buffer", "image"):
            size = argument.start + argument.size or MOST_PIXEL_BYTES * prod(argument.details[2:])
            sizes[argument.segment] = max(size, sizes.get(argument.segment, 0))
            dtypes[argument.segment] = declared.dtype
    require_memory(COPIES * sum(sizes.values()), outline.recording.name)
    return [random_data(sizes[index], dtypes[index], None, index) for index in sorted(sizes)]
