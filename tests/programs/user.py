"""Runs programs in processes of their own, and gathers what they did."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import launchopt

PROGRAMS = Path(__file__).parent
PATIENCE = 240
_PACKAGES = Path(launchopt.__file__).parents[1]


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str
    kernels: list[dict] | None  # from LAUNCHOPT_REPORT

    @property
    def kernel(self):
        (only,) = self.kernels
        return only

    @property
    def specialized(self):
        return sum(kernel["specialized_launches"] for kernel in self.kernels)


class User(ExitStack):
    """Keywords set variables: MODE is LAUNCHOPT_MODE, and None unsets one."""

    def __init__(self, folder, driver_caches):
        super().__init__()
        self.folder, self.cache = folder, folder / "cache"
        self.report, self.scratch = folder / "report.json", folder / "scratch"
        self.scratch.mkdir()
        path = [str(_PACKAGES), str(PROGRAMS), *filter(None, [os.environ.get("PYTHONPATH")])]
        self._environment = os.environ | {
            # Over Intel's own vector code a variant gains 1.5x, which a busy machine can hide.
            "CL_CONFIG_CPU_VECTORIZER_MODE": "1",
            "LAUNCHOPT": "1",
            "LAUNCHOPT_BUDGET": "0.01",  # only the first guess is tried
            "LAUNCHOPT_CACHE_DIR": self.cache,
            "LAUNCHOPT_REPORT": self.report,
            "PYTHONPATH": os.pathsep.join(path),
            "PYTHONWARNINGS": "ignore:Non-empty compiler output,ignore:This process",
            "TMPDIR": self.scratch,
            "XDG_CACHE_HOME": driver_caches,
        }

    def restore_vectorizer(self):
        """For tests of bits, which have to agree with the driver's usual build."""
        del self._environment["CL_CONFIG_CPU_VECTORIZER_MODE"]

    def start(self, *arguments, **variables):
        """Start Python with `arguments`."""
        ours = ("LAUNCHOPT", "PYOPENCL", "OCL", "POCL")
        named = {k if k.startswith(ours) else f"LAUNCHOPT_{k}": v for k, v in variables.items()}
        environment = {k: str(v) for k, v in (self._environment | named).items() if v is not None}
        process = subprocess.Popen(
            [sys.executable, "-u", *map(str, arguments)],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def python(self, *arguments, status=0, **variables):
        self.report.unlink(missing_ok=True)
        process = self.start(*arguments, **variables)
        out, err = process.communicate(timeout=PATIENCE)
        kernels = json.loads(self.report.read_text())["kernels"] if self.report.exists() else None
        assert process.returncode == status, f"{out}\n{err}\n{kernels}"
        return Outcome(status, out, err, kernels)

    def script(self, code):
        """Write a program that has the names of kit.py."""
        path = self.folder / "app.py"
        path.write_text("from kit import *\n" + textwrap.dedent(code), encoding="utf-8")
        return path

    def run(self, code, **variables):
        return self.python(self.script(code), **variables)

    def command(self, *arguments, **variables):
        entry = "import sys; from launchopt.cli.main import main; sys.exit(main())"
        return self.python("-c", entry, *arguments, **{"LAUNCHOPT": None} | variables)
