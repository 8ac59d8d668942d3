"""OpenCL C to LLVM IR, with the macros that the user's driver would define."""

import importlib.util
import math
import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..passes.errors import Declined, Postponed
from ..program import Unit

_PRELUDE = Path(__file__).with_name("prelude.h")
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:if|ifdef|ifndef|elif)\b(.*(?:\\\r?\n.*)*)", re.M)
_RESERVED = re.compile(r"\b(?:__[A-Z]\w+|cl_[a-z]+_\w+|CL_VERSION\w+|CLK_\w+|FP_[A-Z0-9_]+)")
_OURS = re.compile(
    r"defined$|__(FILE|LINE|DATE|TIME|COUNTER|VA_ARGS|VA_OPT|FUNCTION|ATOMIC_\w+)_*$|__has_|__is_"
    r"|FP_CONTRACT|CLK_(ADDRESS|FILTER|NORMALIZED|\w+_FENCE)|cl_mem_fence_flags"
)
_NOT_LITERAL = re.compile(r"(?<![\w.])[A-Za-z_]")
_FLAGS = re.compile(r"-[DU]|-cl-(single-prec|finite|unsafe|fast-rel|no-signed|mad-en|kernel-arg)")
_CONSTANTS = dict(
    E=math.e, LOG2E=math.log2(math.e), LOG10E=math.log10(math.e), LN2=math.log(2),
    LN10=math.log(10), PI=math.pi, PI_2=math.pi / 2, PI_4=math.pi / 4, SQRT2=math.sqrt(2),
    SQRT1_2=math.sqrt(0.5),
) | {"1_PI": 1 / math.pi, "2_PI": 2 / math.pi, "2_SQRTPI": 2 / math.sqrt(math.pi)}  # fmt: skip
_TYPES = "char uchar short ushort int uint long ulong half float double".split()
_FEATURES = """cl_khr_fp64 cl_khr_fp16 __opencl_c_fp64 __opencl_c_int64 __opencl_c_images
    __opencl_c_read_write_images __opencl_c_3d_image_writes
    cl_khr_3d_image_writes __opencl_c_generic_address_space
    __opencl_c_program_scope_global_variables cl_khr_global_int32_base_atomics
    cl_khr_global_int32_extended_atomics cl_khr_local_int32_base_atomics
    cl_khr_local_int32_extended_atomics cl_khr_int64_base_atomics
    cl_khr_int64_extended_atomics cl_khr_subgroups __opencl_c_subgroups
    cl_intel_subgroups __opencl_c_atomic_order_acq_rel
    __opencl_c_atomic_order_seq_cst __opencl_c_atomic_scope_device
    __opencl_c_work_group_collective_functions""".split()


def command(configured: Path | None) -> list[str]:
    """How to start clang: the user's, or the one in the ziglang wheel."""
    if configured is None:
        spec = importlib.util.find_spec("ziglang")
        if spec is None or spec.origin is None:
            raise Postponed("clang is missing: install ziglang, or set LAUNCHOPT_CLANG")
        configured = Path(spec.origin).with_name("zig")
    return [str(configured), *["clang"] * configured.name.startswith("zig")]


def macros_to_ask(unit: Unit) -> list[str]:
    """The names whose definition by the driver can change what `unit` means."""
    text = "\n".join([unit.text, *unit.headers, *unit.options])
    if "__has_include" in text:
        raise Declined("it tests which headers exist")
    tested = re.findall(r"\b[A-Za-z_]\w*", " ".join(_DIRECTIVE.findall(text)), re.ASCII)
    names = {*tested, *_RESERVED.findall(text), *_FEATURES, "__OPENCL_C_VERSION__"}
    return sorted(name for name in names if name.isascii() and not _OURS.match(name))


def to_ir(clang: list[str], unit: Unit, macros: Mapping[str, str | None]) -> str:
    """`macros` gives the driver's expansion of each name, or None where it defines none."""
    version = int(macros["__OPENCL_C_VERSION__"] or 120)
    if version < 120:
        raise Declined("before OpenCL C 1.2, drivers differ on whether 0.1 is a float or a double")
    features = ",".join(f"+{name}" for name in _FEATURES if macros[name] is not None)
    options = list(filter(_FLAGS.match, unit.options))
    with tempfile.TemporaryDirectory(prefix="launchopt-") as name:
        folder = Path(name)
        unit.write_headers(folder)
        (folder / "prelude.h").write_text(_prelude(macros, options))
        (folder / "source.cl").write_bytes(unit.text.encode("latin-1"))
        arguments = [
            *"-cc1 -triple spir64-unknown-unknown -x cl -fdeclare-opencl-builtins -w".split(),
            *"-emit-llvm -O2 -disable-llvm-passes -relaxed-aliasing -ffp-contract=on".split(),
            *"-Wno-incompatible-pointer-types -Wno-int-conversion -Wno-implicit-int".split(),
            f"-cl-std=CL{'3.0' if version >= 300 else f'{version / 100:.1f}'}",
            f"-cl-ext=-all,{features}",
            *options,
            *["-include", "prelude.h", "-o", "-", "source.cl"],
        ]
        try:
            done = subprocess.run(
                [*clang, *arguments], cwd=folder, capture_output=True, check=False
            )
        except OSError as error:
            raise Postponed(f"clang does not start: {error}") from error
    if done.returncode < 0:
        raise Postponed("clang crashed or was killed")
    if done.returncode:
        said = done.stderr.decode(errors="replace").splitlines()
        raise Declined("clang rejects it: " + next((s for s in said if "error" in s), "it crashed"))
    return done.stdout.decode()


def parameter_names(ir: str, kernel: str) -> list[str]:
    head = re.search(rf"^define .*@{re.escape(kernel)}(\(.*)", ir, re.M)
    return re.findall(r' %"?([^\s",)]+)"?[,)]', head[1]) if head else []


def _prelude(macros: Mapping[str, str | None], options: list[str]) -> str:
    lines = [_PRELUDE.read_text()]
    for name, value in _CONSTANTS.items():
        lines += (
            f"#define M_{name}{end} {value!r}{s}" for end, s in (("", ""), ("_F", "f"), ("_H", "h"))
        )
    for type_ in [t + n for t in _TYPES for n in ("", "2", "3", "4", "8", "16")] + ["size_t"]:
        lines.append(f"#define as_{type_}(x) __builtin_astype((x), {type_})")
    users = {re.split(r"[=(]", option[2:])[0] for option in options}
    for name, text in macros.items():
        if name in users:
            continue
        if text is None:
            lines.append(f"#undef {name}")
        elif not _NOT_LITERAL.search(text) and not name.startswith(("M_", "FLT_", "DBL_")):
            lines.append(f"#undef {name}\n#define {name} {text}")
        else:  # the driver's own machinery; only that it is defined carries over
            lines.append(f"#ifndef {name}\n#define {name} {name}\n#endif")
    return "\n".join(lines) + "\n"


def forbids_contraction(text: str) -> bool:
    return bool(re.search(r"^[ \t]*#[ \t]*pragma\s+OPENCL\s+FP_CONTRACT\s+OFF", text, re.M))
