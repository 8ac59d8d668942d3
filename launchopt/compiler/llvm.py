"""The LLVM passes that run between our own."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from ..passes.errors import Declined
from ..passes.ir.model import Function
from ..passes.ir.parse import parse
from ..passes.ir.printer import LAYOUT, NAME, to_llvm

# Names of llvmlite's passes. "simplify" is LLVM's -O2 short of vectorizing and unrolling.
SIMPLIFY = ("simplify",)
UNROLL = ("loop_simplify", "lcssa", "loop_unroll", "simplify")
NORMALIZE = ("lower_switch", "unify_function_exit_nodes", "loop_simplify", "lcssa")
FOLD = ("sccp",)
CLEAN = ("sroa", "sccp", "aggressive_dce", "simplify_cfg")
_OPTIONS = (
    "-disable-loop-idiom-all",  # OpenCL C has no memset
    "-replexitval=never",  # closed forms need integers wider than 64 bits
    "-sink-common-insts=false",  # it makes gathers of loads that each had one address
    "-unroll-peel-max-count=0",
    "-instcombine-code-sinking=false",  # where a division stands decides how NVIDIA rounds it
)


@cache
def _machine() -> Any:
    llvm.initialize_all_targets()
    for option in _OPTIONS:
        llvm.set_option("launchopt", option)
    return llvm.Target.from_triple("spirv64-unknown-unknown").create_target_machine()


def run_passes(module: Any, passes: Sequence[str], name: str = NAME, unroll: bool = False) -> None:
    """`name` is the function that "simplify" works on."""
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = unroll
    for step in passes:
        builder = llvm.create_pass_builder(_machine(), options)  # it serves a single run
        if step == "simplify":
            builder.getFunctionPassManager().run(module.get_function(name), builder)
        else:
            manager = llvm.create_new_module_pass_manager()
            getattr(manager, f"add_{step}_pass")()
            manager.run(module, builder)


def optimize(function: Function, passes: Sequence[str]) -> Function:
    module = llvm.parse_assembly(to_llvm(function), llvm.create_context())
    module.verify()
    run_passes(module, passes)
    return parse(str(module), NAME)


def extract_kernel(units: Sequence[str], name: str, relaxed: bool = False) -> Function:
    """One kernel with its callees inlined, simplified much as its driver would have done."""
    context = llvm.create_context()
    module, *others = (
        llvm.parse_assembly(
            re.sub(r"\b(noinline|optnone) (?=.*\}$)", "", text, flags=re.M), context
        )
        for text in units
    )
    for other in others:
        module.link_in(other)
    return _extract(module, name, relaxed)


def extract_from_bitcode(bitcode: bytes, name: str) -> Function:
    text = str(llvm.parse_bitcode(bitcode, llvm.create_context()))
    text = re.sub(r' "(target|tune)-[a-z]+"="[^"]*"', "", text)  # they would stop the inliner
    return extract_kernel(
        [re.sub(r"target datalayout = .*", f'target datalayout = "{LAYOUT}"', text)], name
    )


def _extract(module: Any, name: str, relaxed: bool) -> Function:
    defined = {each.name: each for each in module.functions if not each.is_declaration}
    if name not in defined:
        raise Declined("clang does not find it in the source")
    for each in defined.values():
        if each.name != name:
            each.linkage = "internal"
            each.add_function_attribute("alwaysinline")
    run_passes(module, ["global_dead_code_eliminate", "always_inliner"])
    run_passes(module, ["simplify"], name, unroll=True)
    text = str(module)
    if not relaxed and re.search(
        r"= (\w+ )?(fadd|fsub|fmul|fdiv|call) (fast|reassoc|nnan|ninf|nsz|arcp)", text
    ):
        raise Declined(
            "its build options let the driver change float results as it likes; see LAUNCHOPT_FP"
        )
    function = parse(text, name)
    known = re.compile(r"_Z|cl:|llvm\.|__translate_sampler")
    for inst in function.insts():
        if inst.callee in defined or (inst.callee and not known.match(inst.callee)):
            raise Declined(f"it calls {inst.callee}, which cannot be inlined")
    return function
