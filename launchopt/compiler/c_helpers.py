"""The typedefs and functions that emitted kernels need ahead of them."""

import re

from ..passes.ir.builtins import SPACES, Builtin
from ..passes.ir.types import I1, Type
from .c_types import c_type

_UNROLLED_LANES = 4
# CPU drivers turn a loop of this form into one masked instruction where the processor has it.
_LANE_LOOP = (
    '_Pragma("clang loop vectorize({safety}) vectorize_width({count}) unroll(disable)")\n'
    "    for (int l = 0; l < {count}; l++)"
)


class Helpers:
    def __init__(self, simd: bool = False) -> None:
        self.definitions: dict[str, str] = {}
        self.simd = simd  # the code is for merged work-items on a CPU

    def memory_type(self, type_: Type, align: int) -> str:
        """The IR reads the same bytes as several types, and at any alignment."""
        align = min(align, type_.align)
        name = f"lo_{c_type(type_)}_{align}"
        attributes = f"__attribute__((aligned({align}), may_alias))"
        self.definitions.setdefault(name, f"typedef {c_type(type_)} {attributes} {name};")
        return name

    def place(
        self, type_: Type, align: int, space: int, pointer: str, volatile: bool = False
    ) -> str:
        return (
            f"*({'volatile ' * volatile}{SPACES[space]} {self.memory_type(type_, align)}*){pointer}"
        )

    def _function(self, result: str, name: str, params: list[str], body: list[str]) -> str:
        head = f"static inline __attribute__((always_inline)) {result} {name}({', '.join(params)})"
        self.definitions.setdefault(name, "\n    ".join([head + " {", *body]) + "\n}")
        return name

    def spelling(self, called: Builtin) -> str:
        """The name to call. One result of a built-in that has two gets a function of its own."""
        if called.name == "muladd":
            type_, body = called.params[0], ["#pragma OPENCL FP_CONTRACT ON", "return a * b + c;"]
            return self._function(
                type_, f"lo_muladd_{type_}", [f"{type_} {v}" for v in "abc"], body
            )
        name, _, which = called.name.rpartition("_")
        if which not in ("0", "1"):
            return called.name
        type_ = called.params[0]
        body = [f"{type_} r1, r0 = {name}(x, &r1);", f"return r{which};"]
        return self._function(type_, f"lo_{called.name}_{type_}", [f"{type_} x"], body)

    def out_of_line(self, name: str, types: list[str], result: str) -> str:
        """A built-in that is so large that drivers take a second over each copy of it."""
        label = re.sub(r"\W+", "_", " ".join(["lo", name, *types]))
        params = ", ".join(f"{type_} p{index}" for index, type_ in enumerate(types))
        call = f"{name}({', '.join(f'p{index}' for index in range(len(types)))})"
        head = f"__attribute__((noinline)) static {result} {label}({params})"
        self.definitions.setdefault(label, f"{head} {{ {'return ' * (result != 'void')}{call}; }}")
        return label

    def elementwise(self, name: str) -> str:
        """clang's own form is one instruction, where PoCL's library takes ten."""
        label, own = f"lo_{name}", f"__builtin_elementwise_{name}"
        lines = ["#if defined __x86_64__ && __clang_major__ >= 15", f"#define {label} {own}"]
        self.definitions[label] = "\n".join([*lines, "#else", f"#define {label} {name}", "#endif"])
        return label

    def reduction(self, op: str, flags: Type) -> str:
        parts = f" {'|' if op == 'or' else '&'} ".join(f"m.s{n:x}" for n in range(flags.count))
        body = [f"#if LO_HAS_REDUCE\n    return __builtin_reduce_{op}(m) < 0;", "#else"]
        body += [f"return ({parts}) < 0;", "#endif"]
        self.definitions.setdefault(
            "LO_HAS_REDUCE",
            "#ifdef __has_builtin\n"
            "#define LO_HAS_REDUCE __has_builtin(__builtin_reduce_or)\n#endif",
        )
        return self._function("bool", f"lo_{op}{flags.count}", [f"{c_type(flags)} m"], body)

    def access(
        self, storing: bool, type_: Type, space: int, flags: Type, align: int, indices: Type | None
    ) -> str:
        """A masked access: `(p, [i,] m[, v])`. It is contiguous unless there are `indices`."""
        name, unit, count = c_type(type_), type_.scalar, type_.count
        params = [f"{SPACES[space]} uchar* p"]
        params += [f"{c_type(indices, signed=True)} i"] if indices else []
        params += [f"{c_type(flags)} m", *[f"{name} v"] * storing]
        label = "_".join(["lo", "put" if storing else "get", str(space), str(align)])
        label += "".join(f"_{each.split()[0]}" for each in [name, *params[1:]])
        body = [] if storing else [f"{name} v = 0;"]

        def move(value: str, place: str) -> str:
            return f"{place} = {value};" if storing else f"{value} = {place};"

        def element(offset: str) -> str:
            return self.place(unit, align, space, f"(p + {offset})")

        whole = move("v", self.place(type_, align, space, "p"))
        if flags is I1 and not indices:
            body.append(f"if (m) {whole}")
        elif count <= _UNROLLED_LANES or not self.simd:
            lanes = (
                f"if (m.s{n:x}) "
                + move(f"v.s{n:x}", element(f"i.s{n:x}" if indices else str(n * unit.size)))
                for n in range(count)
            )
            fast = [] if indices else [f"if ({self.reduction('and', flags)}(m)) {whole} else"]
            body += [*fast, "{", *lanes, "}"]
        else:

            def lane(variable: str, of: str) -> str:
                return f"((__private {of}*)&{variable})[l]"

            offset = lane("i", c_type(indices.scalar, True)) if indices else f"l * {unit.size}"
            ordered = storing and indices  # the last lane wins where two share an address
            loop = _LANE_LOOP.format(safety="enable" if ordered else "assume_safety", count=count)
            value, active = lane("v", c_type(unit)), lane("m", "int")
            if storing:
                body += [loop, f"    if ({active}) {element(offset)} = {value};"]
            else:  # a masked store into `v` would stall the load that follows it
                body += [loop, f"    {value} = {active} ? {element(offset)} : 0;"]
        body += [] if storing else ["return v;"]
        return self._function("void" if storing else name, label, params, body)
