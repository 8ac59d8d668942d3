"""One HTML page that needs nothing else. Jinja escapes every name and source in it."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from .. import storage
from ..chain import Chain
from ..history import Entry
from ..program import Program
from . import words
from .kernels import Kernel

_MOST_BARS = 20
_MOST_DETAILED = 200
_LONGEST_SOURCE = 100_000  # characters


class Flow(NamedTuple):
    """A buffer that passes from one launch of a chain to a later one."""

    start: int
    end: int
    stored: bool


def flows(chain: Chain) -> Iterator[Flow]:
    last: dict[int, int] = {}
    for number, link in enumerate(chain.links):
        for buffer in dict.fromkeys(buffer for _, buffer in link.buffers):
            if buffer in last:
                yield Flow(last[buffer], number, buffer not in chain.scratch)
            last[buffer] = number


def _source(program: Program) -> str:
    text = "\n".join(unit.text for unit in program.units)
    return _shortened(text.encode("latin-1").decode(errors="replace"))


def _shortened(text: str) -> str:
    return text[:_LONGEST_SOURCE] + "\n(the rest is left out)" * (len(text) > _LONGEST_SOURCE)


def _best_so_far(entry: Entry) -> list[float]:
    return list(accumulate((trial.speedup for trial in entry.trials), max))


def render(kernels: Sequence[Kernel]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"seconds": words.seconds, "shortened": _shortened}
    return environment.get_template("page.html").render(
        kernels=kernels,
        detailed=[kernel for kernel in kernels if kernel.history.entries][:_MOST_DETAILED],
        faster=sorted((k for k in kernels if k.main), key=lambda k: -k.speedup)[:_MOST_BARS],
        costly=[kernel for kernel in kernels if kernel.seconds][:_MOST_BARS],
        words=words,
        origin=storage.origin,
        source=_source,
        flows=flows,
        best_so_far=_best_so_far,
    )
