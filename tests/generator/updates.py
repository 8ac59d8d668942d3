"""One-line statements. They fold a value into the state, so that no earlier work is lost."""

from dataclasses import replace

from .datatypes import Type
from .draft import Scope, Variable
from .expressions import factor, float_sign, value, wrapping


def mix(s: Scope, text: str, t: Type | None = None) -> str:
    """Folds a scalar into the hash. Without `t`, it is an integer of at most 32 bits."""
    if t and t.is_float:
        text = f"as_{t.unsigned}({text})"
    if t and t.bits == 64:
        text = f"(ulong){text} % 4294967291UL"
    return f"h = h * {s.pick(31, 33, 1664525, 16777619)}u + (uint)({text});"


def absorb(s: Scope, text: str, t: Type) -> str:
    """Folds a scalar into a variable of its type, or into the hash."""
    matches = [each for each in s.variables if each.type == t]
    if not matches or s.chance(0.3):
        return mix(s, text, t)
    name = s.rng.choice(matches).name
    return f"{name} {'+' if t.is_float else '^'}= {text};"


def without_floats(s: Scope, start: int = 0) -> Scope:
    """Hides the float variables from position `start` on.

    A float that fed itself could double on every trip of a loop and overflow. If each reads
    only those declared before it, growth is polynomial.
    """
    later = tuple(each for each in s.variables[start:] if not each.type.is_float)
    return replace(s, variables=s.variables[:start] + later)


def update(s: Scope) -> list[str]:
    if s.chance(0.2):
        t = s.scalar_type()
        return [mix(s, value(s, t), t)]
    position = s.rng.randrange(len(s.variables))
    target = _part(s, s.variables[position])
    name, t = target.name, target.type
    if t.is_float:
        term = value(without_floats(s, position), t)
        if s.chance(0.3):
            return [f"{name} = {name} * {factor(s, t)} + {term};"]
        return [f"{name} {float_sign(s)}= {term};"]
    term = value(s, t)
    if s.chance(0.25):
        return [f"{name} ^= {term};"]
    if t.is_signed and (t.is_vector or t.bits >= 32):
        return [f"{name} = {wrapping(t, name, s.pick('+', '-'), term)};"]
    return [f"{name} {s.pick('+=', '-=')} {term};"]


def _part(s: Scope, variable: Variable) -> Variable:
    """The variable, or some distinct components of it."""
    t = variable.type
    if not t.is_vector or s.chance(0.6):
        return variable
    lanes = s.rng.sample(range(t.width), s.rng.randint(1, min(t.width, 4)))
    swizzle = "".join(f"{lane:x}" for lane in lanes)
    return Variable(f"{variable.name}.s{swizzle}", replace(t, width=len(lanes)))
