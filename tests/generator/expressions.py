"""Expressions without side effects. Each has exactly the type asked for, and binds like a cast.

Integers wrap through unsigned arithmetic, except where the operands are known to be small.
Floats stay finite because every product has a factor from the data, which is at most 1 in
magnitude. That factor also keeps a driver from folding the product.
"""

from dataclasses import replace

from .addresses import base_index, load
from .datatypes import INT, UINT, Type
from .draft import Scope


def value(s: Scope, t: Type, depth: int = 2) -> str:
    if depth <= 0 or s.chance(0.1):
        return _vector_leaf(s, t) if t.is_vector else _scalar_leaf(s, t)
    if s.chance(0.08):
        choice = f"({condition(s, 0)} ? {value(s, t, depth - 1)} : {value(s, t, 0)})"
        return _narrowed(t, choice)
    return _float_operation(s, t, depth - 1) if t.is_float else _integer_operation(s, t, depth - 1)


def wrapping(t: Type, a: str, operator: str, b: str) -> str:
    """`a operator b`, without signed overflow."""
    if t.is_vector and t.is_signed:
        return f"as_{t}(as_{t.unsigned}({a}) {operator} as_{t.unsigned}({b}))"
    if t.is_vector or (t.bits >= 32 and not t.is_signed):
        return f"({a} {operator} {b})"
    if t.bits < 32 and operator in "+-":
        return f"({t})({a} {operator} {b})"
    wide = t.unsigned if t.bits >= 32 else UINT
    return f"({t})(({wide}){a} {operator} ({wide}){b})"


def factor(s: Scope, t: Type) -> str:
    """A float that no compiler knows, with a magnitude between 1/16 and 1."""
    if s.chance(0.75):
        return load(s, t)
    argument = s.draft.argument(t.scalar)
    return f"(({t})({argument}))" if t.is_vector else argument


def float_sign(s: Scope) -> str:
    # Intel's runtime loses a negated float at a barrier, and `a*b - c` holds a negation.
    return "+" if s.draft.has_barriers else s.pick("+", "-")


def condition(s: Scope, depth: int = 1) -> str:
    """A condition that binds more tightly than `&&`."""
    if depth > 0 and s.chance(0.25):
        return f"({condition(s, 0)} {s.pick('&&', '||')} {condition(s, depth - 1)})"
    a, t = base_index(s), s.scalar_type()
    order, modulus = s.pick("<", ">", "<=", ">="), s.rng.randint(2, 7)

    def vector_test() -> str:
        vector = replace(t, width=s.rng.choice(s.draft.vector_widths))
        return f"{s.pick('any', 'all')}({value(s, vector, 0)} {order} {load(s, vector)})"

    return s.one_of(
        lambda: uniform_condition(s),
        lambda: f"{a} % {modulus} {s.pick('==', '!=')} {s.rng.randrange(modulus)}",
        lambda: f"{a} {order} {s.rng.randint(0, a.high)}",
        lambda: f"({s.item} & {s.pick(1, 4, 16, 32, 15)})",
        lambda: f"(h >> {s.rng.randint(3, 12)} & {s.pick(1, 1, 3, 31)})",
        lambda: f"{value(s, t, depth)} {order} {load(s, t)}",
        lambda: f"{load(s, t)} {order} {t.literal(0 if t.is_float else 9)}",
        *[vector_test] * bool(s.draft.vector_widths),
    )


def uniform_condition(s: Scope) -> str:
    """True more often than not, because a false one leaves its branch untested."""
    counters = [each for each in s.indices if each.uniform]
    if counters:
        return f"{s.rng.choice(counters)} {s.pick('!=', '>', '==')} {s.rng.randint(0, 2)}"
    return s.one_of(
        lambda: f"n > {s.rng.randint(0, s.n * 5 // 4)}",
        lambda: f"({s.draft.input(UINT, 1)}[0] & 3)",
    )


def _narrowed(t: Type, text: str) -> str:
    """Undoes the promotion of small scalars to int."""
    return t.cast(text) if t.bits < 32 and not t.is_vector else text


def _components(s: Scope, source: Type, count: int) -> str:
    lanes = s.rng.choices(range(source.width), k=count)
    if source.width <= 4 and count <= 4:
        return "".join("xyzw"[lane] for lane in lanes)
    return "s" + "".join(f"{lane:x}" for lane in lanes)


def _converted(s: Scope, t: Type, text: str, source: Type) -> str:
    if source == t:
        return text
    if source.is_float and not t.is_float:
        if s.chance(0.4):
            return t.cast(f"as_{source.unsigned}({text})", source.unsigned)
        # Unscaled, most floats would become 0.
        scaled = f"{text} * {factor(s, source)} * {source.literal(300)}"
        return s.pick(
            f"convert_{t}_sat{s.pick('', '_rte', '_rtn', '_rtp')}({scaled})",
            t.cast(f"fmin(fabs({scaled}), {source.literal(127)})"),
        )
    if t.is_float and not source.is_float:
        # A large term would round away every other one in a sum.
        return t.cast(f"({text} % {source.literal(s.pick(5, 16))})")
    if not t.is_float and s.chance(0.2):
        return f"convert_{t}_sat({text})"
    return t.cast(text)


