"""OpenCL C's scalar and vector types."""

from dataclasses import dataclass, replace

import numpy as np

_DTYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "long": "i8",
    "ulong": "u8",
    "float": "f4",
    "double": "f8",
}


@dataclass(frozen=True)
class Type:
    element: str
    width: int = 1

    def __str__(self) -> str:
        return f"{self.element}{self.width}" if self.is_vector else self.element

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(_DTYPES[self.element])

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_signed(self) -> bool:
        return self.dtype.kind == "i"

    @property
    def is_vector(self) -> bool:
        return self.width > 1

    @property
    def scalar(self) -> Type:
        return Type(self.element)

    @property
    def unsigned(self) -> Type:
        """The unsigned integer type of the same size."""
        return replace(self, element={8: "uchar", 16: "ushort", 32: "uint", 64: "ulong"}[self.bits])

    def cast(self, text: str, source: Type | None = None) -> str:
        """Converts `text`, which must bind as tightly as a cast does."""
        if source == self:
            return text
        return f"convert_{self}({text})" if self.is_vector else f"({self}){text}"

    def literal(self, number: float) -> str:
        suffixes = {"uint": "u", "long": "L", "ulong": "UL", "float": "f"}
        text = f"{float(number) if self.is_float else number}{suffixes.get(self.element, '')}"
        if self.is_vector:
            return f"(({self})({text}))"
        if self.bits < 32:
            return f"({self}){text}"
        return f"({text})" if number < 0 else text


INT, UINT, ULONG = Type("int"), Type("uint"), Type("ulong")
INTEGERS = tuple(Type(name) for name, code in _DTYPES.items() if code[0] != "f")
FLOAT, DOUBLE = Type("float"), Type("double")
