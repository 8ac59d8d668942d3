"""Prints the model as an LLVM module whose one function is called `k`."""

import struct

from .builtins import Effect, effect
from .model import (
    CASTS,
    FLOAT_BINARY,
    INT_BINARY,
    Block,
    Const,
    Function,
    Global,
    Inst,
    Param,
    Value,
    wrap,
)
from .rewrite import roots
from .types import CONSTANT, DOUBLE, GLOBAL, HALF, LOCAL, VOID, Type

NAME = "k"
# With no native integer widths, LLVM leaves 32-bit counters narrow, which suits SIMD lanes.
LAYOUT = "e-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-G1"
_MEMORIES = {GLOBAL: "global", CONSTANT: "global", LOCAL: "local"}
_ROOT = '!"memory"'
_ATTRIBUTES = {
    Effect.NONE: "nounwind willreturn nosync speculatable memory(none)",
    Effect.READS: "nounwind willreturn nosync memory(argmem: read, inaccessiblemem: read)",
    Effect.WRITES: "nounwind willreturn memory(argmem: readwrite, inaccessiblemem: readwrite)",
}


def to_llvm(function: Function) -> str:
    return _Printer(function).module()


def float_value(value: Const) -> float:
    code = {2: "<e", 4: "<f", 8: "<d"}[value.type.size]
    return float(struct.unpack(code, value.value.to_bytes(value.type.size, "little"))[0])


def _suffix(type_: Type) -> str:
    if type_.kind == "vector":
        return f"v{type_.count}{_suffix(type_.scalar)}"
    return f"p{type_.space}" if type_.kind == "pointer" else f"{type_.kind[0]}{type_.bits}"


def _constant(value: Const) -> str:
    type_, bits = value.type, value.value
    if bits is None:
        return "undef"
    if type_.kind == "vector":
        return "<" + ", ".join(f"{each.type} {_constant(each)}" for each in bits) + ">"
    if type_.kind == "int":
        return str(wrap(bits, type_.bits)) if type_.bits > 1 else str(bool(bits)).lower()
    if type_.kind != "float":
        return "zeroinitializer"
    if type_ is HALF:
        return f"0xH{bits:04X}"
    if type_ is DOUBLE:
        return f"0x{bits:016X}"
    if bits >> 23 & 0xFF == 0xFF:
        return f"0x{bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29:016X}"
    return "0x" + struct.pack(">d", float_value(value)).hex()


