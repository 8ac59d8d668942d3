"""The measured times of a program's parallel regions, and which should run on the device.

Regions are judged together: one that leaves the device takes its data along, at the others' cost.
"""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from .. import devices, storage
from ..settings import settings

_START, _BUILD = 1.0, 0.3  # seconds to open a device, and to build a kernel for the first time
_PATIENCE = {False: 10, True: 3}  # the host runs this many times as long first; less with a model
_SLACK = 0.05  # seconds that a trial may lose before it ends
_BANDWIDTH = 4e9  # bytes a second, for data that goes to the host and comes back
_MARGIN = 0.9
_VARIABLES = "OMP_NUM_THREADS PYOPENCL_CTX OCL_ICD_VENDORS CUDA_VISIBLE_DEVICES".split()


@dataclass
class Times:
    calls: int = 0
    seconds: float = 0.0

    @property
    def mean(self) -> float:
        return self.seconds / (self.calls or 1)


@dataclass
class _Site:
    kernels: int
    host: Times
    device: Times
    size: int = 0  # bytes of data
    useless: bool = False  # none of its loops ran as a kernel

    @property
    def moving(self) -> float:
        return self.size / _BANDWIDTH


class Ledger:
    def __init__(self, job: str, kernels: Sequence[int], advised: bool) -> None:
        setup = [os.environ.get(name) for name in _VARIABLES], len(os.sched_getaffinity(0))
        self._key = storage.key(
            "placement", devices.host(), job, repr((setup, settings().discrete))
        )
        self._advised, self._changed = advised, False
        stored = storage.store().get(self._key) or {}
        self._sites = [_Site(count, Times(), Times()) for count in kernels]
        for site, (host, device, size, useless) in zip(
            self._sites, stored.get("sites", ()), strict=False
        ):
            site.host, site.device, site.size, site.useless = (
                Times(**host),
                Times(**device),
                size,
                useless,
            )
        self._waited: float = stored.get("waited", 0.0)  # on the host, since the last trial
        self._start: float = stored.get("start", _START)
        self._serial: float = stored.get("serial", 0.0)  # of a run, outside its regions
        self._began = time.perf_counter()
        self._chosen: set[int] = set()
        self._dropped: set[int] = set()
        self._fresh: set[tuple[int, bool]] = set()  # the times that this process has replaced
        self._new = {n for n, site in enumerate(self._sites) if not site.device.calls}
        self._gain = 0.0

    def _times(self, number: int, device: bool) -> Times:
        times = self._sites[number].device if device else self._sites[number].host
        if (number, device) not in self._fresh:
            self._fresh.add((number, device))
            times.calls, times.seconds, self._changed = 0, 0.0, True
        return times

    def ran_on_host(self, number: int, calls: int, seconds: float) -> None:
        if number in self._chosen and self._sites[number].host.calls:
            return  # a few calls, while the device opens, would displace a whole run's
        times = self._times(number, False)
        times.calls += calls
        times.seconds += seconds
        self._waited += seconds * (number in self._untried())

    def has_run_on_device(self, number: int) -> bool:
        return (number, True) in self._fresh

    def fetched_for(self, number: int, seconds: float) -> None:
        self._times(number, True).seconds += seconds
        self._gain -= seconds

    def ran_on_device(self, number: int, seconds: float, size: int, launched: bool) -> bool:
        """Returns whether the choice must be made again."""
        site, times = self._sites[number], self._times(number, True)
        site.useless = not launched and (site.useless or not times.calls)
        times.calls += 1
        times.seconds += seconds
        site.size = max(site.size, size)
        if number not in self._chosen:  # the user placed it, so there is nothing to judge
            return False
        self._gain += site.host.mean - seconds
        slack = _SLACK + 0.02 * site.host.seconds
        loss = -self._gain - 2 * slack
        # The first test only spares the sum, at every region.
        if loss > 0 and loss > 0.02 * sum(each.host.seconds for each in self._sites):
            self._dropped |= self._chosen
        elif times.seconds > times.calls * (site.host.mean + site.moving) + slack:
            self._dropped.add(number)
        return number in self._dropped

    def started(self, seconds: float) -> None:
        self._start = min(seconds, 2 * self._start)

    def ended(self) -> None:
        """A whole run is over."""
        if not any(device for _, device in self._fresh):
            inside = sum(self._sites[number].host.seconds for number, _ in self._fresh)
            self._serial = time.perf_counter() - self._began - inside

    def is_settled(self) -> bool:
        return not self._chosen & self._new

    def is_worth_waiting(self, number: int) -> bool:
        """For a device that is still opening, while the host could run the site now."""
        site, left = self._sites[number], self._start - (time.perf_counter() - self._began)
        return number in self._new or site.host.mean - site.device.mean > max(left, _SLACK)

    def no_device(self) -> None:
        """Looking again must be earned again."""
        self._waited, self._changed = -10 * self._cost(), True

    def _untried(self) -> set[int]:
        return {
            n for n, site in enumerate(self._sites) if site.host.calls and not site.device.calls
        }

    def _cost(self) -> float:
        return _START + _BUILD * sum(self._sites[number].kernels for number in self._untried())

    def patience(self) -> float:
        """Seconds more on the host, after which a trial of the device may be due."""
        if settings().mode == "cached" or all(site.device.calls for site in self._sites):
            return math.inf
        return max(self._due() - self._waited, _SLACK if settings().mode == "sync" else _START)

    def _due(self) -> float:
        if settings().mode == "background":
            return _PATIENCE[self._advised] * self._cost()
        return 0.0 if settings().mode == "sync" else math.inf

    def choose(self, opened: bool) -> set[int]:
        """The sites to run on the device from now on."""
        sites = dict(enumerate(self._sites))
        known = {
            number: site
            for number, site in sites.items()
            if site.host.calls
            and site.device.calls
            and not site.useless
            and number not in self._dropped
            if site.device.mean < site.host.mean + site.moving
        }
        calls = {number: max(site.host.calls, site.device.calls) for number, site in known.items()}
        gain = sum(
            calls[n] * (_MARGIN * site.host.mean - site.device.mean) for n, site in known.items()
        )
        first_copy = max((site.moving for site in known.values()), default=0.0) / 2
        trying = self._untried() if self._waited >= self._due() else set()
        worth = gain > (0 if opened else max(self._start - self._serial, _SLACK) + first_copy)
        self._chosen = (
            (set(known) if worth or trying else set()) | trying | (self._chosen - self._dropped)
        )
        return self._chosen

    def needs_advice(self, number: int) -> bool:
        """Whether only the model can say. A site that is quick either way follows its data."""
        site = self._sites[number]
        return number in self._new and site.host.mean > site.moving

    def explain(self, numbers: Sequence[int]) -> str:
        tried = [
            self._sites[n]
            for n in numbers
            if self._sites[n].device.calls and self._sites[n].host.calls
        ]
        if not tried:
            return "it has not run long enough to pay for trying a device"
        host, device = 1e3 * tried[0].host.mean, 1e3 * tried[0].device.mean
        times = f"its region takes {host:.3g} ms on the host and {device:.3g} ms on the device"
        return times if host <= device else f"{times}, which does not pay for moving there"

    def save(self) -> None:
        if self._changed:
            sites = [(asdict(s.host), asdict(s.device), s.size, s.useless) for s in self._sites]
            waited = self._waited if self._untried() else 0.0
            storage.store().put(
                self._key,
                {"sites": sites, "waited": waited, "start": self._start, "serial": self._serial},
            )
