"""Binds the integers that a kernel reads from small tables and decides things by."""

from collections.abc import Mapping
from typing import NamedTuple

from .analysis.memory import written
from .analysis.relevance import deciding
from .ir.builder import Builder
from .ir.model import TRUE, Const, Function, Inst, Param, Value, const, number

LARGEST_TABLE = 4096  # bytes
_MOST_CELLS = 64


class Cell(NamedTuple):
    """Its `value` is the user's data."""

    table: str
    offset: int
    align: int
    value: Const


def bind_cells(function: Function, tables: Mapping[str, bytes]) -> list[Cell]:
    """`tables` gives the contents of some arguments. The result is right where `all_match`."""
    outputs, decides = written(function), deciding(function)
    cells: dict[Value, Cell] = {}
    for load in function.insts():
        if load.op != "load" or load.type.kind != "int" or load.flags or load not in decides:
            continue
        table, offset = load.args[0], 0
        while isinstance(table, Inst) and table.op == "offset":
            if (index := number(table.args[1])) is None:
                break
            offset += index * table.detail
            table = table.args[0]
        if not isinstance(table, Param) or not table.noalias or table in outputs:
            continue
        data = tables.get(table.name, b"")[offset : offset + load.type.size]
        if offset >= 0 and len(data) == load.type.size and len(cells) < _MOST_CELLS:
            value = const(load.type, int.from_bytes(data, "little"))
            cells[load] = Cell(table.name, offset, load.align, value)
    function.substitute({load: cell.value for load, cell in cells.items()})
    return list(dict.fromkeys(cells.values()))


def all_match(b: Builder, cells: list[Cell], params: Mapping[str, Value]) -> Value:
    """The launch must see to it that the tables are as long as `lengths` says."""
    match: Value = TRUE
    for cell in cells:
        found = b.load(cell.value.type, b.offset(params[cell.table], cell.offset), cell.align)
        match = b.binary("and", match, b.compare("eq", found, cell.value))
    return match


def lengths(cells: list[Cell]) -> tuple[tuple[int, int], ...]:
    """Argument indices, with the bytes that the check reads up to."""
    ends = sorted((int(cell.table[1:]), cell.offset + cell.value.type.size) for cell in cells)
    return tuple(dict(ends).items())
