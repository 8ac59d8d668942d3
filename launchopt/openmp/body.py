"""Makes one iteration independent of the host's variables.

Each iteration acts as a thread of its own, whose private variables start as the first thread's.
That is right as long as nothing reads what such a thread leaves, except by a reduction.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..compiler.llvm import optimize
from ..passes.analysis.memory import all_accesses, written
from ..passes.errors import Declined
from ..passes.ir.builder import Builder
from ..passes.ir.model import Inst, Param, Value, number
from ..passes.ir.parse import parse
from ..passes.ir.printer import to_llvm
from ..passes.ir.rewrite import backward_slice, remove_unused, rewrite, roots
from ..passes.ir.types import I32, I64, PRIVATE, Type, integer, pointer
from ..passes.lower_builtins import lower_builtins
from . import calls
from .extract import EXIT, TIDY
from .loops import Found
from .module import GLOBAL
from .plan import MISSED, OWN_WORDS, Body, Memory, Result

POINTER = pointer(PRIVATE)
_LARGEST_PRIVATE = 1024  # bytes; a larger array of a work-item's goes to global memory
_LONGEST_REDUCTION = 32
_MOST_INSTRUCTIONS = 50_000


@dataclass(frozen=True)
class Origin:
    """How the host gets a word."""

    kind: str  # operand, load, peek (a load that may fail), copy, hash, or call
    type: Type
    name: str = ""  # an operand of the routine, a global, or a callee
    parent: Origin | None = None
    offset: int = 0
    size: int = 0  # of the variable that it points to, if it does
    private: bool = False
    scalar: bool = False

    @property
    def label(self) -> str:
        """The variable's name, without what clang adds to it."""
        return (
            self.parent.label
            if self.parent
            else re.sub(r"^(\w+\.(?!\d|addr))?|\.addr|\.\d+$", "", self.name[1:])
        )


def tops(address: Value, depth: int = 0) -> set[tuple[Value, int]]:
    """The pointers that `address` comes from, and through how many loads."""
    if depth > 4:
        raise Declined("it follows a chain of pointers")
    found = set()
    for root in roots(address):
        if isinstance(root, Inst) and root.op == "load":
            found |= tops(root.args[0], depth + 1)
        elif isinstance(root, Inst) and root.op != "alloca":
            raise Declined("it makes a pointer from a number")
        else:
            found.add((root, depth))
    return found


def _dtype(type_: Type, unsigned: bool = False) -> str:
    if type_.kind not in ("int", "float"):
        raise Declined("it leaves a pointer or a vector for the code after it")
    return f"{'f' if type_.kind == 'float' else 'u' if unsigned else 'i'}{type_.size}"


def _place(address: Value) -> tuple[Value, int]:
    """`address` as a value plus a constant."""
    offset = 0
    while (
        isinstance(address, Inst)
        and address.op == "offset"
        and (n := number(address.args[1])) is not None
    ):
        offset += n * address.detail
        address = address.args[0]
    return address, offset