class _Printer:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.names: dict[Value, str] = {param: f"%{param.name}" for param in function.params}
        self.names.update((each, f"@.g{i}") for i, each in enumerate(function.globals()))
        self.names.update((inst, f"%.v{i}") for i, inst in enumerate(function.insts()))
        self.labels = {block: f".b{index}" for index, block in enumerate(function.blocks)}
        self.declarations: dict[str, str] = {}
        self.metadata: list[str] = []
        self.nodes: dict[str, str] = {}

    def module(self) -> str:
        lines = [f'target datalayout = "{LAYOUT}"', *map(self.variable, self.function.globals())]
        params = ", ".join(map(self.parameter, self.function.params))
        lines.append(f'define void @{NAME}({params}) nounwind "no-builtins" {{')
        for block in self.function.blocks:
            lines.append(f"{self.labels[block]}:")
            for inst in block.insts:
                target = "" if inst.type is VOID else f"{self.names[inst]} = "
                lines.append(f"  {target}{self.operation(inst)}")
        return "\n".join([*lines, "}", *self.declarations.values(), *self.metadata, ""])

    def variable(self, value: Global) -> str:
        head, space = f"{self.names[value]} =", f"addrspace({value.type.space})"
        if value.data is None:  # external, because other work-items change it
            return f"{head} external {space} global [{value.size} x i8], align {value.align}"
        data = "".join(f"\\{byte:02X}" for byte in value.data)
        return f'{head} private {space} constant [{value.size} x i8] c"{data}", align {value.align}'

    def parameter(self, param: Param) -> str:
        words = [
            str(param.type),
            "noalias" * param.noalias,
            '"apart"' * param.apart,
            f"byval([{param.byval} x i8])" if param.byval else "",
            f"align {param.align}" if param.align > 1 else "",
            f"noundef range(i32 0, {param.limit})" if param.limit else "",
            self.names[param],
        ]
        return " ".join(filter(None, words))

    def plain(self, value: Value) -> str:
        return _constant(value) if isinstance(value, Const) else self.names[value]

    def typed(self, *values: Value) -> str:
        return ", ".join(f"{value.type} {self.plain(value)}" for value in values)

    def label(self, block: Block) -> str:
        return f"label %{self.labels[block]}"

    def operation(self, inst: Inst) -> str:
        op, args = " ".join([inst.op, *sorted(inst.flags)]), inst.args
        if inst.op in INT_BINARY or inst.op in FLOAT_BINARY:
            return f"{op} {self.typed(args[0])}, {self.plain(args[1])}"
        if inst.op in CASTS:
            return f"{op} {self.typed(*args)} to {inst.type}"
        match inst.op:
            case "icmp" | "fcmp":
                return f"{op} {inst.detail} {self.typed(args[0])}, {self.plain(args[1])}"
            case "offset":
                unit = "i8" if inst.detail == 1 else f"[{inst.detail} x i8]"
                return f"getelementptr {unit}, {self.typed(*args)}"
            case "alloca":
                return f"alloca [{inst.detail} x i8], align {inst.align}"
            case "load":
                return f"{op} {inst.type}, {self.typed(*args)}, align {inst.align}{self.tag(inst)}"
            case "store":
                return f"{op} {self.typed(*args)}, align {inst.align}{self.tag(inst)}"
            case "phi":
                pairs = zip(args, inst.blocks, strict=True)
                incoming = (f"[{self.plain(arg)}, %{self.labels[block]}]" for arg, block in pairs)
                return f"phi {inst.type} {', '.join(incoming)}"
            case "call":
                return self.call(inst)
            case "br":
                parts = [*map(self.typed, args), *map(self.label, inst.blocks)]
                return f"br {', '.join(parts)}{self.unroll_hint(inst.detail)}"
            case "switch":
                pairs = zip(args, inst.blocks, strict=True)
                default, *cases = (f"{self.typed(arg)}, {self.label(to)}" for arg, to in pairs)
                return f"switch {default} [{' '.join(cases)}]"
            case "ret":
                return "ret void"
        return f"{op} {self.typed(*args)}"

    def call(self, inst: Inst) -> str:
        name = inst.callee
        if name.startswith("lo.") and inst.args:  # ours are overloaded on every operand
            types = [each.type for each in (inst, *inst.args) if each.type is not VOID]
            name = ".".join([name, *map(_suffix, types)])
        elif name.startswith(("llvm.vector.reduce", "llvm.is.fpclass")):
            name += f".{_suffix(inst.args[0].type)}"
        elif name.startswith(("llvm.scmp", "llvm.ucmp")):
            name += f".{_suffix(inst.type)}.{_suffix(inst.args[0].type)}"
        elif name.startswith("llvm."):
            name += f".{_suffix(inst.type)}"
        if name not in self.declarations:
            params = ", ".join(str(arg.type) for arg in inst.args)
            attributes = _ATTRIBUTES.get(effect(inst), "nounwind convergent")
            attributes = "" if name.startswith("llvm.") else attributes
            self.declarations[name] = f'declare {inst.type} @"{name}"({params}) {attributes}'
        return f'call {inst.type} @"{name}"({self.typed(*inst.args)})'

    def tag(self, access: Inst) -> str:
        """Tells LLVM which memories are separate. Unlike `noalias`, that holds across barriers."""
        address = access.args[-1]
        if (space := _MEMORIES.get(address.type.space)) is None:
            return ""
        kind = self.node(f'!"{space}", {self.node(_ROOT)}, i64 0')
        if (
            len(found := roots(address)) == 1
            and isinstance(root := found.pop(), Param)
            and root.apart
        ):
            kind = self.node(f'!"{root.name}", {kind}, i64 0')
        return f", !tbaa {self.node(f'{kind}, {kind}, i64 0')}"

    def node(self, operands: str) -> str:
        if operands not in self.nodes:
            self.nodes[operands] = name = f"!{len(self.metadata)}"
            self.metadata.append(f"{name} = !{{{operands}}}")
        return self.nodes[operands]

    def unroll_hint(self, count: int | None) -> str:
        if not count:
            return ""
        node = len(self.metadata)
        self.metadata.append(f"!{node} = distinct !{{!{node}, !{node + 1}}}")
        self.metadata.append(f'!{node + 1} = !{{!"llvm.loop.unroll.count", i32 {count}}}')
        return f", !llvm.loop !{node}"
