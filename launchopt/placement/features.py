"""What the model knows of a launch."""

from dataclasses import dataclass
from math import log2

from ..passes.ir.builtins import builtin
from ..passes.ir.model import FLOAT_BINARY, Inst

UNKNOWN_TRIPS = 16  # what a loop counts for if its data decides
_ROUTINE, _DIVISION = 20, 4


def operations(inst: Inst) -> int:
    """What an instruction counts for, in additions of floats."""
    if inst.op == "fdiv" or builtin(inst.callee).name.endswith("sqrt"):
        return _DIVISION
    if not builtin(inst.callee).exact:
        return _ROUTINE
    return 2 if inst.callee in ("llvm.fma", "llvm.fmuladd") else int(inst.op in FLOAT_BINARY)


@dataclass(frozen=True)
class Features:
    """Counts are over the whole launch."""

    operations: float  # on floats
    accesses: float  # to global memory
    coalesced: float  # the share of those that neighbouring work-items make side by side
    local_accesses: float
    items: float
    moved: float  # bytes that would cross to the device and back
    contended: float = 0.0  # atomics, and stores to places that data chooses

    def vector(self) -> list[float]:
        """Sizes span many powers of ten, and their ratios matter as much as they do."""
        accesses = self.accesses, self.local_accesses, self.contended
        counts = self.operations, *accesses, self.items, self.moved
        work = self.operations + self.accesses
        ratios = (
            work / (1 + self.moved),
            work / (1 + self.items),
            self.operations / (1 + self.accesses),
        )
        return [self.coalesced, *(log2(1 + each) for each in (*counts, work, *ratios))]
