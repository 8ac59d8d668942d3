"""Moving elements between vectors with two-operand shuffles."""

from collections.abc import Sequence

from ..ir.builder import Builder
from ..ir.model import Value


def permute(b: Builder, picks: Sequence[tuple[Value, int]]) -> Value:
    """The vector of these (source, element) pairs. Each source is as long as `picks`."""
    count = len(picks)
    first, *others = dict.fromkeys(source for source, _ in picks)
    places = [index if source is first else 0 for source, index in picks]
    if not others:
        return first if places == list(range(count)) else b.shuffle(first, first, places)
    result = first
    for other in others:
        pairs = zip(picks, places, strict=True)
        result = b.shuffle(result, other, [count + i if s is other else p for (s, i), p in pairs])
        places = list(range(count))
    return result


def rows_to_columns(b: Builder, rows: Sequence[Value]) -> list[Value]:
    """Transpose. Both counts are powers of two, and a row is no longer than a column."""
    vectors, lanes = list(rows), len(rows)
    while vectors[0].type.count < lanes:
        both = range(2 * vectors[0].type.count)
        vectors = [b.shuffle(x, y, both) for x, y in zip(vectors[::2], vectors[1::2], strict=True)]
    for _ in range(len(vectors).bit_length() - 1):
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        vectors = [b.shuffle(x, y, range(odd, 2 * lanes, 2)) for odd in (0, 1) for x, y in pairs]
    return vectors


def interleave(b: Builder, columns: Sequence[Value]) -> list[Value]:
    """The rows of `columns`, end to end, in vectors of the same width."""
    count, lanes = len(columns), columns[0].type.count
    if count & (count - 1):
        flat = [(column, lane) for lane in range(lanes) for column in columns]
        return [permute(b, flat[start : start + lanes]) for start in range(0, len(flat), lanes)]
    vectors = list(columns)
    zipped = [lane + side for lane in range(lanes) for side in (0, lanes)]
    for _ in range(count.bit_length() - 1):
        pairs = zip(vectors[: count // 2], vectors[count // 2 :], strict=True)
        halves = zipped[:lanes], zipped[lanes:]
        vectors = [b.shuffle(x, y, half) for x, y in pairs for half in halves]
    return vectors
