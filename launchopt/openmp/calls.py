"""The calls that a kernel can make: libm, atomics, and critical sections that only add."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..compiler.c_types import c_type
from ..passes.analysis.cfg import Cfg
from ..passes.analysis.memory import written
from ..passes.errors import Declined
from ..passes.ir.builder import Builder
from ..passes.ir.builtins import Builtin
from ..passes.ir.model import Const, Function, Inst, Value, const, number
from ..passes.ir.rewrite import rewrite, roots
from ..passes.ir.types import I8, I64
from .extract import ATOMIC, EXIT

MATH = frozenset(
    """acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf erfc exp exp2 exp10 expm1 fdim fmax
    fmin fmod hypot ilogb ldexp lgamma log log2 log10 log1p logb nextafter pow remainder sin sinh
    sqrt tan tanh tgamma fabs floor ceil trunc rint round copysign fma""".split()
)
# The host asks these ahead of the loop.
TEAM_QUERIES = frozenset(
    "omp_get_num_threads omp_get_max_threads omp_get_num_procs omp_in_parallel".split()
)
CRITICAL = ("__kmpc_critical", "__kmpc_end_critical")
_RESIZES = ("sext", "zext", "trunc", "fpext", "fptrunc")
_ABS = ("abs", "labs", "llabs")
_REASONS = {
    "omp_get_thread_num": "it asks which thread runs each iteration",
    "__kmpc_flush": "it has a flush, so its threads wait for each other",
    "__kmpc_ordered": "it has an ordered section",
    "__kmpc_fork_call": "it has a parallel region inside",
    "__kmpc_omp_task_alloc": "it makes tasks",
    "llvm.stacksave": "it declares an array of variable length",
}


def libm_name(callee: str) -> str | None:
    name = callee.removeprefix("llvm.").replace("nearbyint", "rint")
    return next((each for each in (name, name.removesuffix("f")) if each in MATH), None)


def require_known_calls(text: str) -> None:
    """`text` is a body with its callees inlined."""
    for name in re.findall(r"\bcall [^@%\n]*([@%][-\w.$]+)\(", text):
        plain = name[1:].removesuffix(".p0")
        if name[0] == "%":
            raise Declined("it calls a function through a pointer")
        if plain in _REASONS:
            raise Declined(_REASONS[plain])
        known = plain.startswith(("llvm.", ATOMIC)) or libm_name(plain)
        if not known and plain not in (*CRITICAL, *TEAM_QUERIES, *_ABS, EXIT):
            raise Declined(f"it calls {plain}")
    if re.search(r"= load (volatile|atomic)", text):
        raise Declined("it reads memory that another thread may be changing")
    if re.search(r" (x86_fp80|fp128|i128)\b", text):
        raise Declined("it uses a type that OpenCL lacks, such as long double")


def atomic(b: Builder, op: str, address: Value, *operands: Value) -> Value:
    type_ = operands[0].type
    if type_.size < 4:
        raise Declined("it has an atomic on fewer than four bytes")
    params = ("__global uchar*", *[c_type(type_)] * len(operands))
    return b.call(Builtin(f"lo_atomic_{op}_{params[1]}", params).symbol, type_, address, *operands)


def lower_calls(function: Function) -> None:
    def visit(b: Builder, inst: Inst) -> Value | None:
        if inst.callee.startswith(ATOMIC):
            return atomic(b, inst.callee.split(".")[2], *inst.args)
        if inst.callee.startswith("llvm.mem") and number(inst.args[2]) is None:
            return _copy_bytes(b, inst)
        if inst.callee in _ABS:
            return b.call(
                "llvm.smax",
                inst.type,
                inst.args[0],
                b.binary("sub", const(inst.type, 0), inst.args[0]),
            )
        name = "fmod" if inst.op == "frem" else libm_name(inst.callee)
        if name is None or inst.callee in ("llvm.fabs", "llvm.sqrt", "llvm.fma"):
            return None
        params = tuple(c_type(arg.type, signed=True) for arg in inst.args)
        return b.call(Builtin(name, params).symbol, inst.type, *inst.args)

    rewrite(function, visit)


def _copy_bytes(b: Builder, inst: Inst) -> Value:
    target, source, length = inst.args[:3]
    if inst.callee == "llvm.memmove":
        raise Declined("it calls memmove")
    before, test, body, after = b.block, b.new_block(), b.new_block(), b.new_block()
    b.jump(test)
    b.enter(test)
    index = b.phi([(const(I64, 0), before)])
    b.branch(b.compare("ult", index, length), body, after)
    b.enter(body)
    b.store(
        source if source.type is I8 else b.load(I8, b.offset(source, index)),
        b.offset(target, index),
    )
    index.args.append(b.binary("add", index, 1))
    index.blocks.append(body)
    b.jump(test)
    b.enter(after)
    return inst


def users_of(function: Function) -> dict[Value, list[Inst]]:
    found = defaultdict(list)
    for inst in function.insts():
        for arg in inst.args:
            found[arg].append(inst)
    return found


def same(left: Value, right: Value, changing: set[Value]) -> bool:
    """Whether two expressions of one statement are equal. `changing` has what it writes."""
    if left == right or not (isinstance(left, Inst) and isinstance(right, Inst)):
        return left == right
    if left.op in ("phi", "call", "alloca") or (
        left.op == "load" and roots(left.args[0]) & changing
    ):
        return False
    return (left.op, left.type, left.detail) == (right.op, right.type, right.detail) and all(
        same(a, b, changing) for a, b in zip(left.args, right.args, strict=True)
    )


@dataclass(frozen=True)
class Sum:
    """`x += ...`, where nothing else sees the old value or the new."""

    load: Inst
    store: Inst


def sums(function: Function, loads: Iterable[Inst]) -> list[Sum]:
    users, cfg, changing, found = users_of(function), Cfg(function), written(function), []
    for load in loads:
        value = load
        while len(users[value]) == 1:
            (user,) = users[value]
            if cfg.loop_of[cfg.homes[user]] is not cfg.loop_of[cfg.homes[load]]:
                break
            if (
                user.op == "store"
                and value is not load
                and same(user.args[1], load.args[0], changing)
            ):
                found.append(Sum(load, user))
            adds = (
                user.op in ("add", "fadd")
                or (user.op in ("sub", "fsub") and user.args[0] is value)
                or (user.callee == "llvm.fmuladd" and user.args[2] is value)
            )
            if not adds and not (user.op in _RESIZES and user.type.bits >= load.type.bits):
                break
            value = user
    return found


def make_atomic(function: Function, updates: Iterable[Sum]) -> None:
    zeros: dict[Value, Const] = {each.load: const(each.load.type, 0) for each in updates}
    stores = {each.store for each in updates}

    def visit(b: Builder, inst: Inst) -> Value | None:
        if inst in stores:
            atomic(
                b,
                "fadd" if inst.args[0].type.kind == "float" else "add",
                inst.args[1],
                inst.args[0],
            )
            return inst
        return zeros.get(inst)

    rewrite(function, visit)


def lower_criticals(function: Function) -> None:
    """A device cannot wait for a lock, so a critical section must amount to atomic sums."""
    inside: list[Inst] = []
    refusal = Declined("it has a critical section that does more than add to variables")
    for block in function.blocks:
        locked = False
        for inst in block.insts:
            locked = inst.callee == CRITICAL[0] if inst.callee in CRITICAL else locked
            inside += [inst] * (locked and inst.op in ("load", "store"))
        if locked:
            raise refusal
        block.insts = [inst for inst in block.insts if inst.callee not in CRITICAL]
    updates = sums(function, [inst for inst in inside if inst.op == "load"])
    changed = {root for each in updates for root in roots(each.store.args[1])}
    others = set(inside) - {inst for each in updates for inst in (each.load, each.store)}
    if any(inst.op == "store" or roots(inst.args[0]) & changed for inst in others):
        raise refusal
    make_atomic(function, updates)
