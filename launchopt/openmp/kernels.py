"""Writes a loop's body as an OpenCL kernel."""

import re
from collections.abc import Iterator

import numpy as np

from ..compiler import llvm
from ..compiler.c_helpers import Helpers
from ..compiler.c_types import c_type
from ..compiler.emit import define_function, program_text
from ..passes.analysis.memory import all_accesses, element_size, written
from ..passes.errors import Declined
from ..passes.floats import contract, keep_order
from ..passes.ir.builder import Builder
from ..passes.ir.builtins import builtin
from ..passes.ir.model import Const, Function, Inst, Param, Value, const
from ..passes.ir.parse import parse
from ..passes.ir.printer import NAME
from ..passes.ir.rewrite import rewrite, roots
from ..passes.ir.types import GLOBAL, I32, I64, pointer
from ..passes.unroll import mark_unrolling
from .body import POINTER, tops
from .nests import share_out
from .plan import COUNT, FIRST, LARGEST_GROUP, Body, Form, Kernel, Loop, Nest, Result, Row

_BUFFER = pointer(GLOBAL)
_COMBINE = dict(
    add="{0} + {1}", mul="{0} * {1}", min="{1} < {0} ? {1} : {0}", max="{1} > {0} ? {1} : {0}",
    land="{0} && {1}", lor="{0} || {1}", xor="{0} ^ {1}", exit="max({0}, {1})",
) | {"and": "{0} & {1}", "or": "{0} | {1}"}  # fmt: skip
_C_TYPES = dict(i1="char", i2="short", i4="int", i8="long", f4="float", f8="double")
_C_TYPES |= {f"u{key[1]}": f"u{name}" for key, name in _C_TYPES.items() if key[0] == "i"}
_UNROLLED = 1000  # instructions


def write_kernel(loop: Loop, form: Form) -> Kernel:
    body = loop.body
    assert body
    function = parse(body.text, NAME)
    contract(function, "expression")
    _share_bases(function, body, form)
    nest = share_out(function, body, form)
    for word, row in form.transposed:
        _transpose(function, word, row)
    unit = _interleave(function) if form.gpu else 0
    _use_buffers(function)
    function = llvm.optimize(function, llvm.SIMPLIFY)
    if mark_unrolling(function, _UNROLLED, 1):
        function = llvm.optimize(function, llvm.UNROLL)
    if not form.gpu:
        function.params.append(Param(I32, "zero"))
        keep_order(function)
    used = {arg for inst in function.insts() for arg in inst.args}
    function.params = [param for param in function.params if param in used]
    if form.gpu:  # NVIDIA misses stores through a choice of restricted pointers
        for param in written(function):
            if isinstance(param, Param):
                param.noalias = False
    helpers = Helpers()
    parts = dict.fromkeys(_atomic(inst) for inst in function.insts() if "lo_atomic" in inst.callee)
    work = define_function(
        function, "static inline __attribute__((always_inline)) void lo_iteration", helpers
    )
    shell = _Shell(function, body, nest, form, unit)
    heading = f"// {re.sub(r'[^ -~]|[?]', '_', loop.file)}:{loop.line}\n"
    source = heading + program_text(helpers, [*parts, work, shell.text(loop.name)])
    return Kernel(source, tuple(shell.params), nest, shell.scratch)


def _share_bases(function: Function, body: Body, form: Form) -> None:
    """Each pointer becomes an offset from that of the first one into the same object."""
    params = [function.param(f"w{each.word}") for each in body.memory]
    entry = Builder(function)
    function.blocks.insert(0, function.blocks.pop())
    mapping: dict[Value, Value] = {}
    for param, (shared, equal) in zip(params, form.aliases, strict=True):
        mapping[param] = mapping.get(params[equal], params[equal])
        if params[equal] is param and params[shared] is not param:
            function.params.append(Param(I64, f"d{param.name[1:]}"))
            mapping[param] = Inst(POINTER, "offset", [params[shared], function.params[-1]], 1)
    function.substitute(mapping)
    allocas = [inst for inst in function.insts() if inst.op == "alloca"]
    for block in function.blocks:
        block.insts = [inst for inst in block.insts if inst.op != "alloca"]
    entry.block.insts = [
        *allocas,
        *(v for v in dict.fromkeys(mapping.values()) if isinstance(v, Inst)),
    ]
    entry.jump(function.blocks[1])


