"""Runs the current script again under other settings, so that the processes can take turns."""

import json
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from typing import Any


class Child(subprocess.Popen[str]):
    def __init__(self, **variables: str) -> None:
        command, pipe = [sys.executable, sys.argv[0], "--child"], subprocess.PIPE
        super().__init__(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | variables)

    def ask(self, method: str, *arguments: Any) -> Any:
        print(json.dumps([method, *arguments]), file=self.stdin, flush=True)
        return json.loads(self.stdout.readline())


def is_child() -> bool:
    return sys.argv[1:] == ["--child"]


def serve(make: Callable[[], object]) -> None:
    """Answer with the methods of `make()`."""
    warnings.simplefilter("ignore")
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print too
    bench = make()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(bench, method)(*arguments)), file=answers, flush=True)
