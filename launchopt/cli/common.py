"""What the commands that work on recordings share."""

import argparse
import math
import os
import signal
import subprocess
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

lazy from tqdm import tqdm

lazy from ..offline import Edit, Error, Launch
lazy from ..offline.formulas import split

Command = Callable[[argparse.Namespace], int]
BAD_INPUT = 2  # as argparse has it
_MOST_NUMBERS = 10_000


def explain(parser: argparse.ArgumentParser, text: str) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = textwrap.dedent(text).strip()


def reporting(command: Command) -> Command:
    """A mistake in the input gets one line, and no traceback."""

    @wraps(command)
    def run(arguments: argparse.Namespace) -> int:
        try:
            return command(arguments)
        except Error as error:
            print(f"launchopt: {error}", file=sys.stderr)
            return BAD_INPUT

    return run


def call(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """Run the user's program, which decides what Ctrl-C means. Returns its status as a shell's."""
    former = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        status = subprocess.call(command, env={**os.environ, **variables})
    except OSError as error:
        print(f"launchopt: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    finally:
        signal.signal(signal.SIGINT, former)
    return status if status >= 0 else 128 - status


def progress(total: float | None, unit: str, label: str | None = None, **more: Any) -> Any:
    """A bar on standard error if that is a terminal. Its `write` prints a line in any case."""
    return tqdm(total=total, unit=unit, desc=label, disable=None, leave=False, **more)


def duration(seconds: float | None) -> str:
    return "" if seconds is None else f"{1e3 * seconds:.3f} ms"


def shape(sizes: Sequence[int] | None) -> str:
    return "x".join(map(str, sizes or ()))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def amount(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def numbers(text: str) -> range:
    first, dash, last = text.partition("-")
    span = range(positive(first), positive(last if dash else first) + 1)
    if not 0 < len(span) <= _MOST_NUMBERS:
        raise argparse.ArgumentTypeError(f"a range holds 1 to {_MOST_NUMBERS:,} launches")
    return span


def value(text: str) -> int | float | str:
    """A number, if that spells it as it was given: 0.50 and 0x10 reach the compiler as they are."""
    for convert in (int, float):
        with suppress(ValueError):
            if str(convert(text)) == text and math.isfinite(float(text)):
                return convert(text)
    return text


def assignment(text: str) -> tuple[str, str]:
    name, equals, rest = text.partition("=")
    if not (equals and name.strip() and rest.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.strip(), rest.strip()


def sizes(text: str) -> list[str]:
    return split(text)


def add_choice(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-k", "--kernel", action="append", default=[], metavar="NAME",
        help="only kernels of this name, in which * and ? match anything (repeatable)",
    )  # fmt: skip
    parser.add_argument(
        "-n", "--launch", action="extend", default=[], type=numbers, metavar="N[-M]",
        help="only these launches, counted from 1 for each name (repeatable)",
    )  # fmt: skip


def add_recording(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Returns the group of options that edit the launch."""
    parser.add_argument("recording", type=Path, metavar="DIR", help="from `launchopt record`")
    add_choice(parser)
    add = parser.add_argument
    add("--device", metavar="TEXT", help="part of a device's or driver's name")
    add("--rtol", type=amount, help="let floats differ by this share of the recorded value")
    add("--atol", type=amount, help="and by this much more")
    group = parser.add_argument_group("changing the launch")
    add = group.add_argument
    add("--source", type=Path, metavar="FILE", help="an edited program")
    add("-I", dest="include", action="append", default=[], metavar="DIR", help="has its headers")
    add("--global-size", type=sizes, metavar="X[,Y[,Z]]", help="numbers or formulas")
    add("--local-size", type=sizes, metavar="X[,Y[,Z]]", help="numbers or formulas")
    add(
        "--local-memory", action="append", default=[], type=assignment, metavar="NAME=BYTES",
        help="the size of a local argument",
    )  # fmt: skip
    return group


def edit_of(arguments: argparse.Namespace) -> Edit | None:
    changes = arguments.global_size, arguments.local_size, dict(arguments.local_memory)
    wanted = arguments.source or any(changes)
    return Edit(arguments.source, arguments.include, *changes) if wanted else None


def affected(launches: list[Launch], edit: Edit | None, macros: list[str]) -> list[Launch]:
    """The launches that an edit is meant for, since a recording may hold other programs too."""
    kept, problems = [], []
    for launch in launches:
        try:
            (edit or Edit()).require_used(launch.outline, macros)
            kept.append(launch)
        except Error as error:
            problems.append(error)
    if not kept:
        raise problems[0]
    for problem in dict.fromkeys(map(str, problems)):
        print(f"launchopt: left out: {problem}", file=sys.stderr)
    return kept
