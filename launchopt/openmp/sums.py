"""Takes the fused multiply-add out of `sum += a * b`, for the host and the device alike.

Each turn of such a loop waits for the last one's sum, and an addition is ready sooner than an FMA.
"""

import re

from .module import NAME

_FUNCTION = re.compile(r"^define .*?^}", re.M | re.S)
_VARIABLE = re.compile(rf"(%{NAME}) = alloca (?:float|double),")
_LOAD = re.compile(rf"(%{NAME}) = load \w+, ptr (%{NAME}),")
_UPDATE = re.compile(
    rf"(?P<new>%{NAME}) = call (?P<type>float|double) @llvm\.fmuladd\.\w+"
    rf"\(\w+ (?P<left>\S+), \w+ (?P<right>\S+), \w+ (?P<old>%{NAME})\).*"
    rf"(?=\n  store \w+ (?P=new), ptr (?P<variable>%{NAME}),)"
)


def unfuse(unit: str) -> str:
    """Takes clang's unoptimized IR, in which every variable is still in memory."""
    return _FUNCTION.sub(lambda found: _unfuse_function(found[0]), unit)


def _unfuse_function(text: str) -> str:
    variables, sources = set(_VARIABLE.findall(text)), dict(_LOAD.findall(text))

    def split(update: re.Match[str]) -> str:
        if update["variable"] not in variables or sources.get(update["old"]) != update["variable"]:
            return update[0]
        product, type_ = f"%lo.product.{update.start()}", update["type"]
        return (
            f"{product} = fmul {type_} {update['left']}, {update['right']}\n"
            f"  {update['new']} = fadd {type_} {product}, {update['old']}"
        )

    return _UPDATE.sub(split, text)
