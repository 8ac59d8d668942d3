"""The process that holds LLVM. It reads one request, and writes one answer, as JSON."""

import gc
import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from ..codec import decode, encode
from ..passes.errors import Declined
from ..settings import log
from . import regions, toolchain
from .body import Origin, Separation
from .extract import extract
from .hooks import Hooks
from .kernels import write_kernel
from .lone import find_rounds
from .loops import Found, find_loops, outline
from .module import Module
from .plan import Body, CompileError, Form, Loop, Plan, Signature, Site, Sources
from .signatures import signatures
from .sums import unfuse

_WAITING = "the threads of its region wait for each other through memory"


def _reason(error: Exception) -> str:
    if not isinstance(error, Declined):  # a fault of ours costs one kernel, and not the program
        log.debug("cannot make a kernel", exc_info=True)
        return f"launchopt cannot translate it ({type(error).__name__})"
    return str(error)


def _separate(
    module: Module, loops: list[Found], reasons: dict[Found, str], whole: bool
) -> dict[Found, tuple[Body, list[Origin], int]]:
    outlined, found = {}, {}
    for number, loop in enumerate(loops):
        try:
            if loop not in reasons:
                outlined[loop] = (name := f"lo.body.{number}"), *outline(loop, name)
        except Exception as error:
            reasons[loop] = _reason(error)
    try:
        text = extract(module, {name: body for name, body, _ in outlined.values()})
    except RuntimeError as error:
        reasons.update(dict.fromkeys(outlined, _reason(error)))
        return {}
    for loop, (name, _, taken) in outlined.items():
        try:
            found[loop] = Separation(loop, text, name, taken, whole).run()
        except Exception as error:
            reasons[loop] = _reason(error)
    return found


def _names(loops: list[Found]) -> list[str]:
    names: list[str] = []
    for loop in loops:
        function = re.sub(r"\W", "_", loop.routine.name[1:].split(".")[0], flags=re.ASCII)
        name = f"{function}_{loop.line}"
        names.append(f"{name}_{len(names)}" if name in names else name)
    return names


def _keeps_pointers(module: Module, functions: tuple[Signature, ...]) -> bool:
    """It would need somewhere to put one: a global, a result, or an argument of any type."""
    kept = any(
        re.search(r"\bptr\b|^\S*%|\] ?%| x %", each.rest)
        for each in module.variables.values()
        if not each.constant and "external" not in each.linkage
    )
    opaque = (a.dtype[:1] == "V" for each in functions for a in each.arguments)
    results = (each.result and each.result.pointer for each in functions)
    return kept or any(opaque) or any(results)


def build(sources: Sources) -> tuple[Plan, bytes]:
    module = Module([unfuse(toolchain.to_ir(file, sources.options)) for file in sources.files])
    if sources.whole and "@main" not in module.routines:
        raise CompileError("the program has no `main`")
    loops = find_loops(module)
    found = regions.find_regions(module, loops)
    reasons = {loop: _WAITING for region in found if regions.waits(region) for loop in region.loops}
    if obstacle := regions.obstacle(module):
        reasons = dict.fromkeys(loops, obstacle)
    bodies, names = _separate(module, loops, reasons, sources.whole), _names(loops)
    hooks, sites = Hooks(module), list[Site]()
    for region in found:
        if numbers := tuple(loops.index(loop) for loop in region.loops if loop in bodies):
            solo = regions.is_solo(module, region, bodies)
            hooks.region(region, len(sites), solo)
            sites.append(Site(f"{region.file}:{region.line}", numbers, True, solo))
    for number, loop in enumerate(loops):
        if loop not in bodies:
            hooks.count(loop, number)
            continue
        hooks.loop(loop, number, -1 if loop.routine.outlined else len(sites), *bodies[loop][1:])
        if not loop.routine.outlined:
            sites.append(Site(f"{loop.file}:{loop.line}", (number,), False, True))
    for number, round_ in enumerate(find_rounds(module, bodies)):
        hooks.round(round_, number, [loops.index(loop) for loop in round_.loops])
    described = (
        Loop(
            name,
            loop.file,
            loop.line,
            bodies[loop][0] if loop in bodies else None,
            reasons.get(loop),
        )
        for name, loop in zip(names, loops, strict=True)
    )
    typed = (
        toolchain.to_ir(file, sources.options, True) for file in sources.files if not sources.whole
    )
    functions = tuple(each for text in typed for each in signatures(text))
    plan = Plan(tuple(described), tuple(sites), functions, _keeps_pointers(module, functions))
    with tempfile.TemporaryDirectory(prefix="launchopt-") as folder:
        return plan, toolchain.link(
            hooks.text(len(loops), len(sites)), sources.libraries, Path(folder)
        )


def _kernel(loop: Loop, form: Form) -> dict[str, Any]:
    try:
        return {"kernel": encode(write_kernel(loop, form))}
    except Exception as error:
        return {"reason": _reason(error)}


def _answer(request: dict[str, Any]) -> Any:
    if "kernels" in request:
        return [
            _kernel(decode(Loop, loop), decode(Form, form)) for loop, form in request["kernels"]
        ]
    try:
        plan, library = build(decode(Sources, request["sources"]))
    except CompileError as error:
        return {"error": str(error)}
    return {"plan": encode(plan), "library": library.hex()}


if __name__ == "__main__":
    gc.disable()  # the IR is many small objects, and this process is short
    sys.setrecursionlimit(20_000)
    json.dump(_answer(json.load(sys.stdin)), sys.stdout)
