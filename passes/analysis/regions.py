"""Each loop body as an acyclic graph, and the part of it that a branch controls."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..ir.model import Block
from .cfg import Cfg, Loop, dominators


@dataclass(frozen=True)
class Region:
    """What happens between a branch whose work-items disagree and their meeting again."""

    nodes: frozenset[Block]
    meeting: Block  # `Level.end` if they leave by different edges
    joins: frozenset[Block]  # where work-items that went different ways can arrive together


class Level:
    """One iteration of a loop. An inner loop is one node, named by its header.

    An edge out of the loop, or back to its header, leaves the graph.
    """

    def __init__(self, cfg: Cfg, loop: Loop) -> None:
        self.loop, self.end = loop, Block()
        self.inner = {child.header: child for child in loop.children}
        own = (each for each in loop.blocks if cfg.loop_of[each] is loop or each in self.inner)
        self.nodes = sorted(own, key=cfg.rank.__getitem__)
        self.rank = {node: index for index, node in enumerate(self.nodes)}
        self._regions: dict[Block, Region] = {}

    def targets(self, node: Block) -> list[Block]:
        inner = self.inner.get(node)
        return inner.exits if inner else list(dict.fromkeys(node.end.blocks))

    def stays(self, target: Block) -> bool:
        return bool(self.rank.get(target))

    def _successors(self, node: Block) -> list[Block]:
        return [each if self.stays(each) else self.end for each in self.targets(node)] or [self.end]

    @cached_property
    def meetings(self) -> dict[Block, Block]:
        return dominators([self.end, *reversed(self.nodes)], self._successors)

    def spine(self) -> Iterator[Block]:
        """The nodes that every way through passes."""
        node = self.nodes[0]
        while node is not self.end:
            yield node
            node = self.meetings[node]

    def region(self, branch: Block) -> Region:
        if branch not in self._regions:
            meeting = self.meetings[branch]
            way = {target: target for target in self.targets(branch)}
            nodes, joins = set(), set()
            for node in self.nodes[self.rank[branch] + 1 : self.rank.get(meeting)]:
                if node in way:
                    nodes.add(node)
                    for target in self.targets(node):
                        if way.setdefault(target, way[node]) is not way[node]:
                            way[target] = target
                            joins.add(target)
            self._regions[branch] = Region(frozenset(nodes), meeting, frozenset(joins))
        return self._regions[branch]
