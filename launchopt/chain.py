"""Launches that one kernel stands for. It names no buffer and no changing scalar."""

from dataclasses import dataclass

from .passes.facts import Facts


@dataclass(frozen=True)
class Link:
    units: tuple[int, ...]  # which of the chain's program it was built from
    name: str
    facts: Facts  # with every size
    widths: tuple[tuple[int, int], ...]  # the index and the bytes of each scalar that is bound
    buffers: tuple[tuple[int, int], ...]  # an argument's index, and the number of its buffer
    passed: tuple[int, ...]  # the other arguments


@dataclass(frozen=True)
class Chain:
    links: tuple[Link, ...]
    sizes: tuple[int, ...]  # of the buffers, as far as the launches can reach
    stored: tuple[int, ...]  # the buffers whose new contents anybody can see
    scratch: tuple[int, ...]  # those that only the separate launches need

    @property
    def kept(self) -> list[int]:
        """The buffers that are the fused kernel's first arguments."""
        return [buffer for buffer in range(len(self.sizes)) if buffer not in self.scratch]

    @property
    def passed(self) -> list[tuple[int, int]]:
        """The link and the index of each further argument. A 32-bit zero comes last."""
        return [(number, index) for number, link in enumerate(self.links) for index in link.passed]
