"""Fixes every rounding of the stock build, so that later passes and the driver cannot move it."""

from collections import defaultdict

from .analysis.cfg import Cfg
from .errors import Declined
from .facts import Facts, Plan, Target
from .ir.builder import Builder
from .ir.builtins import Effect, builtin, effect
from .ir.model import Block, Const, Function, Inst, Param, Value, const
from .ir.rewrite import backward_slice, rewrite
from .ir.types import DOUBLE, FLOAT, I1, LOCAL, integer

_PIN = "lo.pin"
_ONES = {FLOAT: 0x7F << 23, DOUBLE: 0x3FF << 52}


def contract(function: Function, mode: str) -> None:
    """Write an explicit FMA wherever a driver with this `Target.contraction` forms one."""
    loops = {}
    fusable = set[Inst]()
    if mode == "anywhere":
        cfg = Cfg(function)
        loops = {inst: cfg.loop_of[block] for inst, block in cfg.homes.items()}
        fusable = {inst for inst in only_summed(function, cfg) if inst.op == "fmul"}

    def product_in(value: Value) -> tuple[Inst, bool] | None:
        if isinstance(value, Inst) and value.op == "fneg" and (inner := product_in(value.args[0])):
            return inner[0], not inner[1]
        return (value, False) if isinstance(value, Inst) and value in fusable else None

    def is_outside(value: Value, user: Inst) -> bool:
        found = product_in(value)
        return found is not None and loops[found[0]] is not loops[user]

    def visit(b: Builder, inst: Inst) -> Value | None:
        type_, args = inst.type, inst.args
        if inst.callee == "llvm.fmuladd":
            if mode == "never":
                return b.emit("fadd", type_, b.emit("fmul", type_, *args[:2]), args[2])
            return b.call("llvm.fma", type_, *args)
        sides = (0, 1) if inst.op in ("fadd", "fsub") else ()
        for side in sorted(sides, key=lambda side: is_outside(args[side], inst)):
            if found := product_in(args[side]):
                (left, right), addend, subtracts = found[0].args, args[1 - side], inst.op == "fsub"
                left = (
                    b.emit("fneg", type_, left) if found[1] != (subtracts and side == 1) else left
                )
                addend = b.emit("fneg", type_, addend) if subtracts and not side else addend
                return b.call("llvm.fma", type_, left, right, addend)
        return None

    rewrite(function, visit)


def expose_quotients(function: Function, fused: bool) -> None:
    """Spell out NVIDIA's division, whose last step is a product, where a sum takes its result.

    The `fused` ones go ahead of `contract`. The rest follow it, so that they stay rounded.
    """
    summed = _summed_nearby(function) if fused else _summed_at_all(function)

    def visit(b: Builder, inst: Inst) -> Value | None:
        if inst.op != "fdiv" or inst.type.scalar is not FLOAT or inst not in summed:
            return None
        type_, (top, bottom) = inst.type, inst.args

        def power(exponent: int) -> Value:
            return const(type_, (127 + exponent) << 23)

        # Both are scaled until the reciprocal is a normal number.
        size, scale = b.call("llvm.fabs", type_, bottom), power(0)
        for predicate, edge, by in (("ogt", 126, -2), ("olt", -126, 24)):
            beyond = b.emit("fcmp", type_.like(I1), size, power(edge), detail=predicate)
            scale = b.select(beyond, power(by), scale)
        top, bottom = (b.emit("fmul", type_, each, scale) for each in (top, bottom))
        return b.emit("fmul", type_, top, b.emit("fdiv", type_, power(0), bottom))

    rewrite(function, visit)


def _summed_at_all(function: Function) -> set[Value]:
    sums = (inst for inst in function.insts() if inst.op in ("fadd", "fsub", "fneg"))
    return {arg for inst in sums for arg in inst.args}


def _summed_nearby(function: Function) -> set[Inst]:
    """Unlike a product, a division is not moved to its sum across a loop or a barrier."""
    cfg, stretch, count, last = Cfg(function), {}, 0, None
    for block in cfg.order:
        count, last = count + (cfg.loop_of[block] is not last), cfg.loop_of[block]
        for inst in block.insts:
            stretch[inst] = count = count + (effect(inst) is Effect.BARRIER)
    uses = ((arg, inst) for inst in stretch for arg in inst.args if isinstance(arg, Inst))
    return only_summed(function, cfg) - {arg for arg, inst in uses if stretch[arg] != stretch[inst]}


