"""The loads and stores of one block, for merged work-items.

Accesses with one base and one index form a stream, and differ only by a constant displacement,
whether they come from different instructions or different copies. Equal ones are loaded once,
and neighbours are moved together. A GPU thread has no lanes of its own, so there the lanes are
just further displacements.
"""

from collections import defaultdict
from dataclasses import dataclass
from math import gcd

from ..addresses import address_of
from ..analysis.memory import may_alias
from ..analysis.shapes import LANES
from ..facts import SMALL_BUFFER, Target
from ..ir.builtins import Effect, effect
from ..ir.model import FALSE, TRUE, Block, Global, Inst, Value, const
from ..ir.types import I32, I64, VOID, Type, vector
from . import shuffles, words
from .values import FIRST, Copy, Mask, Values, project
from .window import Window

_GPU_ACCESS = 16  # bytes that one instruction moves
_DENSE_STEP = 8  # up to this many elements apart, whole vectors and shuffles beat a gather


@dataclass(frozen=True)
class Stream:
    base: Value
    index: Value
    copy: Copy
    type: Type
    align: int
    era: int  # how many writes that may touch it came earlier in the block


class Memory:
    def __init__(self, values: Values, target: Target, block: Block, mask: Mask) -> None:
        self.values, self.b, self.shapes = values, values.b, values.shapes
        self.gpu, self.mask, self.lanes = target.gpu, mask, values.lanes
        self.places: dict[Inst, list[tuple[Copy, Stream, int]]] = {}
        self.wanted: dict[Stream, set[int]] = defaultdict(set)
        self.loaded: dict[tuple[Stream, int], Value] = {}
        self.masked: dict[tuple[Stream, int, Value], Value] = {}
        self.spans: dict[tuple[Stream, int], Value] = {}
        self.elements: dict[Stream, dict[int, Value]] = {}
        self.pending: dict[Stream, dict[int, Value]] = {}
        written: dict[Value | None, int] = defaultdict(int)
        for inst in block.insts:
            if inst.op in ("load", "store"):
                base = address_of(inst.args[-1]).base
                era = sum(n for each, n in written.items() if not each or may_alias(each, base))
                self._locate(inst, era if inst.op == "load" else 0)
                written[base] += inst.op == "store"
            elif effect(inst) not in (Effect.NONE, Effect.READS):
                written[None] += 1

    def _locate(self, inst: Inst, era: int) -> None:
        address = address_of(inst.args[-1])
        type_ = (inst if inst.op == "load" else inst.args[0]).type
        steps, scrambled = self.shapes[address.index], self.values.scrambled(address.index)
        self.places[inst] = []
        for copy in self.values.copies(self.shapes.varying(inst)):
            at = project(copy, scrambled)
            stream = Stream(
                address.base, address.index, at, type_, min(inst.align, type_.size), era
            )
            shift = address.constant + sum(i * (s or 0) for i, s in zip(copy, steps, strict=False))
            self.places[inst].append((copy, stream, shift))
            if inst.op == "load":
                self.wanted[stream].add(shift)

    def access(self, inst: Inst) -> None:
        axes, values = self.shapes.varying(inst), self.values
        for copy, stream, shift in self.places[inst]:
            self.flush(stream, inst.op == "store")
            needed = values.needed(self.mask, axes, copy)
            if inst.op == "store":
                self._store(stream, shift, values.get(inst.args[0], copy, LANES in axes), needed)
            elif needed != TRUE:
                values.define(inst, copy, self._load_masked(stream, shift, needed))
            else:
                if (stream, shift) not in self.loaded:
                    self._load_with_neighbours(stream, shift)
                values.define(inst, copy, self.loaded[stream, shift])

    # Addresses

    def _step(self, stream: Stream) -> int | None:
        return self.shapes[stream.index][LANES]

    def _base(self, stream: Stream) -> Value:
        return self.values.get(stream.base, FIRST, wide=False)

    def _indices(self, stream: Stream, shift: int) -> Value:
        return self.b.binary("add", self.values.get(stream.index, stream.copy, True), shift)

    def _pointer(self, stream: Stream, shift: int, lane: int = 0) -> Value:
        b, step = self.b, self._step(stream)
        index = self.values.get(stream.index, stream.copy, wide=step is None)
        index, shift = (
            (b.extract(index, lane), shift) if step is None else (index, shift + lane * step)
        )
        if abs(shift) >= SMALL_BUFFER:  # the index alone may have wrapped
            index, shift = b.binary("add", index, shift), 0
        return b.offset(self._base(stream), b.binary("add", b.resize(index, I64), shift))

    def _align(self, stream: Stream, shift: int, every_lane: bool = False) -> int:
        residues = self.shapes.first_residues if stream.copy == FIRST else self.shapes.residues
        modulus, remainder = residues[stream.index]
        step = self._step(stream)
        if step is None:  # only the factors of the index say anything about the other lanes
            form = self.shapes.integers.form(stream.index)
            modulus, remainder = gcd(*form.terms.values()), form.constant
        known = gcd(getattr(stream.base, "align", 1), modulus, remainder + shift)
        return max(stream.align, gcd(known, step or 0) if every_lane else known)

    def _run(self, stream: Stream, shift: int, shifts: set[int]) -> list[int]:
        """The displacements around `shift` that one access of each lane can cover."""
        size, start = stream.type.size, shift
        most = _GPU_ACCESS // size if self.gpu else self.lanes
        while start - size in shifts and shift - start < size * (most - 1):
            start -= size
        for first in range(start, shift + 1, size):
            count = min(most, 16, self._align(stream, first) // size if self.gpu else most)
            while count > 1 and not shifts.issuperset(range(first, first + count * size, size)):
                count //= 2
            if count > 1 and shift < first + count * size:
                return list(range(first, first + count * size, size))
        return [shift]

    # Loads

    def _load_with_neighbours(self, stream: Stream, shift: int) -> None:
        b, step, size = self.b, self._step(stream), stream.type.size
        if self.gpu and step is not None:
            parts = [self._load_element(stream, at) for at in self._each_lane(stream, shift)]
            self.loaded[stream, shift] = words.join(b, parts)
            return
        if step in (0, size):
            run = [shift]
        elif step and step % size == 0 and abs(step) <= size * _DENSE_STEP:
            self.loaded[stream, shift] = self._load_dense(stream, shift)
            return
        else:
            run = self._run(stream, shift, self.wanted[stream])
        self.wanted[stream].difference_update(run)
        if len(run) == 1:
            self.loaded[stream, shift] = self._load_one(stream, shift, TRUE)
            return
        type_, align = vector(stream.type, len(run)), self._align(stream, run[0], True)
        lanes = range(self.lanes)
        rows = [b.load(type_, self._pointer(stream, run[0], lane), align) for lane in lanes]
        if self.gpu:
            columns = [b.pack(column) for column in zip(*map(b.split, rows), strict=True)]
        else:
            columns = shuffles.rows_to_columns(b, rows)
        self.loaded.update(zip(((stream, each) for each in run), columns, strict=True))

    def _each_lane(self, stream: Stream, shift: int) -> list[int]:
        step = self._step(stream)
        return [shift + lane * step for lane in range(self.lanes)] if step else [shift]

    def _load_element(self, stream: Stream, shift: int) -> Value:
        if stream not in self.elements:
            shifts = self.wanted[stream]
            self.wanted[stream] = {at for each in shifts for at in self._each_lane(stream, each)}
            self.elements[stream] = {}
        if shift not in self.elements[stream]:
            run = self._run(stream, shift, self.wanted[stream])
            self.wanted[stream].difference_update(run)
            place = self._pointer(stream, run[0]), self._align(stream, run[0])
            found = words.load(self.b, stream.type, len(run), *place)
            self.elements[stream].update(zip(run, found, strict=True))
        return self.elements[stream][shift]

    def _load_masked(self, stream: Stream, shift: int, needed: Value) -> Value:
        """Scattered records are loaded whole: inactive lanes repeat an active lane's address."""
        b, size = self.b, stream.type.size
        key = stream, shift, needed
        if key in self.masked:
            return self.masked[key]
        # Copies that share a stream have masks of their own, and so do not vouch for each other.
        alone = all(self.shapes[stream.index][axis] in (0, None) for axis in range(LANES))
        scattered = self._step(stream) not in (0, size) and needed.type.kind == "vector"
        run = self._run(stream, shift, self.wanted[stream]) if alone and scattered else []
        if len(run) < 4 or self.gpu:  # fewer fields are quicker to gather
            return self._load_one(stream, shift, needed)
        indices = self._indices(stream, run[0])

        def records() -> list[Value]:
            lowest = const(indices.type, 1 << indices.type.scalar.bits - 1)
            chosen = b.select(needed, indices, lowest)
            for distance in (1 << n for n in range(self.lanes.bit_length() - 1)):
                others = b.shuffle(chosen, chosen, (lane ^ distance for lane in range(self.lanes)))
                chosen = b.call("llvm.smax", indices.type, chosen, others)
            places = b.split(b.select(needed, indices, chosen))
            type_ = vector(stream.type, len(run))
            rows = [b.load(type_, b.offset(self._base(stream), at), stream.align) for at in places]
            return shuffles.rows_to_columns(b, rows)

        nothing = [const(vector(stream.type, self.lanes), 0)] * len(run)
        columns = b.choose(self.values.across("or", needed), records, lambda: nothing)
        self.masked.update(
            ((stream, at, needed), column) for at, column in zip(run, columns, strict=True)
        )
        return self.masked[key]

    def _load_dense(self, stream: Stream, shift: int) -> Value:
        """Bytes between two addresses that the kernel reads are in bounds too."""
        step, size = self._step(stream) or 0, stream.type.size
        origin, width = min(self.wanted[stream]), size * self.lanes
        record = (shift - origin) // abs(step)
        fields = [each for each in self.wanted[stream] if (each - origin) // abs(step) == record]
        fields = [each for each in fields if (each - shift) % size == 0]
        reach = step * (self.lanes - 1)
        low, high = min(fields) + min(reach, 0), max(fields) + max(reach, 0) + size
        picks = []
        for lane in range(self.lanes):
            place = shift + lane * step
            start = min(place - (place - low) % width, high - width)
            if (stream, start) not in self.spans:
                type_, pointer = vector(stream.type, self.lanes), self._pointer(stream, start)
                self.spans[stream, start] = self.b.load(type_, pointer, stream.align)
            picks.append((self.spans[stream, start], (place - start) // size))
        return shuffles.permute(self.b, picks)

    def _load_one(self, stream: Stream, shift: int, needed: Value) -> Value:
        b, step = self.b, self._step(stream)
        type_ = stream.type if step == 0 else vector(stream.type, self.lanes)
        if step in (0, stream.type.size):
            pointer, align = self._pointer(stream, shift), self._align(stream, shift)
            if needed == TRUE:
                return b.load(type_, pointer, align)
            return b.call("lo.masked.load", type_, pointer, needed, const(I32, align))
        indices = self._indices(stream, shift)

        def gather() -> list[Value]:
            return [b.call("lo.gather", type_, *self._scattered(stream, indices, needed))]

        fitting = stream.align == stream.type.size == 4 and self.lanes >= 8 and not self.gpu
        room = stream.base.size if isinstance(stream.base, Global) else 0
        # A tile is about as wide as the lanes, so a clamp in it always takes effect.
        tiled = room >= 4 and step is None and not self.shapes.follows_data(stream.index)
        if fitting and (tiled or self.shapes.is_resampled(stream.index)):
            window = Window(b, indices)
            safe = window.within(room) if tiled else needed
            fits = self.values.across("and", b.binary("and", window.fits, self._wide(safe)))
            return b.choose(fits, lambda: [window.load(type_, self._base(stream))], gather)[0]
        return b.choose(
            self._happens_to_be_contiguous(stream, indices, needed),
            lambda: [b.load(type_, self._pointer(stream, shift), stream.align)],
            gather,
        )[0]

    def _scattered(self, stream: Stream, indices: Value, needed: Value) -> list[Value]:
        return [self._base(stream), indices, self._wide(needed), const(I32, stream.align)]

    def _wide(self, needed: Value) -> Value:
        return needed if needed.type.kind == "vector" else self.b.splat(needed, self.lanes)

    def _happens_to_be_contiguous(self, stream: Stream, indices: Value, needed: Value) -> Value:
        """Clamped, wrapped and divided ids mostly are, and the test costs less than a gather."""
        b = self.b
        if self.gpu or self._step(stream) is not None or self.shapes.follows_data(stream.index):
            return FALSE
        first = b.splat(b.extract(indices, 0), self.lanes)
        expected = b.binary("add", first, self.values.ramp(indices.type.scalar, stream.type.size))
        agree = b.binary("and", b.compare("eq", indices, expected), self._wide(needed))
        return self.values.across("and", agree)

    # Stores

    def _store(self, stream: Stream, shift: int, value: Value, needed: Value) -> None:
        step, size = self._step(stream), stream.type.size
        shared = step == 0 and value.type.kind == "vector"  # the last lane's value stays
        if needed != TRUE or shared or (step in (0, size) and not self.gpu):
            self.flush(stream)
            self._store_one(stream, shift, value, needed)
            return
        parts = self.b.split(value) if self.gpu and step else [value]
        for at, part in zip(self._each_lane(stream, shift), parts, strict=False):
            waiting = self.pending.get(stream, {})
            if any(other in waiting for other in range(at - size + 1, at + size) if other != at):
                self.flush()
            self.pending.setdefault(stream, {})[at] = part

    def flush(self, before: Stream | None = None, storing: bool = False) -> None:
        """Emit the held stores that must precede an access to `before`, or all of them."""
        for stream in list(self.pending):
            if before is None or (
                may_alias(stream.base, before.base) and not (storing and stream == before)
            ):
                waiting = self.pending.pop(stream)
                while waiting:
                    self._store_with_neighbours(stream, waiting)

    def _store_with_neighbours(self, stream: Stream, waiting: dict[int, Value]) -> None:
        b, step, size, shift = self.b, self._step(stream), stream.type.size, min(waiting)
        record = range(shift, shift + (step or 0), size)
        if not self.gpu and step == len(record) * size and waiting.keys() >= set(record) != set():
            vectors = shuffles.interleave(b, [waiting.pop(each) for each in record])
            for index, value in enumerate(vectors):
                b.store(value, self._pointer(stream, shift + index * value.type.size), stream.align)
            return
        run = self._run(stream, shift, set(waiting))
        columns = [waiting.pop(each) for each in run]
        if len(run) == 1:
            self._store_one(stream, shift, columns[0], TRUE)
            return
        if self.gpu:
            for lane, parts in enumerate(zip(*map(b.split, columns), strict=True)):
                words.store(
                    b, parts, self._pointer(stream, shift, lane), self._align(stream, shift)
                )
            return
        starts, vectors = range(0, self.lanes, len(run)), shuffles.interleave(b, columns)
        rows = [b.shuffle(v, v, range(at, at + len(run))) for v in vectors for at in starts]
        for lane, row in enumerate(rows):
            b.store(row, self._pointer(stream, shift, lane), self._align(stream, shift, True))

    def _store_one(self, stream: Stream, shift: int, value: Value, needed: Value) -> None:
        b, wide = self.b, value.type.kind == "vector"
        if not wide or self._step(stream) == stream.type.size:
            pointer, align = self._pointer(stream, shift), self._align(stream, shift)
            if needed == TRUE:
                b.store(value, pointer, align)
            else:
                b.call("lo.masked.store", VOID, pointer, needed, const(I32, align), value)
            return
        indices = self._indices(stream, shift)
        b.either(
            self._happens_to_be_contiguous(stream, indices, needed),
            lambda: b.store(value, self._pointer(stream, shift), stream.align),
            lambda: b.call("lo.scatter", VOID, *self._scattered(stream, indices, needed), value),
        )
