"""Writes a function as an OpenCL C kernel: one variable for each value, and `goto`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..passes.errors import Declined
from ..passes.ir.builtins import QUERIES, SPACES, builtin
from ..passes.ir.model import CASTS, INT_BINARY, Block, Const, Function, Inst, Param, Value, number
from ..passes.ir.types import I1, I8, LOCAL, VOID, Type, integer
from . import c_calls
from .c_helpers import Helpers
from .c_types import as_type, c_type, convert, flags_of, literal, select, signed

_OPERATORS = dict(
    add="+", sub="-", mul="*", div="/", rem="%", shl="<<", shr=">>", xor="^",
    eq="==", ne="!=", lt="<", le="<=", gt=">", ge=">=",
) | {"and": "&", "or": "|"}  # fmt: skip
_FLOAT_TESTS = dict(one="({0} < {1}) | ({0} > {1})", ord="({0} == {0}) & ({1} == {1})")
_OPPOSITE = dict(ueq="one", uno="ord", ult="oge", ule="ogt", ugt="ole", uge="olt")
_RELAXED = """#pragma OPENCL FP_CONTRACT ON
#if __clang_major__ >= 11
#pragma clang fp contract(fast) reassociate(on)
#endif"""
_EXTENSIONS = """cl_khr_fp64 cl_khr_fp16 cl_khr_int64_base_atomics
    cl_khr_int64_extended_atomics cl_khr_3d_image_writes cl_khr_subgroups""".split()


@dataclass(frozen=True)
class Emitted:
    source: str
    params: tuple[str, ...]  # `a3` is the launch's fourth argument; the others are bind's


def emit(
    function: Function, name: str, routines: Mapping[str, Function], relaxed: bool, outline: bool
) -> Emitted:
    """`routines` gives the function behind each callee that starts with `ROUTINE`.

    With `outline`, the work is a plain function that the kernel calls. CPU drivers then leave it
    out of their own passes over work-items, which have nothing to gain and can miscompile it.
    """
    helpers = Helpers(simd=outline)
    parts = [_RELAXED] * relaxed
    parts += [define_routine(routine, callee, helpers) for callee, routine in routines.items()]
    used = {arg for inst in function.insts() for arg in inst.args}
    params = [param for param in function.params if param in used or param.type.space == LOCAL]
    emitter = _Emitter(function, helpers, "")
    parts.append(
        emitter.outline(name, params)
        if outline
        else emitter.define(f"__kernel void {name}", params)
    )
    return Emitted(program_text(helpers, parts), tuple(param.name for param in params))


def define_routine(function: Function, callee: str, helpers: Helpers) -> str:
    name = c_calls.routine_name(callee)
    return _Emitter(function, helpers, name).define(f"static void {name}", function.params[:1])


def define_function(function: Function, head: str, helpers: Helpers) -> str:
    """`head` is what stands ahead of the parameters."""
    return _Emitter(function, helpers, "").define(head, function.params)


def program_text(helpers: Helpers, parts: Sequence[str]) -> str:
    pragmas = (f"#ifdef {e}\n#pragma OPENCL EXTENSION {e} : enable\n#endif" for e in _EXTENSIONS)
    return "\n".join(
        [*pragmas, "#pragma OPENCL FP_CONTRACT OFF", *helpers.definitions.values(), *parts]
    )


