"""The driver's own work-items, for the code that passes add around a kernel's body."""

from .facts import Triple
from .ir.builder import Builder
from .ir.builtins import Builtin
from .ir.model import Value, const
from .ir.types import I32, I64, VOID

_LOCAL_FENCE = 1


def query(b: Builder, name: str, dim: int) -> Value:
    return b.resize(b.call(Builtin(name, ("uint",)).symbol, I64, const(I32, dim)), I32)


def thread_number(b: Builder, local_size: Triple) -> Value:
    """Its place in its group, in the order that GPUs form warps in."""
    number: Value = const(I32, 0)
    for dim in (d for d in (2, 1, 0) if local_size[d] > 1):
        own = b.binary(
            "and", query(b, "get_local_id", dim), (1 << local_size[dim].bit_length()) - 1
        )
        number = b.binary("add", b.binary("mul", number, local_size[dim]), own)
    return number


def barrier(b: Builder) -> None:
    b.call(Builtin("barrier", ("uint",)).symbol, VOID, const(I32, _LOCAL_FENCE))
