"""The C types of a file's functions, from clang's debugging information."""

import re

from .plan import Argument, Signature

_KINDS = dict(
    float="f",
    complex_float="c",
    signed="i",
    signed_char="i",
    unsigned="u",
    unsigned_char="u",
    boolean="b",
)


def signatures(text: str) -> list[Signature]:
    nodes = dict(re.findall(r"^(!\d+) = (?:distinct )?(.*)", text, re.M))

    def field(node: str, name: str) -> str:
        found = re.search(rf'\b{name}: "?([^,")]+)', nodes.get(node, ""))
        return found[1] if found else ""

    def describe(node: str, name: str) -> Argument:
        pointers, constant = 0, False
        while base := field(node, "baseType").replace("null", ""):
            pointers += field(node, "tag") == "DW_TAG_pointer_type"
            constant |= bool(pointers) and field(node, "tag") == "DW_TAG_const_type"
            node = base
        if field(node, "tag") == "DW_TAG_pointer_type":
            return Argument(name, "" if pointers else "V", True, constant)
        kind, size = _KINDS.get(field(node, "encoding")[7:]), int(field(node, "size") or 0) // 8
        if field(node, "tag") == "DW_TAG_structure_type" and pointers == 1:
            return Argument(name, f"V{size or ''}", True, constant)
        usable = kind and pointers < 2 and (size <= 8 or kind == "c") and (pointers or kind != "c")
        return Argument(name, f"{kind}{size}" if usable else "", bool(pointers), constant)

    names = {
        (field(node, "scope"), int(field(node, "arg"))): field(node, "name")
        for node, line in nodes.items()
        if line.startswith("!DILocalVariable") and field(node, "arg")
    }
    found = []
    for name, node in re.findall(
        r"^define (?!internal|available).*?@(\w+)\(.*!dbg (!\d+)", text, re.M
    ):
        result, *params = re.findall(r"!\d+|null", nodes[field(field(node, "type"), "types")]) or [
            "null"
        ]
        described = (
            describe(each, names.get((node, i), "...")) for i, each in enumerate(params, 1)
        )
        found.append(
            Signature(name, None if result == "null" else describe(result, ""), tuple(described))
        )
    return found
