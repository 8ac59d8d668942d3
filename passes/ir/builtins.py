"""What a call means: the OpenCL built-in behind a mangled name, and its effects."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

from ..errors import Declined
from .model import Inst
from .types import LOCAL, PRIVATE

_SCALARS = {
    **dict(zip("vbcahst", "void bool char char uchar short ushort".split(), strict=True)),
    **dict(zip("ijlmfd", "int uint long ulong float double".split(), strict=True)),
    "Dh": "half",
}
ROUTINE = "routine:"  # starts the callee that runs a built-in for all lanes, on an array
FETCH, STAGE = "lo.fetch", "lo.stage"  # stand for the loading of tiles, until work-items are merged
SPACES = ("__private", "__global", "__constant", "__local", "")

# Each component of the result depends on the same component of the operands.
EXACT_MATH = frozenset("fabs floor ceil trunc rint round copysign fma".split())
_MATH = frozenset(
    """acos acosh acospi asin asinh asinpi atan atan2 atanh atanpi atan2pi cbrt cos
    cosh cospi erfc erf exp exp2 exp10 expm1 fdim fmax fmin fmod hypot ilogb
    ldexp lgamma log log2 log10 log1p logb mad maxmag minmag nextafter pow
    pown powr remainder rootn rsqrt sin sinh sinpi sqrt tan tanh tanpi tgamma
    divide recip clamp degrees max min mix radians step smoothstep sign abs
    abs_diff add_sat hadd rhadd clz ctz mad_hi mad_sat mul_hi rotate sub_sat
    upsample popcount mad24 mul24 bitselect sincos_0 sincos_1 modf_0 modf_1
    fract_0 fract_1 muladd""".split()
)
_PURE = re.compile(
    r"(fast_)?(cross|dot|distance|length|normalize)$|is[a-z]+$|(signbit|any|all|select|shuffle2?)$"
    r"|nan$"  # not elementwise: PoCL's vector form gives other payloads
    r"|get_image_|__translate_sampler"
)
QUERIES = frozenset(
    """get_work_dim get_global_size get_global_id get_local_size
    get_enqueued_local_size get_local_id get_num_groups get_group_id
    get_global_offset get_global_linear_id get_local_linear_id""".split()
)
_WRITERS = re.compile(r"vstore|write_image|(fract|frexp|lgamma_r|modf|remquo|sincos)$")
_COMMUTING = re.compile(r"atom(ic)?_(add|sub|inc|dec|min|max|and|or|xor)$")


class Effect(Enum):
    NONE = auto()
    READS = auto()
    WRITES = auto()
    ATOMIC = auto()  # an integer update whose order does not matter
    BARRIER = auto()
    ORDERED = auto()  # depends on the order or the grouping of work-items


@dataclass(frozen=True)
class Builtin:
    name: str
    params: tuple[str, ...]  # OpenCL C types

    @property
    def elementwise(self) -> bool:
        name = re.sub("^(native|half)_", "", self.name)
        return name in _MATH or name in EXACT_MATH or name.startswith("convert_")

    @property
    def exact(self) -> bool:
        """Whether the specification fixes every bit of the result."""
        floating = any(param.startswith(("half", "float", "double")) for param in self.params)
        rounds = self.elementwise or re.search("cross|dot|distance|length|normalize", self.name)
        return not (floating and rounds) or self.name in EXACT_MATH

    def with_width(self, count: int) -> Builtin:
        """The form of an elementwise built-in for vectors of `count` components."""
        width = str(count) if count > 1 else ""
        name = re.sub(r"^(convert_[a-z]+)\d*", rf"\g<1>{width}", self.name)
        return Builtin(name, tuple(param.rstrip("0123456789") + width for param in self.params))

    @property
    def symbol(self) -> str:
        """A callee name that `builtin` reads back."""
        return "cl:" + ",".join([self.name, *self.params])


@cache
def builtin(callee: str) -> Builtin:
    """Intrinsics and unmangled names come back as they are, with no parameters."""
    if callee.startswith("cl:"):
        name, *params = callee[3:].split(",")
        return Builtin(name, tuple(params))
    if not (match := re.match(r"_Z(\d+)", callee)):
        return Builtin(callee, ())
    end = match.end() + int(match[1])
    rest, params = callee[end:], []
    seen: list[str] = []
    while rest:
        param, rest = _demangle(rest, seen)
        params.append(param)
    return Builtin(callee[match.end() : end], () if params == ["void"] else tuple(params))


def _demangle(text: str, seen: list[str]) -> tuple[str, str]:
    """One type of an Itanium name, and the rest. `seen` is the table of substitutions."""
    if match := re.match("Dh|[a-z]", text):
        return _SCALARS[match[0]], text[match.end() :]
    if match := re.match(r"S(\w?)_", text):
        return seen[int(match[1], 36) + 1 if match[1] else 0], text[match.end() :]
    if match := re.match(r"Dv(\d+)_", text):
        inner, rest = _demangle(text[match.end() :], seen)
        result = inner + match[1]
    elif text[0] == "P":
        inner, rest = _demangle(text[1:], seen)
        result = inner + "*"
    elif text.startswith("U7_Atomic"):
        inner, rest = _demangle(text[9:], seen)
        result = "atomic_" + inner
    elif match := re.match(r"(?=[UVK])(?:U3AS(\d))?(V?)(K?)", text):
        inner, rest = _demangle(text[match.end() :], seen)
        words = SPACES[int(match[1] or 0)], match[2] and "volatile", match[3] and "const", inner
        result = " ".join(filter(None, words))
    elif match := re.match(r"\d+", text):
        end = match.end() + int(match[0])
        result, rest = text[match.end() : end], text[end:]
    else:
        raise Declined("it calls a built-in with an unknown parameter type")
    seen.append(result)
    return result, rest


def effect(inst: Inst) -> Effect:
    if inst.op == "call":
        return _call_effect(inst.callee)
    if inst.op in ("load", "store"):
        # Local memory is shared within a group only, where the analysis of races sees everything.
        if "volatile" in inst.flags and inst.args[-1].type.space not in (LOCAL, PRIVATE):
            return Effect.ORDERED
        return Effect.READS if inst.op == "load" else Effect.WRITES
    return Effect.NONE


@cache
def _call_effect(callee: str) -> Effect:
    called = builtin(callee)
    name = called.name
    if name in (FETCH, STAGE):
        return Effect.BARRIER
    if name.startswith(("vload", "read_image", "lo.masked.load", "lo.gather")):
        return Effect.READS
    if _WRITERS.match(name) or name.startswith(
        ("llvm.mem", "lo.masked.store", "lo.scatter", ROUTINE)
    ):
        return Effect.WRITES
    if name.startswith(("llvm.", "lo.")) or name in QUERIES:
        return Effect.NONE
    if called.elementwise or _PURE.match(name):
        return Effect.NONE
    if _COMMUTING.match(name) and called.params[0].endswith(("int*", "long*")):
        return Effect.ATOMIC
    return Effect.BARRIER if name in ("barrier", "work_group_barrier") else Effect.ORDERED
