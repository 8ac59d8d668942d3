"""Every environment variable, read once."""

import logging
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
lazy from shutil import which

lazy from platformdirs import user_cache_path

DEFAULT_BUDGET = 12.0
log = logging.getLogger("launchopt")


@dataclass(frozen=True)
class Settings:
    mode: str
    budget: float | None  # None leaves it to the policy
    relaxed: bool
    fuse: bool
    discrete: bool  # OpenMP loops treat any device as a GPU with memory of its own
    cache_dir: Path
    clang: Path | None
    dump: Path | None
    report: Path | None


def _read[T](name: str, convert: Callable[[str], T], valid: str) -> T | None:
    text = os.environ.get(f"LAUNCHOPT_{name}", "").strip()
    try:
        return convert(text) if text else None
    except ValueError:
        log.warning("launchopt: ignoring LAUNCHOPT_%s=%r; it must be %s", name, text, valid)
        return None


def _choice(name: str, *values: str) -> str | None:
    return _read(name, lambda text: values[values.index(text.lower())], " or ".join(values))


def _seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError
    return float(text)


def _path(name: str) -> Path | None:
    return _read(name, lambda text: Path(os.path.expanduser(text)).absolute(), "a path")


def _default_cache() -> Path:
    return user_cache_path("launchopt", appauthor=False)


@cache
def settings() -> Settings:
    if level := _choice("LOG", "debug", "info", "warning", "error"):
        log.setLevel(level.upper())
        log.addHandler(logging.StreamHandler())
        log.propagate = False
    return Settings(
        mode=_choice("MODE", "background", "sync", "cached") or "background",
        budget=_read("BUDGET", _seconds, "a number of seconds"),
        relaxed=_choice("FP", "exact", "relaxed") == "relaxed",
        fuse=_choice("FUSE", "0", "1") != "0",
        discrete=_choice("DISCRETE", "0", "1") == "1",
        cache_dir=_path("CACHE_DIR") or _default_cache(),
        clang=_read("CLANG", _program, "a program"),
        dump=_path("DUMP"),
        report=_path("REPORT"),
    )


def _program(text: str) -> Path:
    if (found := which(os.path.expanduser(text))) is None:
        raise ValueError
    return Path(found).absolute()
