"""Adds the calls to the support code, and lays out the globals that a device may hold."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ..passes.errors import Declined
from .body import Origin
from .calls import libm_name
from .lone import Round
from .loops import Found
from .module import GLOBAL, NAME, Module, Point, Routine, arguments, callee, definition, operand
from .plan import COUNT, FIRST, MISSED, OWN_WORDS, PAGE
from .regions import Region

_ALLOCATORS = """malloc calloc realloc reallocarray free aligned_alloc posix_memalign
    getline getdelim malloc_usable_size""".split()
_NO_SYSTEM_CALL = re.compile(r"@(llvm\.|__kmpc_|omp_|mem|str|lo[._])")
_SUPPORT = """declare void @lo_enter(i32, i32)
declare void @lo_leave(i32)
declare i32 @lo_wants(i32, i32)
declare i32 @lo_launch(i32, ptr, i32)
declare i32 @lo_share(i32, ptr, i64, i64)
declare void @lo_barrier(ptr)
declare void @lo_rejoin(ptr)
declare void @lo_survived(i32)
declare void @lo_touch(ptr)
declare i64 @lo_peek(ptr, i64, ptr)
declare i64 @lo_hash(ptr, i64)"""


class Hooks:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.before: dict[tuple[Routine, Point], list[str]] = defaultdict(list)
        self.after: dict[tuple[Routine, Point], list[str]] = defaultdict(list)
        self.extra = [_SUPPORT]

    def region(self, region: Region, site: int, solo: bool) -> None:
        place = region.routine, region.fork
        self.before[place].append(f"call void @lo_enter(i32 {site}, i32 {solo:d})")
        self.after[place].append(f"call void @lo_leave(i32 {site})")

    def count(self, loop: Found, number: int) -> None:
        """For a loop with no kernel, which the report still lists."""
        self.before[loop.routine, loop.start].append(f"call i32 @lo_wants(i32 {number}, i32 -1)")

    def loop(
        self, loop: Found, number: int, site: int, origins: Sequence[Origin], compared: int
    ) -> None:
        """If the kernel ran, the loop goes on with no iterations."""
        routine, type_, name = loop.routine, loop.type, f"%lo.{number}"
        line, before = routine.at(loop.start), self.before[routine, loop.start]
        given = arguments(line)
        if loop.static:
            bounds, flag, asking = given[4:6], given[3], loop.start
        else:
            bounds = [f"ptr {name}.low", f"ptr {name}.high"]
            entry = self.before[routine, Point(routine.entry.block, 0)]
            entry += (f"{operand(bound)} = alloca {type_}" for bound in bounds)
            before += (
                f"store {value}, {bound}" for value, bound in zip(given[3:5], bounds, strict=True)
            )
            later = routine.lines(routine.reachable(routine.targets[loop.start.block]))
            asking, call = next((p, text) for p, text in later if "@__kmpc_dispatch_next" in text)
            flag = arguments(call)[2]
        helper = _Helper(self.module, loop, origins)
        self.extra.append(helper.text(number, site, compared))
        passed = ", ".join([*bounds, *(f"{o.type} {o.name}" for o in helper.operands)])
        before.append(f"{name} = call i32 @lo.loop.{number}({passed})")
        if not loop.static:
            before += (f"{operand(bound)}.now = load {type_}, {bound}" for bound in bounds)
            given[3:5] = (f"{type_} {operand(bound)}.now" for bound in bounds)
            routine.blocks[loop.start.block][loop.start.index] = (
                f"  call void {callee(line)}({', '.join(given)})"
            )
        self.after[routine, asking] += [  # the first thread ran the last iteration
            f"{name}.ran = icmp eq i32 {name}, 1",
            f"{name}.was = load i32, {flag}",
            f"{name}.is = select i1 {name}.ran, i32 1, i32 {name}.was",
            f"store i32 {name}.is, {flag}",
        ]
        self.after[routine, loop.end].append(f"call void @lo_survived(i32 {name})")
        if site >= 0:
            self.after[routine, loop.end].append(f"call void @lo_leave(i32 {site})")

    def round(self, round_: Round, number: int, numbers: Sequence[int]) -> None:
        routine, state = round_.routine, f"%lo.round.{number}"
        entry = self.before[routine, Point(routine.entry.block, 0)]
        entry += f"{state} = alloca i32", f"store i32 0, ptr {state}"
        for point in round_.barriers:
            routine.blocks[point.block][point.index] = f"  call void @lo_barrier(ptr {state})"
        for point in round_.exits:  # ahead of any other hook there
            self.before[routine, point].insert(0, f"call void @lo_rejoin(ptr {state})")
        for loop, each in zip(round_.loops, numbers, strict=True):
            self._share(loop, each, state)

    def _share(self, loop: Found, number: int, state: str) -> None:
        """Overrules the runtime's share of a short loop, with all of it or with none."""
        name, type_, place = f"%lo.share.{number}", loop.type, (loop.routine, loop.start)
        flag, low, high = arguments(loop.routine.at(loop.start))[3:6]
        length = sum(len(loop.routine.blocks[block]) for block in loop.blocks)
        self.before[place] += [
            f"{name}.low = load {type_}, {low}",
            f"{name}.high = load {type_}, {high}",
            f"{name}.steps = sub {type_} {name}.high, {name}.low",
            f"{name}.n = {'bitcast' if type_ == 'i64' else 'zext'} {type_} {name}.steps to i64",
            f"{name} = call i32 @lo_share(i32 {number}, ptr {state}, i64 {name}.n, i64 {length})",
            f"{name}.usual = icmp eq i32 {name}, 0",
            f"{name}.all = icmp eq i32 {name}, 1",
        ]
        shares = (
            ("i32", flag, "1", "0"),
            (type_, low, f"{name}.low", "1"),
            (type_, high, f"{name}.high", "0"),
        )
        for index, (kind, variable, whole, empty) in enumerate(shares):
            value = f"{name}.{index}"
            self.after[place] += [
                f"{value}.was = load {kind}, {variable}",
                f"{value}.lone = select i1 {name}.all, {kind} {whole}, {kind} {empty}",
                f"{value} = select i1 {name}.usual, {kind} {value}.was, {kind} {value}.lone",
                f"store {kind} {value}, {variable}",
            ]

    def text(self, loops: int, sites: int) -> str:
        module, variables = self.module, self._variables(bool(sites))
        for routine in module.routines.values():
            for point, line in routine.lines() if sites else ():
                self.before[routine, point] += self._touches(line)
            for name, block in routine.blocks.items():
                places = ((routine, Point(name, index)) for index in range(len(block)))
                block[:] = [
                    line
                    for place, old in zip(places, block, strict=True)
                    for line in (*self.before.get(place, ()), old, *self.after.get(place, ()))
                ]
        self.extra += [
            f"@lo_sites = global [{sites + 1} x [3 x i64]] zeroinitializer",
            f"@lo_loops = global [{loops + 1} x [3 x i64]] zeroinitializer",
        ]
        # The command ends the process itself, ahead of the dynamic loader's turn.
        listed = module.variables.get("@llvm.global_dtors")
        calls = [f"call void {name}()" for name in GLOBAL.findall(listed.rest if listed else "")]
        self.extra += ["define void @lo_destruct() {", *calls[::-1], "ret void", "}"]
        text = module.text(self.extra, variables)
        ours = [name for name in _ALLOCATORS if f"@{name}" in module.declared and sites]
        if not ours:
            return text
        lines = (
            line
            if re.match(r'@.* c"', line)
            else re.sub(rf"@({'|'.join(ours)})(?![\w.$])", r"@lo_\1", line)
            for line in text.split("\n")
        )
        return "\n".join(lines)

    def _touches(self, line: str) -> list[str]:
        name = callee(line)
        if name not in self.module.declared or _NO_SYSTEM_CALL.match(name):
            return []
        if libm_name(name[1:]) or name[1:] in _ALLOCATORS:
            return []
        pointers = (
            re.search(rf"(getelementptr .*|[@%]{NAME})$", a)
            for a in arguments(line)
            if a[:4] == "ptr "
        )
        return [
            f"call void @lo_touch(ptr {p[0]})"
            for p in pointers
            if p and not p[0].startswith("@.str")
        ]

    def _variables(self, paged: bool) -> list[str]:
        """Each array gets pages of its own. The table lists what a pointer may point into."""
        lines, rows = [], []
        for index, variable in enumerate(self.module.variables.values()):
            name, linkage = variable.name, variable.linkage
            try:
                type_ = self.module.type(variable.rest)
            except ValueError, IndexError, Declined:
                type_ = None
            special = (
                "external" in linkage or variable.threadprivate or "section" in variable.rest[-200:]
            )
            if (
                not paged
                or special
                or type_ is None
                or name.startswith(("@llvm.", "@."))
                or name[1].isdigit()
            ):
                lines.append(definition(variable))
                continue
            exact, pages = f"ptr {name}, i64 {type_.size}", "ptr null, i64 0"
            align = re.search(r", align (\d+)", variable.rest)
            if variable.constant or not type_.members or not align or int(align[1]) > 256:
                lines.append(definition(variable))
                if not type_.members and "internal" in linkage and not self._address_is_taken(name):
                    continue
            else:
                value = variable.rest[: align.start()]
                declared = _leading_type(value)
                # Arrays that start at the same place in a page compete for the same cache sets.
                ahead = 256 * (1 + index * 7 % 15)
                behind = -(ahead + type_.size + 1) % PAGE + 1
                pads = f"[{ahead} x i8]", f"[{behind} x i8]"
                members = f"<{{ {pads[0]} zeroinitializer, {value}, {pads[1]} zeroinitializer }}>"
                store = f"@lo.pages.{index}"
                whole = f"<{{ {pads[0]}, {declared}, {pads[1]} }}>"
                lines.append(f"{store} = internal global {whole} {members}, align {PAGE}")
                visible = "internal" if "internal" in linkage else "dso_local"
                place = f"getelementptr (i8, ptr {store}, i64 {ahead})"
                lines.append(f"{name} = {visible} alias {declared}, {place}")
                pages = f"ptr {store}, i64 {ahead + type_.size + behind}"
            rows.append(f"{{ {exact}, {pages} }}")
        row = "{ ptr, i64, ptr, i64 }"
        table = ", ".join(f"{row} {each}" for each in [*rows, "zeroinitializer"])
        return [*lines, f"@lo_globals = global [{len(rows) + 1} x {row}] [{table}]"]

    def _address_is_taken(self, name: str) -> bool:
        """Listing any other scalar would keep it out of registers."""
        if any(name in GLOBAL.findall(each.rest) for each in self.module.variables.values()):
            return True
        return any(
            f", ptr {name}, align" not in routine.at(point)
            for routine in self.module.routines.values()
            for point in routine.mentions.get(name, ())
        )