def _transpose(function: Function, word: int, row: Row) -> None:
    """Element `c` of row `r` moves to `c * count + r`. What follows the last whole row stays."""
    array = function.param(f"w{word}")
    function.params.append(count := Param(I64, f"n{word}"))

    def visit(b: Builder, inst: Inst) -> Value | None:
        if inst.op not in ("load", "store") or array not in roots(address := inst.args[-1]):
            return None
        offset: Value = const(I64, 0)
        while isinstance(address, Inst):
            step = b.binary("mul", b.resize(address.args[1], I64), address.detail)
            offset, address = b.binary("add", offset, step), address.args[0]
        index, columns = b.resize(b.binary("udiv", offset, row.unit), I32), row.size // row.unit
        plane = b.binary("mul", b.binary("urem", index, columns), b.resize(count, I32))
        moved = b.resize(b.binary("add", plane, b.binary("udiv", index, columns)), I64, False)
        inside = b.compare("ult", offset, b.binary("mul", count, row.size))
        inst.args[-1] = b.offset(array, b.select(inside, b.binary("mul", moved, row.unit), offset))
        inst.align = row.unit
        return None

    rewrite(function, visit)


def _is_scratch(value: Value) -> bool:
    return isinstance(value, Param) and bool(re.fullmatch(r"s\d+", value.name))


def _interleave(function: Function) -> int:
    """Make the work-item the last dimension of its scratch arrays. Returns their element size."""
    touching = [
        each for each in all_accesses(function) if any(map(_is_scratch, roots(each.address)))
    ]
    size = element_size(touching)
    if not size or not all(_is_scratch(r) for each in touching for r in roots(each.address)):
        return 0
    function.params.append(items := Param(I64, "items"))

    def visit(b: Builder, inst: Inst) -> Value | None:
        if inst.op == "offset" and any(map(_is_scratch, roots(inst))):
            inst.args[1] = b.binary("mul", b.resize(inst.args[1], I64), items)
        return None

    rewrite(function, visit)
    return size


def _use_buffers(function: Function) -> None:
    """Pointers move to global memory. One that is loaded is an offset into the heap's buffer."""
    pointers = [param for param in function.params if param.type is POINTER]
    shared = [param for param in pointers if param.name[0] != "r"]
    for inst in function.insts():
        if inst.type is POINTER:
            spaces = {top in shared for top, _ in tops(inst)}
            if len(spaces) > 1:
                raise Declined("it chooses between private and shared memory")
            inst.type = _BUFFER if True in spaces else POINTER
        elif "lo_atomic" in inst.callee and not all(top in shared for top, _ in tops(inst.args[0])):
            raise Declined("it has an atomic on a private variable")
    loads = [inst for inst in function.insts() if inst.op == "load" and inst.type is _BUFFER]
    tables = {root for load in loads for root in roots(load.args[0])}
    values = {
        root for a in all_accesses(function) if a.inst not in loads for root in roots(a.address)
    }
    # No kernel stores a pointer, so what holds only pointers is constant.
    heap, constant, origin = (
        Param(_BUFFER, "heap"),
        Param(_BUFFER, "tables", True),
        Param(I64, "origin"),
    )
    function.params += heap, constant, origin
    moved: dict[Value, Value] = {}
    for param in pointers:
        param.noalias = (
            not loads or param.name[0] != "w" or (param in tables and param not in values)
        )
        param.type = _BUFFER if param in shared else POINTER
        if param.name[0] == "w":
            function.params.append(Param(I64, f"o{param.name[1:]}"))
            moved[param] = Inst(_BUFFER, "offset", [param, function.params[-1]], 1)
            param.name = f"b{param.name[1:]}"
    function.substitute(moved)
    function.blocks[0].insts[:0] = [inst for inst in moved.values() if isinstance(inst, Inst)]

    def visit(b: Builder, inst: Inst) -> Value | None:
        if any(arg.type is _BUFFER for arg in (inst, *inst.args)):
            inst.args = [
                Const(_BUFFER, a.value) if isinstance(a, Const) and a.type is POINTER else a
                for a in inst.args
            ]
        if inst not in loads:
            return None
        address = b.load(I64, inst.args[0], inst.align)
        return b.offset(heap if inst in values else constant, b.binary("sub", address, origin))

    rewrite(function, visit)