def _scalar_leaf(s: Scope, t: Type) -> str:
    def variable() -> str:
        if not s.variables:
            return load(s, t)
        each = s.rng.choice(s.variables)
        lane = f".{_components(s, each.type, 1)}" if each.type.is_vector else ""
        return _converted(s, t, each.name + lane, each.type.scalar)

    def other_type() -> str:
        source = s.scalar_type()
        return _converted(s, t, load(s, source), source)

    return s.one_of(
        *[variable, lambda: load(s, t)] * 3,
        other_type,
        lambda: _converted(s, t, "h", UINT),
        lambda: _converted(s, t, f"(int){base_index(s)}", INT),
        lambda: s.draft.argument(t),
        lambda: t.literal(s.rng.randint(-30, 30) / 10 if t.is_float else s.rng.randint(1, 127)),
    )


def _vector_leaf(s: Scope, t: Type) -> str:
    vectors = [each for each in s.variables if each.type.is_vector]
    if vectors and s.chance(0.5):
        each = s.rng.choice(vectors)
        whole = each.type.width == t.width and s.chance(0.4)
        text = each.name if whole else f"{each.name}.{_components(s, each.type, t.width)}"
        return _converted(s, t, text, replace(each.type, width=t.width))
    if s.chance(0.3):
        count = t.width if t.width <= 3 else 1
        return f"(({t})({', '.join(_scalar_leaf(s, t.scalar) for _ in range(count))}))"
    return load(s, t)


def _selection(s: Scope, t: Type, a: str, b: str) -> str:
    test = f"{value(s, t, 0)} < {load(s, t)}"
    return f"select({a}, {b}, {test if t.is_vector else f'({t.unsigned})({test})'})"


def _integer_operation(s: Scope, t: Type, depth: int) -> str:
    a = value(s, t, depth)

    def b() -> str:
        return value(s, t, depth - 1)

    def division() -> str:
        operator = s.pick("/", "%")
        if t.is_vector or s.chance(0.4):
            return _narrowed(t, f"({a} {operator} {t.literal(s.pick(2, 3, 7, 16, 100))})")
        divisor = f"({value(s, t, 0)} % 4)"  # often 0 or -1, which both can trap
        return _narrowed(t, f"({divisor} > 0 ? {a} {operator} {divisor} : {b()})")

    def small_signed() -> str:
        x, y = f"(int)({a} % 1000)", f"((int){base_index(s)} - {s.rng.randint(0, 50)})"
        forms = f"({x} * {y} - n)", f"mad24({x}, {y}, n)", f"mul24({x}, {y})", f"(({y} - {x}) / 4)"
        return t.cast(s.pick(*forms), INT)

    binary = "min", "max", "add_sat", "sub_sat", "hadd", "rhadd", "mul_hi", "rotate"
    return s.one_of(
        *[lambda: wrapping(t, a, s.pick("+", "-", "*"), b())] * 4,
        lambda: _narrowed(t, f"({a} {s.pick('^', '^', '|', '&')} {b()})"),
        # OpenCL C takes shift counts modulo the width, so any count is valid.
        lambda: _narrowed(t, f"({a} >> {s.one_of(b, lambda: t.literal(3))})"),
        lambda: wrapping(t, a, "<<", s.one_of(b, lambda: t.literal(2))),
        *[lambda: f"{s.pick(*binary)}({a}, {b()})"] * 2,
        lambda: s.one_of(
            lambda: f"{s.pick('clz', 'popcount')}({a})",
            lambda: _narrowed(t, f"~{a}"),
            # PoCL assumes that the argument is not the least signed value.
            lambda: t.cast(f"abs({_narrowed(t, f'({a} | {t.literal(1)})')})", t.unsigned),
            lambda: t.cast(f"abs_diff({a}, {b()})", t.unsigned),
            lambda: f"clamp({a}, {t.literal(5)}, {t.literal(120)})",
            # No mad_sat: Intel's runtime gets it wrong.
            lambda: f"bitselect({a}, {b()}, {b()})",
            lambda: _selection(s, t, a, b()),
        ),
        division,
        *[small_signed] * (not t.is_vector),
    )


def _float_operation(s: Scope, t: Type, depth: int) -> str:
    a = value(s, t, depth)

    def b() -> str:
        return value(s, t, depth - 1)

    def product() -> str:
        return f"{a} * {factor(s, t)}"

    return s.one_of(
        *[lambda: f"({a} {float_sign(s)} {b()})"] * 2,
        lambda: f"({product()})",
        lambda: f"({product()} {float_sign(s)} {b()})",
        lambda: f"({b()} {float_sign(s)} {product()})",
        lambda: f"fma({a}, {factor(s, t)}, {b()})",
        lambda: f"({a} / {factor(s, t)})",
        # The factor is never zero: which of two zeros these return varies between drivers.
        lambda: f"{s.pick('fmin', 'fmax', 'copysign')}({a}, {factor(s, t)})",
        lambda: f"{s.pick('fabs', 'floor', 'ceil', 'trunc', 'rint')}({a})",
        lambda: f"({float_sign(s)}{a})",
        lambda: s.one_of(
            lambda: f"sqrt(fabs({product()}))",
            lambda: f"{s.pick('sin', 'cos', 'tanh', 'atan')}({product()})",
            lambda: f"exp(fmin({a}, {factor(s, t)}))",
            lambda: f"{s.pick('log', 'rsqrt')}(fabs({a}) + fabs({factor(s, t)}))",
            lambda: _selection(s, t, a, b()),
        ),
    )
