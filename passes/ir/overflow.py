"""LLVM's `*.with.overflow` give pairs, which the model has no values for."""

from ..errors import Declined
from .builder import Builder
from .builtins import Builtin
from .model import Block, Function, Inst, Value
from .types import I64

SUFFIX = ".with.overflow"


def member(pair: Value, index: int, out: list[Inst]) -> Value:
    """Append to `out` what computes the result (0) or the overflow flag (1) of such a call."""
    if not isinstance(pair, Inst) or not pair.callee.endswith(SUFFIX):
        raise Declined("it needs LLVM's `extractvalue`")
    b, type_ = Builder(Function([], []), Block(out)), pair.args[0].type
    name = pair.callee.split(".")[1]
    signed, op = name[0] == "s", name[1:]
    result = b.binary(op, *pair.args)
    if index == 0:
        return result
    if type_.scalar.bits <= 32:
        *operands, wrapped = (b.resize(v, type_.like(I64), signed) for v in (*pair.args, result))
        return b.compare("ne", b.binary(op, *operands), wrapped)
    if type_ is not I64 or op != "mul":
        raise Declined(f"it needs {pair.callee}")
    symbol = Builtin("mul_hi", ("long" if signed else "ulong",) * 2).symbol
    high = b.call(symbol, I64, *pair.args)
    return b.compare("ne", high, b.binary("ashr", result, 63) if signed else 0)
