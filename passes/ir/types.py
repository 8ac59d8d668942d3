"""Types, with the sizes of the 64-bit SPIR target. They are interned, so `is` compares them."""

from dataclasses import dataclass
from functools import cache

PRIVATE, GLOBAL, CONSTANT, LOCAL, GENERIC = range(5)


@dataclass(frozen=True, eq=False, repr=False)
class Type:
    text: str
    kind: str  # void, int, float, pointer, vector, array, struct or opaque
    size: int = 0
    align: int = 1
    bits: int = 0
    count: int = 1
    space: int = PRIVATE
    members: tuple[Type, ...] = ()
    offsets: tuple[int, ...] = ()

    def __repr__(self) -> str:
        return self.text

    @property
    def scalar(self) -> Type:
        return self.members[0] if self.kind == "vector" else self

    def like(self, scalar: Type) -> Type:
        """`scalar`, with as many components as this type has."""
        return vector(scalar, self.count) if self.kind == "vector" else scalar


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


@cache
def integer(bits: int) -> Type:
    size = _power_of_two((bits + 7) // 8)
    return Type(f"i{bits}", "int", size, size, bits)


@cache
def pointer(space: int) -> Type:
    return Type(f"ptr addrspace({space})" if space else "ptr", "pointer", 8, 8, 64, space=space)


@cache
def vector(element: Type, count: int) -> Type:
    size = _power_of_two(element.size * count)
    text = f"<{count} x {element}>"
    return Type(text, "vector", size, size, element.bits * count, count, members=(element,))


@cache
def array(element: Type, count: int) -> Type:
    text = f"[{count} x {element}]"
    return Type(text, "array", element.size * count, element.align, 0, count, members=(element,))


@cache
def struct(fields: tuple[Type, ...], packed: bool) -> Type:
    offsets, end, align = [], 0, 1
    for field in fields:
        needed = 1 if packed else field.align
        offsets.append(end + -end % needed)
        end, align = offsets[-1] + field.size, max(align, needed)
    text = "{" + ", ".join(map(str, fields)) + "}"
    text = f"<{text}>" if packed else text
    return Type(text, "struct", end + -end % align, align, members=fields, offsets=tuple(offsets))


@cache
def opaque(text: str) -> Type:
    """An image, a sampler or an event."""
    return Type(text, "opaque", 8, 8)


VOID = Type("void", "void")
I1, I8, I16, I32, I64 = (integer(bits) for bits in (1, 8, 16, 32, 64))
HALF, FLOAT, DOUBLE = (
    Type(name, "float", size, size, 8 * size)
    for name, size in (("half", 2), ("float", 4), ("double", 8))
)
