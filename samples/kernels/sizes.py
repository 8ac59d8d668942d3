"""Problem sizes for each kind of device."""

from dataclasses import dataclass

SIZES = ("usual", "odd", "small")


@dataclass(frozen=True)
class Scale:
    gpu: bool
    size: str

    def __post_init__(self) -> None:
        if self.size not in SIZES:
            raise ValueError(f"size must be one of {', '.join(SIZES)}, not {self.size!r}")

    def extent(self, cpu: int, gpu: int, power: int = 1) -> int:
        """An extent, given its usual values and the power of it that the work grows with."""
        usual = gpu if self.gpu else cpu
        if self.size == "small":
            return 16 * round(usual / 16 ** (1 / power) / 16)
        if self.size == "odd":
            # Without a modest divisor, a driver left to choose would run groups of one item,
            # and that would flatter any comparison with stock.
            candidates = range((usual - 1) | 1, 0, -2)
            return next(n for n in candidates if any(n % d == 0 for d in range(9, min(n, 256))))
        return usual

    def fixed(self, usual: int, odd: int) -> int:
        """An extent that stays the same when the problem shrinks."""
        return odd if self.size == "odd" else usual
