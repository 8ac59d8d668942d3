"""Which plan to try next: a few informed guesses, then steps away from the best so far."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf, prod

from ..compiler.summary import Traits
from ..history import Trial
from ..passes.facts import ONES, Plan, Triple, times

UNROLL = (0, 150, 600, 2400)
STEPS = (1, 4, 16, 64)
_MOST_COPIES = 64
_FEWEST_STAGED = 32  # turns of a loop
_STAGED_ROW = 512  # bytes of a tile for each work-item
_SHORT_THREAD = 200  # instructions
_MOST_CODE = 6000  # instructions times copies, beyond which drivers take seconds


@dataclass(frozen=True)
class Space:
    extent: Triple  # of the NDRange, or of the work-group if its work-items cooperate
    gpu: bool
    units: int
    cooperative: bool
    traits: Traits | None  # None if the work-items may not be regrouped
    narrow: bool = False  # a CPU whose registers hold 8 vectors of 16 floats, and not 32


def candidates(space: Space, trials: Sequence[Trial]) -> Iterator[Plan]:
    """Plans in order of promise, tried ones included. The same trials give the same order."""
    if space.traits is None:
        yield from (Plan(unroll=UNROLL[2]), Plan(), Plan(unroll=UNROLL[2], interior=True))
        return
    guesses = (_gpu_guesses if space.gpu else _cpu_guesses)(space, space.traits)
    if space.gpu and not space.cooperative:
        yield from _staged_guesses(space, space.traits)
    if space.traits.counts and not space.cooperative:
        yield _counting_guess(space, space.traits)
    first, *others = (_fitted(space, plan) for plan in guesses)
    yield first
    if space.gpu and not space.cooperative and min(space.traits.gathers):
        yield from (plan for plan in _scattered_guesses(space, space.traits) if fits(space, plan))
    yield from others
    ranked = sorted((trial for trial in trials if trial.speedup), key=lambda t: -t.speedup)
    if not ranked or ranked[0].speedup < 1.1:
        yield from (Plan(unroll=UNROLL[2]), Plan())
    if ranked:
        best, earlier = ranked[0].plan, [t.plan for t in trials[: trials.index(ranked[0])]]
        moves = list(_moves(space, space.traits, best))
        # A move that has just paid is likely to pay again.
        paid = {
            name for plan in earlier for name, to in _moves(space, space.traits, plan) if to == best
        }
        failed = _failed_moves(space, space.traits, trials, best)
        yield from (
            plan for name, plan in sorted(moves, key=lambda m: (m[0] not in paid, m[0] in failed))
        )


def _failed_moves(space: Space, traits: Traits, trials: Sequence[Trial], best: Plan) -> set[str]:
    speed = {trial.plan: trial.speedup for trial in trials}
    return {
        name
        for start in trials
        if start.plan != best
        for name, plan in _moves(space, traits, start.plan)
        if speed.get(plan, float("inf")) < start.speedup
    }


def _along(dim: int, count: int, rest: Triple = ONES) -> Triple:
    x, y, z = (count if d == dim else each for d, each in enumerate(rest))
    return x, y, z


def _axes(space: Space, traits: Traits) -> tuple[int, int | None]:
    """The dimension for the lanes, and the one along which copies share the most."""
    dims = range(len(traits.gathers))
    lane = min(dims, key=lambda d: (space.extent[d] < 8, traits.gathers[d]))
    others = [d for d in dims if d != lane and space.extent[d] > 1]
    return lane, max(others, key=traits.shared.__getitem__, default=None)


def _cpu_guesses(space: Space, traits: Traits) -> Iterator[Plan]:
    lane, other = _axes(space, traits)
    # Built-ins outweigh the gathers that unrolling spares, and take long to build many times.
    steps = 16 if traits.strided_loop and not traits.math_loops else 1
    lanes = 8 if space.narrow and steps > 1 else 16  # its rows are transposed in registers
    base = Plan(lanes, lane, unroll=UNROLL[2], interior=True, steps=steps)
    several = replace(base, copies=_along(lane, 4), steps=1)
    if other is not None and traits.loops:
        deep = traits.strided_loop
        width = 1 if deep or space.narrow else 4
        yield replace(base, copies=_along(other, 8 if deep else 4, _along(lane, width)))
        if not space.narrow:
            yield replace(base, copies=_along(other, 8, _along(lane, 2)), unroll=0, steps=1)
    elif other is not None:
        transposes = traits.gathers[lane] >= 1 and traits.gathers[other] >= 1
        if space.narrow or not transposes:
            yield replace(base, copies=_along(other, 2, _along(lane, 1 if space.narrow else 2)))
        if transposes:  # square tiles do that in registers
            side = 8 if space.narrow else 16
            yield replace(base, lanes=side, copies=_along(other, side))
    yield from (base, several) if traits.strided_loop or space.narrow else (several, base)
    if traits.gathers[lane]:
        yield replace(base, lanes=1, group=ONES, steps=1)


def _gpu_guesses(space: Space, traits: Traits) -> Iterator[Plan]:
    lane, other = _axes(space, traits)
    base = Plan(1, lane, unroll=UNROLL[2], interior=True)
    items = prod(space.extent)
    plenty = space.cooperative or items >= space.units * 2048
    # Merged, those wait for their slowest lane, and take the driver many seconds to build.
    merges = plenty and not traits.math_loops and (space.cooperative or not traits.uneven_loops)
    if merges:
        wide = replace(base, lanes=4, steps=4)
        if other is not None:
            many = traits.loops and not space.cooperative
            yield replace(wide, copies=_along(other, 8 if many else 2))
            yield replace(wide, copies=_along(other, 4))
        yield wide
    if plenty and traits.math_loops and not traits.uneven_loops:  # copies share the uniform calls
        yield replace(base, copies=_along(lane if other is None else other, 4), unroll=UNROLL[1])
    if merges:
        yield replace(base, copies=_along(lane, 4), steps=16)
    yield replace(base, steps=64 if items < space.units * 256 else 16)
    yield replace(base, steps=4)


def _staged_guesses(space: Space, traits: Traits) -> Iterator[Plan]:
    lane, other = _axes(space, traits)
    fed = {dim for feed in traits.feeds for dim in feed.dims}
    base, items = Plan(1, lane, unroll=UNROLL[2], steps=16, interior=True), prod(space.extent)
    if traits.trips < _FEWEST_STAGED or not fed:
        return
    if other is not None and fed >= {lane, other}:  # each element serves a row or a column
        square = replace(base, lanes=4, group=_along(other, 16, _along(lane, 16)), steps=4)
        plans = [
            replace(square, copies=_along(other, rows, _along(lane, columns)), stage=16)
            for columns, rows in ((2, 8), (1, 8), (1, 4), (1, 2))
        ]
        busy = [plan for plan in plans if items >= 256 * prod(plan.tile) * space.units]
        yield from busy[:2] or plans[-1:]
    elif lane in fed:
        row = sum(feed.type.size for feed in traits.feeds if feed.dims)
        turns = 1 << min(_STAGED_ROW // row or 1, traits.trips // 2).bit_length() - 1
        # Too few work-items cannot keep the memory busy, so others load for them.
        helpers = 8 if items < space.units * 256 else 2 if items < space.units * 1024 else 1
        group = _along(lane, 32 if helpers > 1 else 128)
        yield replace(base, group=group, helpers=helpers, stage=max(turns * helpers // 8, 4))


def _scattered_guesses(space: Space, traits: Traits) -> Iterator[Plan]:
    """Groups whose threads lie close together, and so use more of each sector that they fetch."""
    lane, other = _axes(space, traits)
    base = Plan(1, lane, unroll=UNROLL[2], steps=4, interior=True)
    if other is None:
        yield from [replace(base, group=_along(lane, 1024))] * traits.loops
        return
    square = replace(base, copies=_along(other, 4), group=_along(other, 16, _along(lane, 8)))
    if not traits.loops:
        yield replace(square, lanes=4)
    yield replace(square, copies=_along(lane, 4))


def _counting_guess(space: Space, traits: Traits) -> Plan:
    lane, _ = _axes(space, traits)
    plan = Plan(4 if space.gpu else 16, lane, unroll=UNROLL[2], interior=True, counters=True)
    return _fitted(space, replace(plan, copies=_along(lane, 4 if space.gpu else 1)))


def _fitted(space: Space, plan: Plan) -> Plan:
    """A guess, cut down to the NDRange and to the code that builds quickly, with its group."""
    assert space.traits

    def excess(plan: Plan, dim: int) -> bool:
        if space.cooperative:
            return space.extent[dim] % plan.tile[dim] > 0
        return plan.tile[dim] >= 2 * space.extent[dim]

    for dim in range(3):
        while plan.copies[dim] > 1 and excess(plan, dim):
            plan = replace(plan, copies=_along(dim, plan.copies[dim] // 2, plan.copies))
    while plan.lanes > 1 and excess(plan, plan.lane_dim):
        plan = replace(plan, lanes=plan.lanes // 2)
    while prod(plan.copies) > 1 and not _affordable(space, space.traits, plan, 2):
        dim = plan.copies.index(max(plan.copies))
        plan = replace(plan, copies=_along(dim, plan.copies[dim] // 2, plan.copies))
    return plan if space.cooperative else replace(plan, group=_group(space, space.traits, plan))


def _tiles(space: Space, covered: Triple) -> Triple:
    x, y, z = (-(-size // part) for size, part in zip(space.extent, covered, strict=True))
    return x, y, z


def _affordable(space: Space, traits: Traits, plan: Plan, margin: int = 1) -> bool:
    busy = space.cooperative or prod(_tiles(space, plan.tile)) >= space.units * margin
    copies = prod(plan.tile if space.gpu else plan.copies)
    return (
        busy
        and copies <= _MOST_COPIES * (1 + space.gpu)
        and copies * traits.size * margin <= _MOST_CODE
    )


def _group(space: Space, traits: Traits, plan: Plan) -> Triple:
    """On a GPU, enough threads. On a CPU, enough work to hide the cost of starting a group."""
    group, tiles = ONES, _tiles(space, plan.tile)
    wanted = 20_000 / (traits.work * prod(plan.copies))
    if space.gpu:  # small groups of short threads end faster than the GPU starts them
        wanted = 256 if traits.work * prod(plan.tile) < _SHORT_THREAD else 128
    if plan.counters:  # the more updates a group gathers, the less its counters cost
        wanted = 1024 if space.gpu else inf
    if space.gpu:
        wanted = max(32, min(wanted, prod(tiles) // (2 * space.units)))
    longest, fewest = (1 << 20, 4) if plan.counters else (1 << 10, 32)
    for dim in sorted(range(3), key=lambda d: d != plan.lane_dim):
        flat = space.gpu and prod(tiles) > tiles[dim] and dim == plan.lane_dim
        while prod(group) < wanted and group[dim] < min(tiles[dim], 32 if flat else longest):
            if (
                not space.gpu
                and prod(_tiles(space, times(plan.tile, group))) < fewest * space.units
            ):
                break
            group = _along(dim, group[dim] * 2, group)
    return group


def _neighbours(values: tuple[int, ...], now: int) -> Iterator[tuple[str, int]]:
    yield from (("more", value) for value in values[values.index(now) + 1 :][:1])
    yield from (("less", value) for value in values[: values.index(now)][-1:])


def fits(space: Space, plan: Plan) -> bool:
    """Whether it suits the NDRange and the device, and builds quickly."""
    assert space.traits
    within = all(
        size % part == 0 if space.cooperative else part < 2 * size
        for size, part in zip(space.extent, times(plan.tile, plan.group or ONES), strict=True)
    )
    threads = prod(plan.group or ONES) * plan.helpers
    usable = not space.gpu or plan.group is None or 16 <= threads <= 1024
    return within and usable and _affordable(space, space.traits, plan)


def _moves(space: Space, traits: Traits, plan: Plan) -> Iterator[tuple[str, Plan]]:
    for name, moved in _changes(space, traits, plan):
        if moved.regroups and not moved.group:  # from a plan that only binds
            moved = moved if space.cooperative else _fitted(space, moved)
        if moved != plan and fits(space, moved):
            yield name, moved


def _changes(space: Space, traits: Traits, plan: Plan) -> Iterator[tuple[str, Plan]]:
    dims = [d for d in range(3) if space.extent[d] > 1]
    group = plan.group

    def doubled(sizes: Triple, more: int | None, less: int | None, by: int = 2) -> Triple:
        x, y, z = (
            n * by if d == more else max(n // by, 1) if d == less else n
            for d, n in enumerate(sizes)
        )
        return x, y, z

    def retiled(more: int | None, less: int | None) -> Plan:
        kept = group if space.gpu or group is None else doubled(group, None, more)
        return replace(plan, copies=doubled(plan.copies, more, less), group=kept)

    for way, by in (("more", 2), ("less", 0.5)) if plan.stage else ():
        yield f"{way} staged", replace(plan, stage=int(plan.stage * by) or 1)
        if plan.helpers > 1:
            yield f"{way} helpers", replace(plan, helpers=int(plan.helpers * by))
    for dim in dims:
        yield f"more copies {dim}", retiled(dim, None)
    if traits.loops:
        for way, steps in _neighbours(STEPS, plan.steps):
            yield f"{way} steps", replace(plan, steps=steps)
    for dim in dims:
        yield f"fewer copies {dim}", retiled(None, dim)
    pairs = [(more, less) for more in (*dims, None) for less in (*dims, None) if more != less]
    for more, less in pairs if group and not space.cooperative else ():
        if space.gpu or None in (more, less):
            yield (
                f"group {more} {less}",
                replace(plan, group=doubled(group or ONES, more, less, 2 if space.gpu else 4)),
            )
    if traits.loops:
        for way, unroll in _neighbours(UNROLL, plan.unroll):
            yield f"{way} unrolling", replace(plan, unroll=unroll)
    for more, less in pairs:
        if more is not None and less is not None and plan.copies[less] > 1:
            yield f"copies {more} {less}", retiled(more, less)
    if not plan.stage:
        yield "interior", replace(plan, interior=not plan.interior)
    for lanes in (plan.lanes // 2 or 1, min(2 * plan.lanes, 16), 4, 1) if space.gpu else (16, 8, 1):
        yield f"lanes {lanes}", replace(plan, lanes=lanes)
    for dim in dims if plan.lanes > 1 else ():
        yield f"lanes along {dim}", _fitted(space, replace(plan, lane_dim=dim))
