"""Predecessors, dominators and loops."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ..ir.model import Block, Function
from ..ir.rewrite import sort_blocks


def dominators[Node: Hashable](
    order: Sequence[Node], sources: Callable[[Node], Iterable[Node]]
) -> dict[Node, Node]:
    """Each node's immediate dominator, given a reverse postorder. The root maps to itself."""
    rank = {node: index for index, node in enumerate(order)}
    parent = {order[0]: order[0]}
    changed = True
    while changed:
        changed = False
        for node in order[1:]:
            best, *others = (source for source in sources(node) if source in parent)
            for other in others:
                while best != other:
                    if rank[best] > rank[other]:
                        best = parent[best]
                    else:
                        other = parent[other]
            changed |= parent.get(node) != best
            parent[node] = best
    return parent


@dataclass(eq=False)
class Loop:
    header: Block
    latches: list[Block]
    blocks: set[Block]
    parent: Loop | None = None
    children: list[Loop] = field(default_factory=list)
    exits: list[Block] = field(default_factory=list)


class Cfg:
    """`top` is the function's body, taken as a loop that runs once."""

    def __init__(self, function: Function) -> None:
        sort_blocks(function)
        self.order = order = function.blocks
        self.rank = {block: index for index, block in enumerate(order)}
        self.homes = function.homes()
        self.sources: dict[Block, list[Block]] = {block: [] for block in order}
        for block in order:
            for target in dict.fromkeys(block.end.blocks):
                self.sources[target].append(block)
        self.idom = dominators(order, self.sources.__getitem__)
        self.reducible = True
        self.top = Loop(order[0], [], set(order))
        self.loop_of = dict.fromkeys(order, self.top)
        self.loops: list[Loop] = []  # outer ones first
        for block in order:
            self._find_loop(block)

    def _find_loop(self, header: Block) -> None:
        latches = [each for each in self.sources[header] if self.rank[each] >= self.rank[header]]
        if not all(header in self.ancestors(latch) for latch in latches):
            self.reducible = False
        elif latches:
            loop, pending = Loop(header, latches, {header}, self.loop_of[header]), list(latches)
            while pending:
                if (block := pending.pop()) not in loop.blocks:
                    loop.blocks.add(block)
                    pending += self.sources[block]
            targets = {target for block in loop.blocks for target in block.end.blocks}
            loop.exits = sorted(targets - loop.blocks, key=self.rank.__getitem__)
            self.loop_of[header].children.append(loop)
            self.loop_of.update(dict.fromkeys(loop.blocks, loop))
            self.loops.append(loop)

    def ancestors(self, block: Block) -> Iterator[Block]:
        """`block`, then its dominators up to the entry."""
        yield block
        while self.idom[block] is not block:
            yield (block := self.idom[block])

    def nest(self, block: Block) -> Iterator[Loop]:
        """The loops around `block`, innermost first."""
        loop = self.loop_of[block]
        while loop.parent:
            yield loop
            loop = loop.parent
