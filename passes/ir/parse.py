"""Reads the text that LLVM prints into the model."""

import re
import struct
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from ..errors import Declined
from . import overflow, types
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
    const,
    number,
    wrap,
)
from .rewrite import sort_blocks
from .types import I1, I8, I32, I64, VOID, Type

_TOKEN = re.compile(r'[%@c!]?"[^"]*"|[%@!#]?[-+\w.$]+|;.*|\S')
_SIMPLE = {each.text: each for each in (VOID, types.HALF, types.FLOAT, types.DOUBLE)}
_TYPE_START = re.compile(r"(i\d+|void|half|float|double|ptr|target|[<\[{]|%.*)$")
_VALUE_WORDS = frozenset(
    "true false null undef poison zeroinitializer splat getelementptr".split()
).union(CASTS)
_KEPT_FLAGS = frozenset({"nsw", "nuw", "disjoint", "nneg", "volatile", "atomic"})
_HINTS = ("llvm.lifetime", "llvm.assume", "llvm.experimental.noalias", "llvm.dbg", "llvm.invariant")
_TYPE_SUFFIXES = re.compile(r"(\.(v\d+)?[fip]\d+)+$")


def parse(text: str, name: str, given: Mapping[str, Value] | None = None) -> Function:
    """The function called `name`, which must call nothing else that `text` defines.

    `given` has values that stand for program-scope variables, by names such as `@table`.
    """
    lines = text.splitlines()
    heading = re.compile(rf'define .*@"?{re.escape(name)}"?\(')
    start = next(index for index, line in enumerate(lines) if heading.match(line))
    parser = _Parser(lines[:start])
    parser.values.update(given or {})
    return parser.function(lines[start : lines.index("}", start)])


def parse_type(text: str, definitions: list[str]) -> Type:
    """The type that `text` starts with, given the lines that define named ones."""
    parser = _Parser(definitions)
    parser.begin(text)
    return parser.type()


def constant_bytes(value: Const) -> bytes:
    type_ = value.type
    if not value.value:
        return bytes(type_.size)
    if isinstance(value.value, int):
        return value.value.to_bytes(type_.size, "little")
    data = bytearray()
    for index, member in enumerate(value.value):
        if not isinstance(member, Const):
            raise Declined("a constant table holds pointers")
        if type_.offsets:
            data += bytes(type_.offsets[index] - len(data))
        data += constant_bytes(member)
    return bytes(data).ljust(type_.size, b"\0")