def _atomic(inst: Inst) -> str:
    called, type_ = builtin(inst.callee), c_type(inst.type)
    op, bits = called.name.split("_")[2], "uint" if inst.type.size == 4 else "ulong"
    prefix = "atomic" if bits == "uint" else "atom"
    params = ", ".join(f"{type_} v{index}" for index in range(len(inst.args) - 1))
    head = f"static inline {type_} {called.name}(__global uchar* at, {params})"
    cell = bits[1:] if op in ("min", "max") else bits
    lines = [f"volatile __global {cell}* p = (volatile __global {cell}*)at;"]
    if op in ("fadd", "fsub", "fmin", "fmax"):
        new = (
            dict(fadd="{} + v0", fsub="{} - v0").get(op, op + "({}, v0)").format(f"as_{type_}(old)")
        )
        lines += [
            f"{bits} old, seen = *p;",
            f"do {{ old = seen; seen = {prefix}_cmpxchg(p, old, as_{bits}({new})); }}",
            "while (seen != old);",
            f"return as_{type_}(old);",
        ]
    elif op in "add sub and or xor xchg cmpxchg min max umin umax".split():
        operands = "".join(f", as_{cell}(v{index})" for index in range(len(inst.args) - 1))
        lines.append(f"return as_{type_}({prefix}_{op.removeprefix('u')}(p{operands}));")
    else:
        raise Declined(f"it has an atomic `{op}`")
    return "\n    ".join([head + " {", *lines]) + "\n}"


def _identity(result: Result) -> str:
    type_, floating = _C_TYPES[result.dtype], result.dtype[0] == "f"
    if result.op in ("min", "max") and floating:
        return "INFINITY" if result.op == "min" else "-INFINITY"
    if result.op in ("min", "max", "exit"):
        limits = np.iinfo(result.dtype)
        return f"({type_}){(limits.max if result.op == 'min' else limits.min) % (1 << 64)}ul"
    return {"mul": "1", "land": "1", "and": "-1"}.get(result.op, "0")