def only_summed(function: Function, cfg: Cfg) -> set[Inst]:
    """The floats whose every use is a sum in the same loop, or in an inner one if they sink.

    NVIDIA's assembler fuses the products among them into those sums, the nearer operand first
    and then the left.
    """
    users: dict[Value, list[Inst]] = defaultdict(list)
    for inst in function.insts():
        for arg in inst.args:
            users[arg].append(inst)

    def reaches(value: Inst, block: Block) -> bool:
        loop = cfg.loop_of[cfg.homes[value]]
        sinks = value.op == "fmul" and any(map(_needs_no_register, value.args))
        return block in loop.blocks if sinks else cfg.loop_of[block] is loop

    def summed(value: Inst, origin: Inst) -> bool:
        return all(
            summed(user, origin)
            if user.op == "fneg"
            else user.op in ("fadd", "fsub") and reaches(origin, cfg.homes[user])
            for user in users[value]
        )

    floats = (inst for inst in function.insts() if inst.type.scalar.kind == "float")
    return {inst for inst in floats if users[inst] and summed(inst, inst)}


def _needs_no_register(value: Value) -> bool:
    """An instruction of NVIDIA's can name a constant or an argument, and change its sign."""
    if isinstance(value, Inst):
        signs = value.op == "fneg" or builtin(value.callee).name == "fabs"
        return signs and _needs_no_register(value.args[0])
    return True


def require_stock_width(function: Function, facts: Facts, plan: Plan, target: Target) -> None:
    """Some drivers vectorize by themselves, and then some built-ins give other bits.

    The vector form stands in for those only where the driver has whole vectors to work with,
    and where no data can keep the call from showing in the replay check.
    """
    cfg, width = Cfg(function), (facts.local_size or facts.global_size)[0]
    for call in (inst for inst in function.insts() if inst.callee):
        called = builtin(call.callee)
        if called.symbol in target.vector_math - target.scalar_math:
            tests = backward_slice(block.end for block in cfg.ancestors(cfg.homes[call]))
            hidden = any(isinstance(test, Inst) and test.op == "load" for test in tests)
            if hidden or not width or width % 16 or plan.lane_dim or plan.lanes < 8:
                raise Declined(f"this driver's {called.name} depends on how it is vectorized")


def pin(function: Function, target: Target) -> None:
    """Hide the variable operands of inexact operations, which binding might make constant.

    A compiler folds `exp(c)` or `x / c` with other roundings than the device computes.
    """

    def visit(b: Builder, inst: Inst) -> None:
        divides = inst.op in ("fdiv", "frem") and not target.exact_division
        if divides or (inst.op == "call" and not builtin(inst.callee).exact):
            inst.args = [
                arg
                if isinstance(arg, Const) or arg.type.kind == "pointer"
                else b.call(_PIN, arg.type, arg)
                for arg in inst.args
            ]

    rewrite(function, visit)


def unpin(function: Function) -> None:
    """Drop the pins, but mix a run-time zero into operands that a driver could work out."""
    dynamic, zero = _dynamic(function), function.param("zero")

    def visit(b: Builder, inst: Inst) -> Value | None:
        if inst.callee != _PIN:
            return None
        if inst in dynamic:
            return inst.args[0]
        unit = integer(inst.type.scalar.bits)
        bits = b.cast("bitcast", inst.args[0], inst.type.like(unit))
        hidden = b.binary("xor", bits, b.splat(b.resize(zero, unit), inst.type.count))
        return b.cast("bitcast", hidden, inst.type)

    rewrite(function, visit)


def keep_order(function: Function) -> None:
    """Write the scalar sums and products that loops carry as FMAs, which give the same bits.

    Intel's runtime vectorizes such a loop whatever the options say, unless it finds an FMA.
    """
    zero = function.param("zero")

    def visit(b: Builder, inst: Inst) -> Value | None:
        carried = any(isinstance(arg, Inst) and arg.op == "phi" for arg in inst.args)
        if inst.op not in ("fadd", "fsub", "fmul") or inst.type not in _ONES or not carried:
            return None
        (left, right), unit = inst.args, integer(inst.type.bits)
        bits = _ONES[inst.type] * (inst.op != "fmul") | (inst.op != "fadd") << unit.bits - 1
        neutral = b.cast("bitcast", b.binary("xor", b.resize(zero, unit), bits), inst.type)
        operands = (left, right, neutral) if inst.op == "fmul" else (right, neutral, left)
        return b.call("llvm.fma", inst.type, *operands)

    rewrite(function, visit)


def _dynamic(function: Function) -> set[Value]:
    """The values that depend on an argument or on memory that can change."""
    users: dict[Value, list[Value]] = defaultdict(list)
    pending: list[Value] = []
    for inst in function.insts():
        for arg in inst.args:
            users[arg].append(inst)
            if isinstance(arg, Param) or arg.type.space == LOCAL:
                pending.append(inst)
    found = set()
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += users[value]
    return found
