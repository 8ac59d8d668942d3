"""What the compiler tells the process that runs the program."""

from dataclasses import dataclass

# A launch is a row of 64-bit words. These come ahead of a loop's own.
FIRST, COUNT, MISSED, OWN_WORDS = range(4)
PAGE = 4096
LARGEST_GROUP = 128

# A sum of products of symbols. `w3` is a word, `t2` counts the iterations of a loop from 0,
# `q1` is a quotient, `d4` is how far a pointer lies past the first into its object, and
# `x4` is unknown.
Polynomial = tuple[tuple[tuple[str, ...], int], ...]


class CompileError(Exception):
    """The program cannot be built. The text is clang's or the linker's own."""


@dataclass(frozen=True)
class Sources:
    files: tuple[str, ...]
    options: tuple[str, ...] = ()  # for the preprocessor
    libraries: tuple[str, ...] = ()  # for the linker
    whole: bool = True  # a program with `main`, and not functions for Python to call


@dataclass(frozen=True)
class Memory:
    """A pointer that the kernel follows."""

    word: int
    name: str
    written: tuple[int, ...]  # after how many loads of pointers
    size: int = 0  # if it points to the start of a variable
    private: bool = False  # that variable is the thread's own
    depth: int = 0  # how many levels of pointers the kernel loads through it


@dataclass(frozen=True)
class Result:
    """A variable that the work-items reduce, or that keeps the last iteration's value.

    That of `exit` is the number of an iteration that ends the program.
    """

    word: int  # its address
    op: str  # add, mul, min, max, and, or, xor, land, lor, last, or exit
    dtype: str
    count: int = 1


@dataclass(frozen=True)
class Body:
    """One iteration of a loop, as a function of the words."""

    text: str  # LLVM IR
    sizes: tuple[int, ...]  # the bytes that count in each word
    memory: tuple[Memory, ...]
    results: tuple[Result, ...]
    scratch: tuple[int, ...]  # the sizes of arrays of which each work-item needs its own
    peeks: tuple[tuple[int, int], ...]  # a word and an offset, where the host reads for the kernel
    carries: bool  # on one thread, an iteration could see what the one before it left


@dataclass(frozen=True)
class Loop:
    name: str
    file: str
    line: int
    body: Body | None
    reason: str | None


@dataclass(frozen=True)
class Site:
    """Where a choice is made: a parallel region, or a loop that is outside any."""

    name: str
    loops: tuple[int, ...]
    region: bool
    solo: bool  # one thread does all that the team would


@dataclass(frozen=True)
class Argument:
    name: str
    dtype: str  # empty where numpy has no such type
    pointer: bool
    constant: bool = False


@dataclass(frozen=True)
class Signature:
    name: str
    result: Argument | None
    arguments: tuple[Argument, ...]


@dataclass(frozen=True)
class Plan:
    loops: tuple[Loop, ...]
    sites: tuple[Site, ...]
    functions: tuple[Signature, ...]
    keeps_pointers: bool  # one that a call is given may outlast the call


@dataclass(frozen=True)
class Row:
    """The part of an array that lies between the accesses of neighbouring work-items."""

    size: int
    unit: int  # of each access


@dataclass(frozen=True)
class Form:
    """What a kernel is written for."""

    gpu: bool
    # For each pointer, the first that lies in the same object and the first that equals it.
    aliases: tuple[tuple[int, int], ...]
    once: bool  # the NDRange covers every loop that it shares out, so none needs to stride
    transposed: tuple[tuple[int, Row], ...] = ()  # the words whose arrays planes.py has turned


@dataclass(frozen=True)
class Counter:
    """A loop runs `span / step` times, rounded up."""

    span: Polynomial
    step: Polynomial


@dataclass(frozen=True)
class Overlap:
    """Two accesses meet if `difference` can fall within one of `windows`.

    The second access's counters are spelled `u`. With `pair`, those two counters must differ.
    """

    difference: Polynomial
    windows: tuple[tuple[int, int], ...]
    pair: tuple[str, ...]


@dataclass(frozen=True)
class Axis:
    """Loops that one dimension of the NDRange may share out, if no accesses meet."""

    counters: tuple[int, ...]
    # The accesses of each pair are apart if any of its overlaps is impossible. None: no proof.
    pairs: tuple[tuple[Overlap, ...], ...] | None


@dataclass(frozen=True)
class Cost:
    """What runs once for each combination of `counters`."""

    counters: tuple[int, ...]
    operations: int
    accesses: int
    coalesced: int
    contended: int


@dataclass(frozen=True)
class Nest:
    counters: tuple[Counter, ...]  # the first is the work-sharing loop's
    quotients: tuple[tuple[Polynomial, Polynomial], ...]
    axes: tuple[Axis, ...]  # in the order of the NDRange
    costs: tuple[Cost, ...]
    # For a word that is a pointer, some offsets at which it is used.
    offsets: tuple[tuple[int, tuple[Polynomial, ...]], ...]
    rows: tuple[tuple[int, Row], ...]  # the words whose arrays would coalesce if transposed


@dataclass(frozen=True)
class Kernel:
    source: str
    params: tuple[str, ...]  # `w3` is a word, `b3` its buffer and `o3` its offset in that
    nest: Nest
    scratch: int  # bytes of global memory for each work-item
