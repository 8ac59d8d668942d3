"""Takes the bodies of loops out of the program, with their callees inlined."""

import re
from collections.abc import Mapping

import llvmlite.binding as llvm

from ..compiler.llvm import run_passes
from .module import GLOBAL, Module, callee, definition

EXIT, ATOMIC = "omp.exit", "omp.atomic."
# Unlike LLVM's other passes, these leave loops and subscripts as they were written.
TIDY = ("sroa", "sccp", "simplify_cfg", "aggressive_dce")
_ENDING = re.compile(r"@(_?exit|_Exit|abort|__assert_fail)\(")
_UPDATE = re.compile(r"= atomicrmw (\w+) (ptr .*), (\w+) (\S+) monotonic.*")
_EXCHANGE = re.compile(r"(%\S+) = cmpxchg (ptr .*), (\w+) (\S+), \w+ (\S+) monotonic.*")


def extract(module: Module, bodies: Mapping[str, str]) -> str:
    """A module of the functions in `bodies`, in which every global is only declared."""
    wanted = {name for body in bodies.values() for name in GLOBAL.findall(body)}
    called = module.called_from(wanted)
    texts = [*bodies.values()]
    for routine in called:
        head = re.sub(
            r"^define ((internal|dso_local|available_externally|weak) )*", "", routine.head
        )
        head = f"define internal {head[: head.rindex(')') + 1]} alwaysinline {{"
        texts.append(routine.text().replace(routine.head, head, 1))
    needed: set[str] = set()
    code = "\n".join(_for_device(text, needed) for text in texts)
    others = [
        f"declare void {name}()" for name in module.routines if module.routines[name] not in called
    ]
    variables = [
        definition(each) if each.constant else f"{each.name} = external global i8"
        for each in module.variables.values()
    ]
    text = "\n".join([*module.others, *variables, *others, *sorted(needed), code])
    parsed = llvm.parse_assembly(text, llvm.create_context())
    run_passes(parsed, ["always_inliner", *TIDY, *TIDY])
    return str(parsed)


def _for_device(text: str, declarations: set[str]) -> str:
    """Spell as calls what the IR model lacks: atomics, and the end of the program."""

    def atomic(op: str, type_: str, *operands: str) -> str:
        name, types = f"@{ATOMIC}{op}.{type_}", ", ".join(["ptr", *[type_] * (len(operands) - 1)])
        declarations.add(f"declare {type_} {name}({types})")
        return f"= call {type_} {name}({f', {type_} '.join(operands)})"

    text = re.sub(r" (noinline|alwaysinline)\b(?! \{)", "", text)
    text = re.sub(
        r"call .*@llvm.threadlocal.address.*(@\S+)\).*", r"getelementptr i8, ptr \1, i64 0", text
    )
    text = re.sub(r"(call \w+) \([^()]*\.\.\.\) @", r"\1 @", text)  # calls with no prototype
    text = _UPDATE.sub(lambda m: atomic(m[1], m[3], m[2], m[4]), text)
    for whole in list(_EXCHANGE.finditer(text)):
        name, place, type_, old, new = whole.groups()
        text = text.replace(whole[0], f"{name} {atomic('cmpxchg', type_, place, old, new)}")
        member = f"extractvalue {{ {type_}, i1 }} {name}, "
        text = text.replace(member + "0", f"add {type_} {name}, 0")
        text = text.replace(member + "1", f"icmp eq {type_} {name}, {old}")
    # A stale first guess only sends the exchange round again.
    text = re.sub(r"load atomic (.*) monotonic(.*\n  br label %atomic_cont)", r"load \1\2", text)
    text = re.sub(r"store atomic (.*) monotonic", r"store volatile \1", text)
    blocks = re.split(r"(?m)^(?=\S+:$)", text)
    for index, block in enumerate(blocks):
        lines = block.split("\n")
        if "  unreachable" in lines and any(
            callee(line) and _ENDING.search(line) for line in lines
        ):
            declarations.add(f"declare void @{EXIT}()")
            kept = lines[lines.index("  unreachable") :]
            blocks[index] = "\n".join([lines[0], f"  call void @{EXIT}()", *kept])
    return "".join(blocks)