class _Parser:
    def __init__(self, header: list[str]) -> None:
        pairs = (line.split(" = ", 1) for line in header if line[:1] in ("%", "@"))
        self.definitions = dict(pairs)
        self.values: dict[str, Value] = {}
        self.forward: dict[Value, str] = {}
        self.blocks: dict[str, Block] = defaultdict(Block)
        self.expressions: list[Inst] = []  # constant expressions, computed on entry
        self.tokens: list[str] = []

    def begin(self, line: str) -> None:
        self.tokens = ["", *reversed([t for t in _TOKEN.findall(line) if t[0] != ";"])]

    def next(self) -> str:
        return self.tokens.pop()

    def accept(self, token: str) -> bool:
        return self.tokens[-1] == token and bool(self.tokens.pop())

    def group(self) -> list[str]:
        """The tokens inside a parenthesis that comes next, if one does."""
        inside, depth = [], int(self.accept("("))
        while depth:
            inside.append(self.next())
            depth += {"(": 1, ")": -1}.get(inside[-1], 0)
        return inside[:-1]

    def flags(self) -> frozenset[str]:
        """Skip the words ahead of a type."""
        words = set()
        while not _TYPE_START.match(self.tokens[-1]):
            words.add(self.next())
            self.group()
        return _KEPT_FLAGS & words

    def alignment(self) -> int:
        rest = self.tokens
        return int(rest[rest.index("align") - 1]) if "align" in rest else 1

    def type(self) -> Type:
        token = self.next()
        if token in _SIMPLE:
            return _SIMPLE[token]
        if token == "ptr":
            return types.pointer(int(self.group()[0]) if self.accept("addrspace") else 0)
        if token == "target":
            return types.opaque(f"target({''.join(self.group())})")
        if token[0] == "i":
            return types.integer(int(token[1:]))
        if token[0] == "%":
            saved = self.tokens
            self.begin(self.definitions[token].removeprefix("type "))
            named, self.tokens = self.type(), saved
            return named
        if token == "{" or self.accept("{"):
            fields = []
            while not self.accept("}"):
                fields.append(self.type())
                self.accept(",")
            return types.struct(tuple(fields), token == "<" and self.accept(">"))
        count, _, element, _ = int(self.next()), self.next(), self.type(), self.next()
        return (types.vector if token == "<" else types.array)(element, count)

    def typed(self) -> Value:
        type_ = self.type()
        while self.tokens[-1][0].isalpha() and self.tokens[-1] not in _VALUE_WORDS:
            if self.tokens[-1].startswith('c"'):
                break
            if self.next() == "align":
                self.next()
            self.group()
        return self.value(type_)

    def value(self, type_: Type) -> Value:
        token = self.next()
        if token[0] == "%":
            if token in self.values:
                return self.values[token]
            placeholder = Value(type_)
            self.forward[placeholder] = token
            return placeholder
        if token[0] == "@":
            return self.values.get(token) or self.variable(token, type_)
        if token in ("undef", "poison"):
            return Const(type_, None)
        if token in ("null", "zeroinitializer", "false", "true"):
            return const(type_, token == "true")
        if token == "splat":
            _, member, _ = self.next(), self.typed(), self.next()
            return Const(type_, (member,) * type_.count)
        if token.startswith('c"'):
            text = re.sub(r"\\(\\|..)", _unescape, token[2:-1])
            return Const(type_, tuple(const(I8, ord(char)) for char in text))
        if token in ("<", "[", "{"):
            packed = token == "<" and type_.kind == "struct" and self.accept("{")
            members = self.operands()
            del self.tokens[-1 - packed :]
            return Const(type_, tuple(members))
        if token[0].isalpha():
            return self.expression(token)
        return const(type_, _float_bits(token, type_) if type_.kind == "float" else int(token))

    def operands(self) -> list[Value]:
        values = [self.typed()]
        while self.tokens[-1] == "," and _TYPE_START.match(self.tokens[-2]):
            self.next()
            values.append(self.typed())
        return values

    def expression(self, op: str) -> Value:
        while not self.accept("("):
            self.next()
        result = self.operation(op, self.expressions)
        self.accept(")")
        return result

    def variable(self, name: str, type_: Type) -> Value:
        if name not in self.definitions:
            raise Declined("it takes the address of a function")
        saved = self.tokens
        words: list[str] = []
        self.begin(self.definitions[name])
        while not words or words[-1] not in ("global", "constant"):
            words.append(self.next())
        data = None
        if type_.space == types.LOCAL:
            size = self.type().size
        elif words[-1] == "constant" and "external" not in words:
            initial = self.typed()
            if not isinstance(initial, Const):
                raise Declined("a constant table holds pointers")
            data = constant_bytes(initial)
            size = len(data)
        else:
            raise Declined("it uses a program-scope variable")
        label = name[2:] if re.fullmatch(r"@\.g\d+", name) else f"g{len(self.values)}"
        self.values[name] = variable = Global(type_, label, size, self.alignment(), data)
        self.tokens = saved
        return variable

    def function(self, lines: list[str]) -> Function:
        self.begin(lines[0][lines[0].index("(", lines[0].index("@")) + 1 :])
        params = []
        while not self.accept(")"):
            params.append(self.parameter())
            self.accept(",")
        unnamed = sum(param.name.isdigit() for param in params)
        blocks = [] if lines[1][0] != " " else [self.blocks[f"%{unnamed}"]]
        body = re.sub(r"\n(?:    | +(?=\]))", " ", "\n".join(lines[1:]))  # a switch on one line
        for line in filter(None, body.splitlines()):
            self.begin(line)
            if line[0] != " ":
                blocks.append(self.blocks["%" + self.next()])
            elif self.tokens[-1].startswith("%"):
                name, _ = self.next(), self.next()
                self.values[name] = self.operation(self.next(), blocks[-1].insts)
            else:
                self.operation(self.next(), blocks[-1].insts)
        blocks[0].insts[:0] = self.expressions
        function = Function(params, blocks)
        while self.forward.keys() & {arg for inst in function.insts() for arg in inst.args}:
            function.substitute({key: self.values[name] for key, name in self.forward.items()})
        sort_blocks(function)
        return function

    def parameter(self) -> Param:
        param = Param(self.type(), "")
        while (word := self.next())[0] != "%":
            if word == "align":
                param.align = int(self.next())
            elif word == "byval":
                _, param.byval, _ = self.next(), self.type().size, self.next()
            param.noalias |= word == "noalias"
            param.apart |= word == '"apart"'
            inside = self.group()
            if word == "range":
                param.limit = int(inside[-1])
        param.name, self.values[word] = word[1:], param
        return param

    def label(self) -> Block:
        self.accept(",")
        self.accept("label")
        return self.blocks[self.next()]

    def operation(self, op: str, out: list[Inst]) -> Value:
        if op == "getelementptr":
            return self.address(out)
        if op == "extractvalue":
            pair, _ = self.typed(), self.next()
            return overflow.member(pair, int(self.next()), out)
        inst = self.terminator(op) or self.instruction(op)
        # clang writes every null as a generic one, which OpenCL C 1.2 has no way to spell.
        if op == "addrspacecast" and inst.args == [const(inst.args[0].type, 0)]:
            return const(inst.type, 0)
        if not inst.callee.startswith(_HINTS) and not inst.callee.endswith(overflow.SUFFIX):
            out.append(inst)
        return inst

    def terminator(self, op: str) -> Inst | None:
        if op in ("ret", "unreachable"):
            return Inst(VOID, "ret", [])
        if op not in ("br", "switch"):
            return None
        if self.tokens[-1] == "label":
            return Inst(VOID, op, [], blocks=[self.label()])
        inst = Inst(VOID, op, [self.typed()], blocks=[self.label()])
        if op == "br":
            inst.blocks.append(self.label())
        elif self.accept("["):
            while not self.accept("]"):
                inst.args.append(self.typed())
                inst.blocks.append(self.label())
        return inst

    def instruction(self, op: str) -> Inst:
        words = self.tokens[:-12:-1]
        flags = self.flags()
        if "atomic" in flags:
            raise Declined("it uses compiler-specific atomics")
        if op in INT_BINARY or op in FLOAT_BINARY or op in ("icmp", "fcmp"):
            predicate = words[words.index(self.tokens[-1]) - 1] if op.endswith("cmp") else None
            left = self.typed()
            self.accept(",")
            type_ = left.type.like(I1) if predicate else left.type
            return Inst(type_, op, [left, self.value(left.type)], predicate, flags)
        if op in CASTS:
            value, _ = self.typed(), self.next()
            return Inst(self.type(), op, [value], flags=flags)
        if op in ("call", "tail", "notail"):
            return self.call()
        if op == "phi":
            phi = Inst(self.type(), op, [])
            while self.accept("["):
                phi.args.append(self.value(phi.type))
                phi.blocks.append(self.label())
                self.accept("]")
                self.accept(",")
            return phi
        if op == "alloca":
            size = self.type().size
            return Inst(types.pointer(types.PRIVATE), op, [], size, align=self.alignment())
        if op == "load":
            type_, _ = self.type(), self.next()
            return Inst(type_, op, [self.typed()], flags=flags, align=self.alignment())
        args = self.operands()
        if op == "store":
            return Inst(VOID, op, args, flags=flags, align=self.alignment())
        if op in ("fneg", "freeze", "insertelement", "select"):
            return Inst(args[op == "select"].type, op, args)
        if op == "extractelement":
            return Inst(args[0].type.scalar, op, args)
        if op == "shufflevector":
            return Inst(args[2].type.like(args[0].type.scalar), op, args)
        raise Declined(f"it needs LLVM's `{op}`")

    def call(self) -> Inst:
        type_, variadic, callee = self.type(), self.group(), self.next()
        if variadic or callee[0] != "@":
            raise Declined("it calls printf" if variadic else "it has inline assembly")
        callee = callee[1:].strip('"')
        if callee.startswith(("llvm.", "lo.")):
            callee = _TYPE_SUFFIXES.sub("", callee)
        inst = Inst(type_, "call", [], callee)
        if not callee.startswith(_HINTS) and self.accept("(") and not self.accept(")"):
            aligns = [int(a) for a, b in pairwise(self.tokens) if b == "align"]
            inst.args = self.operands()
            pointers = sum(arg.type.kind == "pointer" for arg in inst.args)
            inst.align = min(aligns) if len(aligns) == pointers > 0 else 1
        return inst

    def address(self, out: list[Inst]) -> Value:
        self.flags()
        type_, _ = self.type(), self.next()
        result, *indices = self.operands()
        fixed = 0
        for depth, index in enumerate(indices):
            known = number(index)
            if depth and type_.kind == "struct":
                fixed, type_ = fixed + type_.offsets[known or 0], type_.members[known or 0]
                continue
            type_ = type_.members[0] if depth else type_
            if known is not None:
                fixed += known * type_.size
            else:
                out.append(result := Inst(result.type, "offset", [result, index], type_.size))
        if fixed:
            step = const(I32 if wrap(fixed, 32) == fixed else I64, fixed)
            out.append(result := Inst(result.type, "offset", [result, step], 1))
        return result


def _unescape(match: re.Match[str]) -> str:
    return "\\" if match[1] == "\\" else chr(int(match[1], 16))


def _float_bits(token: str, type_: Type) -> int:
    if token.startswith("0xH"):
        return int(token[3:], 16)
    # LLVM writes a float as the double of the same value.
    data = bytes.fromhex(token[2:].zfill(16)) if "x" in token else struct.pack(">d", float(token))
    bits = int.from_bytes(data)
    if type_ is types.DOUBLE:
        return bits
    if bits >> 52 & 0x7FF == 0x7FF:  # converting would quieten a signalling NaN
        return bits >> 63 << 31 | 0xFF << 23 | bits >> 29 & 0x7FFFFF
    return int.from_bytes(struct.pack(">f", *struct.unpack(">d", data)))