def _leading_type(text: str) -> str:
    depth = 0
    for index, char in enumerate(text):
        depth += (char in "[{<") - (char in "]}>")
        if char == " " and not depth:
            return text[:index]
    return text


class _Helper:
    """The function that gathers a loop's words. Once inlined, it leaves scalars in registers."""

    def __init__(self, module: Module, loop: Found, origins: Sequence[Origin]) -> None:
        self.module, self.loop = module, loop
        self.operands: list[Origin] = []
        self.lines: list[str] = []
        self.allocas: list[str] = []
        self.back: list[str] = []
        self.values: dict[Origin, str] = {}
        self.size = OWN_WORDS + len(origins)
        for index, origin in enumerate(origins, OWN_WORDS):
            value = self.value(origin)
            self.lines.append(f"store {origin.type} {value}, ptr {self.word(index)}")

    def emit(self, text: str) -> str:
        self.lines.append(f"%t{len(self.lines)} = {text}")
        return f"%t{len(self.lines) - 1}"

    def word(self, index: int) -> str:
        return self.emit(f"getelementptr i64, ptr %words, i64 {index}")

    def value(self, origin: Origin) -> str:
        if origin not in self.values:
            self.values[origin] = self.compute(origin)
        return self.values[origin]

    def compute(self, origin: Origin) -> str:
        if origin.parent is None:
            if origin.kind == "call":
                return self.emit(f"call i32 {origin.name}()")
            if origin.name[0] == "%":
                self.operands.append(origin)
                return f"%a{len(self.operands) - 1}"
            if origin.private:
                return self.emit(f"call ptr @llvm.threadlocal.address.p0(ptr {origin.name})")
            return origin.name
        parent = self.value(origin.parent)
        if origin.kind == "hash":
            return self.emit(f"call i64 @lo_hash(ptr {parent}, i64 {origin.parent.size})")
        if origin.kind == "copy":
            self.allocas.append(f"{(copy := f'%c{len(self.allocas)}')} = alloca i64")
            type_ = f"i{8 * origin.size}"
            self.lines.append(
                f"store {type_} {self.emit(f'load {type_}, ptr {parent}')}, ptr {copy}"
            )
            self.back += [
                f"{copy}.new = load {type_}, ptr {copy}",
                f"store {type_} {copy}.new, ptr {parent}",
            ]
            return copy
        place = self.emit(f"getelementptr i8, ptr {parent}, i64 {origin.offset}")
        if origin.kind == "peek":
            word = self.emit(
                f"call i64 @lo_peek(ptr {place}, i64 {origin.type.size}, ptr {self.word(MISSED)})"
            )
            self.lines.append(f"store i64 {word}, ptr %peeked")
            place = "%peeked"
        return self.emit(f"load {origin.type}, ptr {place}, align 1")

    def text(self, number: int, site: int, compared: int) -> str:
        type_, gathering = self.loop.type, "\n".join(self.lines)
        params = "".join(f", {origin.type} %a{i}" for i, origin in enumerate(self.operands))
        widen = "bitcast" if type_ == "i64" else "zext" if self.loop.unsigned else "sext"
        allocas, back = "\n".join(self.allocas), "\n".join(self.back)
        return f"""
define internal i32 @lo.loop.{number}(ptr %low, ptr %high{params}) alwaysinline {{
entry:
%words = alloca [{self.size} x i64]
%peeked = alloca i64
{allocas}
%wanted = call i32 @lo_wants(i32 {number}, i32 {site})
%tried = icmp ne i32 %wanted, 0
br i1 %tried, label %gather, label %host, !prof !{{!"branch_weights", i32 1, i32 2000}}
gather:
store [{self.size} x i64] zeroinitializer, ptr %words
%from = load {type_}, ptr %low
%to = load {type_}, ptr %high
%first = {widen} {type_} %from to i64
%last = {widen} {type_} %to to i64
%steps = sub i64 %last, %first
%count = add i64 %steps, 1
%first.word = getelementptr i64, ptr %words, i64 {FIRST}
%count.word = getelementptr i64, ptr %words, i64 {COUNT}
store i64 %first, ptr %first.word
store i64 %count, ptr %count.word
{gathering}
%outcome = call i32 @lo_launch(i32 {number}, ptr %words, i32 {compared})
%refused = icmp eq i32 %outcome, 0
br i1 %refused, label %host, label %done
done:
{back}
%failed = icmp eq i32 %outcome, 2
%again = load {type_}, ptr %first.word
%new.low = select i1 %failed, {type_} %again, {type_} 1
%new.high = select i1 %failed, {type_} %again, {type_} 0
store {type_} %new.low, ptr %low
store {type_} %new.high, ptr %high
ret i32 %outcome
host:
ret i32 0
}}"""
