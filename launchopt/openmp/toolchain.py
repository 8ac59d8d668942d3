"""Runs clang and the linker, and finds the OpenMP runtime."""

import ctypes
import ctypes.util
import importlib.metadata
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..compiler.clang import command
from ..passes.errors import Postponed
from ..settings import settings
from .plan import CompileError

NATIVE = Path(__file__).with_name("native")
# What gcc 12 accepts and clang no longer does.
_OLD_C = """-Wno-implicit-int -Wno-implicit-function-declaration -Wno-int-conversion
    -Wno-incompatible-pointer-types -Wno-incompatible-function-pointer-types
    -Wno-return-mismatch -Wno-return-type -w -std=gnu17 -fcommon""".split()
# clang itself chooses the fused multiply-adds, so they are the same wherever a loop is placed.
_CODE = "-O3 -march=native -fPIC -fno-semantic-interposition -fno-math-errno -ffp-contract=on"
_CODE += " -mno-gather -mno-scatter"  # vectorizing across structures with them loses up to 40%


def _clang() -> list[str]:
    try:
        return command(settings().clang)
    except Postponed as error:
        raise CompileError(str(error)) from None


def _run(words: Sequence[str]) -> bytes:
    done = subprocess.run(words, input=b"", capture_output=True, check=False)
    if done.returncode:
        raise CompileError(done.stderr.decode(errors="replace").strip() or f"{words[0]} crashed")
    return done.stdout


def _compiler() -> list[str]:
    clang, machine = _clang(), platform.machine()
    words = [*clang, f"--target={machine}-linux-gnu", *_CODE.split(), "-isystem", str(NATIVE)]
    if len(clang) == 1:
        return words
    zig = Path(clang[0]).parent / "lib"
    folders = [zig / "include", Path("/usr/local/include")]
    if Path("/usr/include/stdio.h").exists():
        folders += Path("/usr/include", f"{machine}-linux-gnu"), Path("/usr/include")
    else:
        family = machine.removesuffix("_64")
        names = f"{family}-linux-gnu generic-glibc {family}-linux-any any-linux-any"
        folders += (zig / "libc" / "include" / name for name in names.split())
        words.append(f"-D__GLIBC_MINOR__={platform.libc_ver()[1].split('.')[1]}")
    return [*words, "-nostdinc", *(w for folder in folders for w in ("-isystem", str(folder)))]


def _operand(file: str) -> str:
    return os.path.join(".", file) if file.startswith(("-", "@")) else file


def preprocess(file: str, options: Sequence[str]) -> bytes:
    return _run([*_compiler(), "-fopenmp", *_OLD_C, *options, "-E", "-xc", _operand(file)])


def to_ir(file: str, options: Sequence[str], types: bool = False) -> str:
    """Unoptimized IR. With `types`, it has debugging information."""
    # Asking for remarks makes clang give the runtime each directive's file and line.
    extra = ["-g"] if types else ["-Rpass=none"]
    extra += "-Xclang -disable-llvm-passes -fno-discard-value-names -S -emit-llvm -o -".split()
    words = [*_compiler(), "-fopenmp", *_OLD_C, *options, *extra, "-xc", _operand(file)]
    return _run(words).decode()


def runtime() -> str:
    """The OpenMP runtime. gcc's has another interface, which clang cannot use."""
    try:
        files = importlib.metadata.files("intel-openmp") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    for file in files:
        if file.name == "libiomp5.so":
            return os.path.normpath(Path(file.locate()))
    for name in ("omp", "iomp5"):
        if found := ctypes.util.find_library(name):
            return found
    raise CompileError("no OpenMP runtime: pip install 'launchopt[openmp]', or install libomp")


def _path_of(library: str) -> str:
    """Where the dynamic loader finds it."""
    handle, info = ctypes.CDLL(library)._handle, ctypes.POINTER(ctypes.c_char_p)()
    ctypes.CDLL(None).dlinfo(ctypes.c_void_p(handle), 2, ctypes.byref(info))  # its link_map
    return os.fsdecode(info[1])


def link(module: str, libraries: Sequence[str], folder: Path) -> bytes:
    """A shared library of the module and the support code."""
    if sys.platform != "linux":
        raise CompileError("OpenMP programs run only on Linux")
    (folder / "program.ll").write_text(module)
    sources = [folder / "program.ll", *sorted(NATIVE.glob("*.c"))]
    objects = [str(folder / f"{source.stem}.o") for source in sources]
    commands = (
        [*_compiler(), "-w", "-c", str(s), "-o", o] for s, o in zip(sources, objects, strict=True)
    )
    with ThreadPoolExecutor() as pool:
        list(pool.map(_run, commands))
    system = [_path_of(name) for name in (runtime(), "libm.so.6", "libc.so.6", "libgcc_s.so.1")]
    system.append(_path_of(f"ld-linux-{platform.machine().replace('_', '-')}.so.2"))
    searched = [os.path.abspath(word[2:]) for word in libraries if word.startswith("-L")]
    options = [
        "-shared",
        "-Bsymbolic",
        "-zdefs",
        "--eh-frame-hdr",
        *(f"-rpath={f}" for f in searched),
    ]
    options += [*libraries, f"-L{os.path.dirname(system[1])}", "-L/usr/local/lib", "-L/usr/lib"]
    clang, output = _clang(), folder / "program.so"
    linker = [clang[0], "ld.lld"] if len(clang) > 1 else ["ld"]
    _run([*linker, *objects, *options, *system, "-o", str(output)])
    return output.read_bytes()