class Separation:
    def __init__(
        self, loop: Found, text: str, name: str, taken: Sequence[str], whole: bool
    ) -> None:
        self.loop, self.whole = loop, whole
        start = text.index(f"define void @{name}(")
        own = text[start : text.index("\n}", start) + 2]
        if own.count("\n") > _MOST_INSTRUCTIONS:
            raise Declined(f"it has more than {_MOST_INSTRUCTIONS:,} instructions")
        calls.require_known_calls(own)
        self.origins: dict[str, Origin] = {}
        self.results: list[tuple[Origin | None, Result]] = []
        self.scratch: list[int] = []
        self.peeks: set[tuple[Origin, int]] = set()
        self.inherited: dict[str, Origin] = {}  # what written variables held ahead of the loop
        self.summed: set[Origin] = set()
        self.carries = False
        variables = loop.module.variables
        mentioned = [each for each in dict.fromkeys(GLOBAL.findall(own)) if each in variables]
        given = {each: Param(POINTER, f"g{index}") for index, each in enumerate(mentioned)}
        self.function = parse(text, name, given)
        self.function.params[0].name = "iteration"
        self.function.params += given.values()
        for param, operand in zip(self.function.params[1:], [*taken, *given], strict=True):
            param.name = f"v{len(self.origins)}"
            self.origins[param.name] = self._describe(operand, param)

    def _describe(self, name: str, param: Param) -> Origin:
        loop, origin = self.loop, Origin("operand", param.type, name)
        variable = loop.module.variables.get(name)
        if text := variable.rest if variable else loop.allocation(name):
            type_ = loop.module.type(text)
            private = variable is None or variable.threadprivate
            scalar = type_.kind in ("int", "float", "pointer")
            return replace(origin, size=type_.size, private=private, scalar=scalar)
        # clang gives an array of variable length the size of one element.
        users = calls.users_of(self.function)[param]
        size = loop.captured_size(name)
        if "%vla" in loop.routine.head and any(user.op not in ("load", "store") for user in users):
            return origin
        return replace(origin, size=size, scalar=0 < size <= 8)

    def run(self) -> tuple[Body, list[Origin], int]:
        """The body, each word's origin, and how many words must agree between threads."""
        calls.lower_calls(self.function)
        lower_builtins(self.function)
        rewrite(self.function, self._lower)
        self._repeat(lambda: self._scalars(private=True))
        calls.lower_criticals(self.function)
        self._repeat(lambda: self._scalars(private=False))
        self._repeat(self._arrays)
        if any(i.op == "store" and i.args[0].type is POINTER for i in self.function.insts()):
            raise Declined("it stores a pointer")
        while self._preload():
            pass
        self._check_inherited()
        for inst in list(self.function.insts()):
            if inst.op == "alloca" and inst.detail > _LARGEST_PRIVATE:
                self.function.substitute({inst: self._param(f"s{len(self.scratch)}")})
                self.scratch.append(inst.detail)
        remove_unused(self.function)
        return self._finish()

    def _repeat(self, step: Callable[[], bool]) -> None:
        while step():
            self.function = optimize(self.function, TIDY)

    def _param(self, name: str, type_: Type = POINTER) -> Param:
        self.function.params.append(Param(type_, name))
        return self.function.params[-1]

    def _word(self, origin: Origin) -> Param:
        for param in self.function.params:
            if self.origins.get(param.name) == origin:
                return param
        self.origins[name := f"v{len(self.origins)}"] = origin
        return self._param(name, origin.type)

    def _result(self, origin: Origin | None, op: str, dtype: str, count: int = 1) -> Param:
        if origin and origin.scalar:  # passing its own address would keep it out of registers
            origin = Origin("copy", POINTER, parent=origin, size=origin.size, private=True)
        self.results.append((origin, Result(MISSED, op, dtype, count)))
        return self._param(f"r{len(self.results) - 1}")

    def _lower(self, b: Builder, inst: Inst) -> Value | None:
        if inst.callee in calls.TEAM_QUERIES:
            return self._word(Origin("call", I32, f"@{inst.callee}"))
        if inst.callee != EXIT:
            return None
        flag = self.function.param("r0") if self.results else self._result(None, "exit", "i8")
        b.store(b.resize(self.function.params[0], I64), flag)
        return inst

    def _variables(self) -> Iterator[tuple[Param, Origin]]:
        """Those that the loop writes."""
        changed = written(self.function)
        for param in list(self.function.params):
            if param in changed and (origin := self.origins.get(param.name)) and origin.size:
                yield param, origin

    def _entry(self) -> Builder:
        """A builder of code that runs first. The caller ends it with a jump to `blocks[1]`."""
        builder = Builder(self.function)
        self.function.blocks.insert(0, self.function.blocks.pop())
        old = self.function.blocks[1]
        builder.block.insts = [inst for inst in old.insts if inst.op == "alloca"]
        old.insts = [inst for inst in old.insts if inst.op != "alloca"]
        return builder

    def _is_live(self, origin: Origin) -> bool:
        if origin.name[0] == "@":
            return self.loop.global_is_read_later(origin.name, self.whole)
        return not origin.private or bool(self.loop.readers(origin.name, origin.scalar))

    def _require_contained(self, origin: Origin) -> None:
        if origin.name[0] == "%" and self.loop.escapes(origin.name):
            raise Declined(f"it changes the private `{origin.label}`, whose address is taken")

    def _sums(self, param: Param) -> list[calls.Sum]:
        """The updates of a variable, if the loop does nothing else with it."""
        touching = [each for each in all_accesses(self.function) if param in roots(each.address)]
        found = calls.sums(
            self.function, [each.inst for each in touching if each.inst.op == "load"]
        )
        plain = all(roots(each.address) == {param} for each in touching)
        return found if plain and 2 * len(found) == len(touching) else []

    def _scalars(self, private: bool) -> bool:
        users, changed = calls.users_of(self.function), False
        for param, origin in list(self._variables()):
            uses = users[param]
            types = {(use if use.op == "load" else use.args[0]).type for use in uses}
            direct = all(
                use.op in ("load", "store") and param not in use.args[:-1] and not use.flags
                for use in uses
            )
            if not (origin.scalar and direct and origin.private == private and len(types) == 1):
                continue
            (type_,) = types
            if type_.size != origin.size:
                continue
            live = self._is_live(origin)
            op = self.loop.reductions.get(origin.name)
            if private and (op := op or ("add" if live and self._sums(param) else None)):
                total = self._result(origin, op.removeprefix("u"), _dtype(type_, op[0] == "u"))
                self.function.substitute({param: total})
            elif private or not live or any(use.op == "load" for use in uses):
                self._promote(param, origin, type_, live)
            else:
                continue
            changed = True
        return changed

    def _promote(self, param: Param, origin: Origin, type_: Type, live: bool) -> None:
        """A shared variable that each iteration sets before reading it was meant to be private."""
        if origin.private:
            self._require_contained(origin)
        entry = self._entry()
        cell, before = (
            entry.alloca(type_.size, type_.align),
            self._word(Origin("load", type_, parent=origin)),
        )
        self.inherited[before.name] = origin
        entry.store(before, cell)
        entry.jump(self.function.blocks[1])
        if not live:
            self.function.substitute({param: cell})
            return
        last = self._result(origin, "last", _dtype(type_)) if origin.private else None

        def visit(b: Builder, inst: Inst) -> Value | None:
            if inst.op == "ret" and last:
                b.store(b.load(type_, cell), last)
            if inst.op == "store" and inst.args[1] is param and not last:
                b.append(inst.copy(inst.args))
            inst.args = [cell if arg is param else arg for arg in inst.args]
            return None

        rewrite(self.function, visit)

    def _check_inherited(self) -> None:
        remove_unused(self.function)
        users = calls.users_of(self.function)
        lasts = [
            self.function.param(f"r{i}") for i, (_, r) in enumerate(self.results) if r.op == "last"
        ]
        left = backward_slice(user.args[0] for last in lasts for user in users[last])
        for name, origin in self.inherited.items():
            if not users[before := self.function.param(name)]:
                continue
            self.carries = True
            if not origin.private:
                raise Declined(f"its threads race on the shared `{self._name(origin)}`")
            if before in left or self._is_live(origin):
                raise Declined(f"each thread carries `{origin.label}` through its iterations")

    def _arrays(self) -> bool:
        for param, origin in self._variables():
            if not origin.private or origin in self.summed:
                continue
            self._require_contained(origin)
            if updates := self._sums(param):
                types = {each.load.type for each in updates}
                count = origin.size // (type_ := updates[0].load.type).size
                members = self._members(origin)
                if len(types) == 1 and members == {type_} and count <= _LONGEST_REDUCTION:
                    self.function.substitute(
                        {param: self._result(origin, "add", _dtype(type_), count)}
                    )
                else:
                    calls.make_atomic(self.function, updates)
                    self.summed.add(origin)
            else:
                self._privatize(param, origin)
            return True
        return False

    def _members(self, origin: Origin) -> set[Type]:
        variable = self.loop.module.variables.get(origin.name)
        types = {
            self.loop.module.type(
                variable.rest if variable else self.loop.allocation(origin.name) or ""
            )
        }
        while any(each.members for each in types):
            types = {member for each in types for member in each.members or [each]}
        return types

    def _privatize(self, param: Param, origin: Origin) -> None:
        loop, local = self.loop, origin.name[0] == "%"
        if self._is_live(origin):
            # Other loops may use it as scratch too, unless iterations leave each a part of it.
            places = (a.address for a in all_accesses(self.function) if param in roots(a.address))
            parted = self.function.params[0] in backward_slice(places)
            if parted or not local or not all(map(loop.loop_at, loop.readers(origin.name, False))):
                raise Declined(f"each thread keeps `{origin.label}` for use after the loop")
        self.carries = True
        entry, first = self._entry(), self.function.blocks[1]
        copy = entry.alloca(origin.size, 16)
        self.function.substitute({param: copy})
        if not local or loop.earlier(origin.name):
            unit = integer(
                8 * min(origin.size & -origin.size, *(t.size for t in self._members(origin)), 8)
            )
            with entry.repeat(origin.size // unit.size) as index:
                value = entry.load(unit, entry.offset(param, index, unit.size))
                entry.store(value, entry.offset(copy, index, unit.size))
        entry.jump(first)

    def _preload(self) -> bool:
        """The host reads what has one address and one value for the whole loop."""
        changed, found = written(self.function), dict[Value, Value]()
        for inst in self.function.insts():
            if inst.op != "load" or inst.type.kind == "vector":
                continue
            base, offset = _place(inst.args[0])
            origin = self.origins.get(base.name) if isinstance(base, Param) else None
            if origin is None or base in changed:
                continue
            inside = 0 <= offset <= origin.size - inst.type.size
            if not (origin.scalar or origin.private):
                self.peeks.add((origin, offset))
            found[inst] = self._word(
                Origin("load" if inside else "peek", inst.type, "", origin, offset)
            )
        self.function.substitute(found)
        remove_unused(self.function)
        return bool(found)

    def _finish(self) -> tuple[Body, list[Origin], int]:
        function, users = self.function, calls.users_of(self.function)
        params = {
            p: self.origins[p.name] for p in function.params if p.name in self.origins and users[p]
        }
        depths, changed = dict.fromkeys(params, 0), {param: set[int]() for param in params}
        for access in all_accesses(function):
            for top, depth in tops(access.address):
                if depth and top not in params:
                    raise Declined("it stores a pointer")
                if isinstance(top, Param) and top in params:
                    depths[top] = max(depths[top], depth)
                    changed[top] |= {depth} if access.writes else set()
        for inst in function.insts():
            if inst.op == "ptrtoint" or (inst.op == "icmp" and inst.args[0].type is POINTER):
                sources = {root for arg in inst.args for root in roots(arg)}
                if (
                    inst.op == "ptrtoint"
                    or len(sources) > 1
                    or any(depth for _, depth in tops(inst.args[0]))
                ):
                    raise Declined("it compares pointers, or uses one as a number")
        contents = [o for o in params.values() if o.private and o not in self.summed]
        wanted = [*params.values(), *(Origin("hash", I64, parent=o) for o in contents)]
        wanted += sorted({origin for origin, _ in self.peeks}, key=repr)
        wanted += [origin for origin, _ in self.results if origin]
        origins = sorted(dict.fromkeys(wanted), key=lambda origin: origin.private)
        word = {origin: index for index, origin in enumerate(origins, OWN_WORDS)}
        function.params = [p for p in function.params if p in params or p.name not in self.origins]
        for param, origin in params.items():
            param.name = f"w{word[origin]}"
        body = Body(
            text=to_llvm(function),
            sizes=(8,) * OWN_WORDS + tuple(origin.type.size for origin in origins),
            memory=tuple(
                Memory(
                    word[o], self._name(o), tuple(sorted(changed[p])), o.size, o.private, depths[p]
                )
                for p, o in params.items()
                if o.type is POINTER
            ),
            results=tuple(replace(r, word=word[o]) if o else r for o, r in self.results),
            scratch=tuple(self.scratch),
            peeks=tuple(sorted((word[origin], offset) for origin, offset in self.peeks)),
            carries=self.carries,
        )
        return body, origins, OWN_WORDS + sum(not origin.private for origin in origins)

    def _name(self, origin: Origin) -> str:
        while origin.parent:
            origin = origin.parent
        point = self.loop.routine.definitions.get(origin.name)
        loaded = re.search(r"load ptr, ptr (%\S+),", self.loop.routine.at(point)) if point else None
        return (replace(origin, name=loaded[1]) if loaded else origin).label
