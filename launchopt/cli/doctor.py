"""Check the drivers, clang and the cache, and say what to fix."""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

lazy import llvmlite.binding as llvm
lazy import pyopencl as cl

from .. import storage
from ..devices import ensure_driver
from ..passes.errors import Postponed
from ..settings import settings
from .common import explain
lazy from ..compiler import clang

Finding = tuple[str, str | None]  # what was found, and what to do if that is a problem
NO_DRIVER = "install your device's OpenCL driver, or launchopt's [cpu] extra"

_HELP = """
    example:
      launchopt doctor && LAUNCHOPT=1 python app.py

    exit status: 1 if anything needs fixing.
"""


def configure(parser: argparse.ArgumentParser) -> None:
    explain(parser, _HELP)


def run(arguments: argparse.Namespace) -> int:
    findings = [*_drivers(), _clang(), _cache(), _hook()]
    for found, fix in findings:
        print(f"FIX  {found}\n     -> {fix}" if fix else f"ok   {found}")
    return any(fix for _, fix in findings)


def _drivers() -> Iterator[Finding]:
    fallback = ensure_driver()
    try:
        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error:
        devices = []
    for device in devices:
        yield (
            f"device: {device.name.strip()} ({device.platform.name}, {device.driver_version})",
            None,
        )
    if not devices:
        yield "no OpenCL device", NO_DRIVER
    elif fallback:
        yield f"that is the [cpu] extra's runtime; for your own programs, set {fallback}", None


def _clang() -> Finding:
    try:
        command = clang.command(settings().clang)
        said = subprocess.run([*command, "--version"], capture_output=True, text=True).stdout
    except (Postponed, OSError) as error:
        return f"clang: {error}", "reinstall ziglang, or correct LAUNCHOPT_CLANG"
    match, newest = re.search(r"clang version (\d+)", said), llvm.llvm_version_info[0]
    if match is None or int(match[1]) > newest:
        return f"clang: {command[0]}", f"use a clang no newer than llvmlite's LLVM {newest}"
    return f"clang {match[1]} ({command[0]}), LLVM {newest}", None


def _cache() -> Finding:
    store = storage.store()
    if store.problem:
        return (
            f"cache: {store.problem}",
            "set LAUNCHOPT_CACHE_DIR to a folder that only you can write",
        )
    return f"cache: {store.size() / (1 << 20):.1f} MiB in {store.folder}", None


def _hook() -> Finding:
    if any(Path(folder, "launchopt.pth").exists() for folder in sys.path):
        return "LAUNCHOPT=1 works in this Python", None
    return "LAUNCHOPT=1 has no effect in this Python", "install launchopt with pip"