class _Shell:
    """The kernel around the iteration: its share of them, its scratch, and its results."""

    def __init__(self, function: Function, body: Body, nest: Nest, form: Form, unit: int) -> None:
        self.body, self.gpu, self.once = body, form.gpu, form.once
        self.dim = next(dim for dim, axis in enumerate(nest.axes) if axis.counters == (0,))
        self.params = {f"w{FIRST}": "long", f"w{COUNT}": "long"}
        sizes = [size + -size % 64 for size in body.scratch]
        self.scratch, self.slots = sum(sizes), sum(result.count for result in body.results)
        self.arguments = []
        for param in function.params:
            name = argument = param.name
            if name == "iteration":
                argument = f"w{FIRST} + i"
            elif name.startswith(("id", "size")):
                argument = f"get_global_{name[:-1]}({name[-1]})"
            elif name == "zero":  # which the driver's compiler cannot know
                argument = "get_global_offset(0)"
            elif name[0] == "r":
                argument = f"(__private uchar*){name}"
            elif _is_scratch(param):
                index = int(name[1:])
                argument = f"scratch + items * {sum(sizes[:index])} + item * {unit or sizes[index]}"
            elif name != "items":
                self.params[name] = c_type(param.type) + " restrict" * param.noalias
            self.arguments.append(argument)
        self.params |= {"scratch": "__global uchar*"} if sizes else {}
        self.params |= {"results": "__global ulong*"} if body.results else {}

    def text(self, name: str) -> str:
        signature = ", ".join(f"{type_} {param}" for param, type_ in self.params.items())
        return "\n    ".join([f"__kernel void {name}({signature}) {{", *self._lines()]) + "\n}\n"

    def _slots(self) -> Iterator[tuple[int, str, str, str]]:
        """The number, the operator, the type and the variable of each value to hand back."""
        cells = ((i, r, n) for i, r in enumerate(self.body.results) for n in range(r.count))
        for slot, (index, result, place) in enumerate(cells):
            yield slot, result.op, _C_TYPES[result.dtype], f"r{index}[{place}]"

    def _lines(self) -> Iterator[str]:
        def linear(place: str, size: str) -> str:
            plane = f"get_{place}(1) + get_{size}(1) * get_{place}(2)"
            return f"get_{place}(0) + get_{size}(0) * ({plane})"

        if self.scratch:
            yield "ulong items = get_global_size(0) * get_global_size(1) * get_global_size(2);"
            yield f"ulong item = {linear('global_id', 'global_size')};"
        for index, result in enumerate(self.body.results):
            values = ", ".join([_identity(result)] * result.count)
            yield f"{_C_TYPES[result.dtype]} r{index}[] = {{{values}}};"
        place, size, count = (
            f"get_global_id({self.dim})",
            f"get_global_size({self.dim})",
            f"w{COUNT}",
        )
        if self.once:
            yield f"long i = {place};"
            yield f"if (i < {count}) {{"
        elif self.gpu:
            yield f"for (long i = {place}; i < {count}; i += {size}) {{"
        else:  # a core does best on iterations that follow each other
            yield f"long share = ({count} + {size} - 1) / {size}, start = share * {place};"
            yield f"for (long i = start; i < min(start + share, {count}); i++) {{"
        yield f"    lo_iteration({', '.join(self.arguments)});"
        for slot, op, type_, variable in self._slots():
            if op == "last":
                yield f"    if (i == {count} - 1)"
                yield f"        *(__global {type_}*)(results + {slot}) = {variable};"
        yield "}"
        reduced = [each for each in self._slots() if each[1] != "last"]
        if reduced:
            yield f"results += {self.slots} * ({linear('group_id', 'num_groups')});"
        if reduced and self.gpu:
            yield f"uint lane = {linear('local_id', 'local_size')};"
            yield "uint lanes = get_local_size(0) * get_local_size(1) * get_local_size(2);"
        yield from self._gather(reduced) if self.gpu else ()
        for slot, _, type_, variable in reduced:
            yield f"{'if (!lane) ' * self.gpu}*(__global {type_}*)(results + {slot}) = {variable};"

    def _gather(self, reduced: list[tuple[int, str, str, str]]) -> Iterator[str]:
        """The group's first work-item gets the group's values."""
        if not reduced:
            return
        # One loop for all of them: PoCL's build time explodes with the number of barriers.
        yield from (f"__local {type_} c{slot}[{LARGEST_GROUP}];" for slot, _, type_, _ in reduced)
        yield from (f"c{slot}[lane] = {variable};" for slot, _, _, variable in reduced)
        yield "barrier(CLK_LOCAL_MEM_FENCE);"
        yield "for (uint step = lanes / 2; step; step /= 2) {"
        yield "    if (lane < step) {"
        for slot, op, _, _ in reduced:
            mine, other = f"c{slot}[lane]", f"c{slot}[lane + step]"
            yield f"        {mine} = {_COMBINE[op].format(mine, other)};"
        yield "    }"
        yield "    barrier(CLK_LOCAL_MEM_FENCE);"
        yield "}"
        yield from (f"{variable} = c{slot}[0];" for slot, _, _, variable in reduced)