class _Emitter:
    def __init__(self, function: Function, helpers: Helpers, prefix: str) -> None:
        self.function, self.helpers, self.prefix = function, helpers, prefix
        self.names: dict[Value, str] = {inst: f"v{i}" for i, inst in enumerate(function.insts())}
        self.labels = {block: f"b{index}" for index, block in enumerate(function.blocks)}
        self.ahead: list[str] = []
        self.declarations: list[str] = []

    def outline(self, name: str, params: Sequence[Param]) -> str:
        """What only a kernel may have, its ids and its local arrays, is passed in."""
        passed: dict[Value, Value] = {}
        arguments, arrays = [param.name for param in params], []
        for inst in self.function.insts():
            if builtin(inst.callee).name in QUERIES:
                passed[inst] = Param(inst.type, f"q{len(passed)}")
                arguments.append(self.expression(inst))
        for array in (each for each in self.function.globals() if each.data is None):
            passed[array] = Param(array.type, label := f"q{len(passed)}", True, array.align)
            arrays.append(f"__local uchar {label}[{array.size}] __attribute__((aligned(128)));")
            arguments.append(f"(__local void*){label}")
        self.function.substitute(passed)
        for block in self.function.blocks:
            block.insts = [inst for inst in block.insts if inst not in passed]
        extras = [each for each in passed.values() if isinstance(each, Param)]
        # Were it static, LLVM would move the arrays into it, where PoCL shares them among groups.
        work = self.define("__attribute__((noinline)) void lo_work", [*params, *extras])
        signature = ", ".join(map(self.parameter, params)) or "void"
        head = f"__kernel __attribute__((vec_type_hint(float16))) void {name}({signature}) {{"
        return "\n    ".join([work + head, *arrays, f"lo_work({', '.join(arguments)});"]) + "\n}\n"

    def define(self, head: str, params: Sequence[Param]) -> str:
        signature = ", ".join(map(self.parameter, params))
        self.arrays()
        variables: dict[str, list[str]] = defaultdict(list)
        body = []
        for block in self.function.blocks:
            body.append(f"{self.labels[block]}:;")
            for inst in block.insts[:-1]:
                if inst.op == "alloca" or inst.callee.startswith("__translate_sampler"):
                    continue
                if inst.type is VOID:
                    body.append(f"    {self.expression(inst)};")
                    continue
                variable = self.names[inst]
                variables[c_type(inst.type)] += [variable] + [f"{variable}_"] * (inst.op == "phi")
                body.append(f"    {variable} = {self.expression(inst)};")
            body.append(f"    {self.terminator(block)}")
        for type_, names in variables.items():
            if "image" in type_ or type_ == "sampler_t":
                raise Declined("it chooses between images or samplers")
            self.declarations.append(f"{type_} {(', *' if '*' in type_ else ', ').join(names)};")
        declarations = (f"    {line}" for line in self.declarations)
        return "\n".join(
            [*self.ahead, f"{head}({signature or 'void'}) {{", *declarations, *body, "}\n"]
        )

    def parameter(self, param: Param) -> str:
        name = self.names[param] = param.name
        if param.byval:
            unit = integer(8 * min(param.align, 8))
            member = f"{c_type(unit)} w[{param.byval // unit.size}]"
            aligned = f"__attribute__((aligned({param.align})))"
            self.ahead.append(f"typedef struct {{ {member} {aligned}; }} lo_{name};")
            self.names[param] = f"((__private uchar*)&{name})"
            return f"lo_{name} {name}"
        restrict = "restrict " * param.noalias
        if param.type.space == LOCAL:  # drivers align local memory for the type that it points to
            self.names[param] = f"(({c_type(param.type)}){name})"
            return f"__local {'uint4' if param.align <= 16 else 'ulong16'}* {restrict}{name}"
        return f"{c_type(param.type)} {restrict}{name}"

    def arrays(self) -> None:
        def declare(value: Value, name: str, size: int, align: int) -> str:
            self.names[value] = f"(({c_type(value.type)}){name})"
            space = SPACES[value.type.space]
            return f"{space} uchar {name}[{max(size, 1)}] __attribute__((aligned({align})))"

        for index, each in enumerate(self.function.globals()):
            text = declare(each, f"{self.prefix}g{index}", each.size, each.align)
            if each.data is None:
                self.declarations.append(f"{text};")
            else:
                self.ahead.append(f"{text} = {{{','.join(map(str, each.data))}}};")
        for inst in self.function.insts():
            name = self.names[inst]
            if inst.op == "alloca":
                self.declarations.append(f"{declare(inst, name, inst.detail, inst.align)};")
            elif inst.callee.startswith("__translate_sampler"):
                mode = c_calls.sampler(number(inst.args[0]) or 0)
                self.ahead.append(f"__constant sampler_t {name} = {mode};")

    def text(self, value: Value) -> str:
        return literal(value) if isinstance(value, Const) else self.names[value]

    def edge(self, source: Block, target: Block) -> str:
        moves = (
            f"{self.names[phi]}_ = {self.text(phi.args[phi.blocks.index(source)])}; "
            for phi in target.phis
        )
        return f"{''.join(moves)}goto {self.labels[target]};"

    def terminator(self, block: Block) -> str:
        end = block.end
        edges = [self.edge(block, target) for target in end.blocks]
        if end.op == "switch":
            cases = ["default", *(f"case {self.text(value)}" for value in end.args[1:])]
            arms = " ".join(f"{case}: {edge}" for case, edge in zip(cases, edges, strict=True))
            return f"switch ({self.text(end.args[0])}) {{ {arms} }}"
        if end.args:
            return f"if ({self.text(end.args[0])}) {{ {edges[0]} }} else {{ {edges[1]} }}"
        return edges[0] if edges else "return;"

    def expression(self, inst: Inst) -> str:
        if inst.op == "phi":
            return f"{self.names[inst]}_"
        op, type_, args = inst.op, inst.type, [self.text(arg) for arg in inst.args]
        first = inst.args[0].type if args else VOID
        if op in INT_BINARY:
            return _integer(inst, *args)
        if op in CASTS:
            return _cast(op, args[0], first, type_)
        match op:
            case "fadd" | "fsub" | "fmul" | "fdiv":
                return f"{args[0]} {_OPERATORS[op[1:]]} {args[1]}"
            case "fneg":
                return f"-{args[0]}"
            case "freeze":
                return args[0]
            case "icmp":
                left, right = (signed(a, first) if inst.detail[0] == "s" else a for a in args)
                if first.scalar is I1 and first is not I1 and inst.detail[0] == "u":
                    left, right = right, left  # true is -1
                return flags_of(f"{left} {_OPERATORS[inst.detail[-2:]]} {right}", first)
            case "fcmp":
                return _float_test(inst.detail, args, first)
            case "select":
                return select(args[0], first, args[1], args[2], type_)
            case "offset":
                index = f"(long){signed(args[1], inst.args[1].type)}"
                return f"{args[0]} + {index}" + (f" * {inst.detail}" if inst.detail != 1 else "")
            case "load" | "store":
                return self.access(inst, args)
            case "extractelement" | "insertelement":
                return self.element(inst, args)
            case "shufflevector":
                picks = inst.args[2].value if isinstance(inst.args[2], Const) else None
                places = ", ".join(str(pick.value or 0) for pick in picks or ())
                return f"__builtin_shufflevector({args[0]}, {args[1]}, {places})"
            case "call":
                return c_calls.call(inst, args, self.helpers)
        raise Declined(f"it needs LLVM's `{op}`")

    def access(self, inst: Inst, args: list[str]) -> str:
        type_, space = (inst if inst.op == "load" else inst.args[0]).type, inst.args[-1].type.space
        if "spirv.Event" in type_.text:  # `wait_group_events` takes them by address
            place = f"*(__private event_t*){args[-1]}"
            return place if inst.op == "load" else f"{place} = {args[0]}"
        if type_.kind not in ("int", "float", "vector"):
            raise Declined("it keeps pointers or images in memory")
        if type_ is not I1 and type_.scalar.bits != 8 * type_.scalar.size:
            raise Declined(f"it keeps the type {type_} in memory")
        if type_.count == 3:  # a C vector of three takes the room of four
            parts = [f"({args[-1]} + {index * type_.scalar.size})" for index in range(3)]
            align = min(inst.align, type_.scalar.size)
            places = [self.helpers.place(type_.scalar, align, space, part) for part in parts]
            if inst.op == "load":
                return f"({c_type(type_)})({', '.join(places)})"
            return ", ".join(f"{place} = {args[0]}.s{i}" for i, place in enumerate(places))
        held = I8 if type_ is I1 else type_
        place = self.helpers.place(held, inst.align, space, args[-1], "volatile" in inst.flags)
        return place if inst.op == "load" else f"{place} = {args[0]}"

    def element(self, inst: Inst, args: list[str]) -> str:
        index, vector = number(inst.args[-1]), inst.args[0].type
        pick = f"[{args[-1]} % {vector.count}]" if index is None else f".s{index % vector.count:x}"
        if inst.op == "extractelement":
            return args[0] + pick
        member = f"-(int){args[1]}" if vector.scalar is I1 else args[1]
        return f"{args[0]}; {self.names[inst]}{pick} = {member}"


def _integer(inst: Inst, left: str, right: str) -> str:
    type_, op = inst.type, inst.op
    symbol = _OPERATORS.get(op) or _OPERATORS[op[1:]]
    if type_.scalar is I1:
        symbol = {"+": "^", "-": "^", "*": "&"}.get(symbol, symbol)
        if symbol not in "^&|":
            raise Declined("it shifts or divides flags")
        return f"{left} {symbol} {right}"
    if op in ("sdiv", "srem", "ashr") or ("nsw" in inst.flags and op in ("add", "sub", "mul")):
        left, right = signed(left, type_), signed(right, type_)
    elif type_.kind == "int" and type_.size < 4:
        left = f"(uint){left}"  # C would promote it to a signed int, which may overflow
    return as_type(f"{left} {symbol} {right}", type_)


def _float_test(predicate: str, args: list[str], operand: Type) -> str:
    if predicate in _OPPOSITE:
        opposite = _float_test(_OPPOSITE[predicate], args, operand)
        return f"{'~' if operand.kind == 'vector' else '!'}{opposite}"
    template = _FLOAT_TESTS.get(predicate) or f"{{0}} {_OPERATORS[predicate[1:]]} {{1}}"
    return flags_of(template.format(*args), operand)


def _cast(op: str, text: str, source: Type, target: Type) -> str:
    name, flags = c_type(target), source.scalar is I1 and source is not I1
    if op == "bitcast":
        if flags:
            bits = (f"((ulong)({text}.s{i:x} & 1) << {i})" for i in range(source.count))
            return as_type(" | ".join(bits), target)
        if target.scalar is I1 or source.size != target.size:
            raise Declined(f"it reinterprets {source} as {target}")
        return f"as_{name}({text})"
    if op in ("addrspacecast", "inttoptr"):
        return f"({name}){text}"
    if op == "ptrtoint":
        return as_type(f"(ulong){text}", target)
    if op == "trunc" and target.scalar is I1:
        return flags_of(f"({text} & ({c_type(source)})1) != ({c_type(source)})0", source)
    if op in ("sext", "sitofp"):
        text = signed(text, source)
    elif flags:
        text = f"({text} & 1)"
    if target.scalar.kind == "float":
        return convert(text, name)
    return as_type(convert(text, c_type(target, signed=op == "fptosi")), target)
