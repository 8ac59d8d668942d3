"""Runs C programs through `launchopt omp`, and through gcc."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest

COMMAND = [sys.executable, "-c", "import sys, launchopt.cli.main as m; sys.exit(m.main())", "omp"]


@dataclass
class Run:
    status: int
    out: str
    err: str
    loops: dict  # the report's rows, by line


@pytest.fixture
def omp(tmp_path):
    def run(*words, **settings):
        report = tmp_path / "report.json"
        report.unlink(missing_ok=True)
        settings = {"MODE": "cached", "REPORT": report} | settings
        variables = {f"LAUNCHOPT_{name}": str(value) for name, value in settings.items()}
        done = subprocess.run(
            [*COMMAND, *map(str, words)],
            env=os.environ | {"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"} | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
        )
        rows = json.loads(report.read_text())["kernels"] if report.exists() else []
        return Run(done.returncode, done.stdout, done.stderr, {row["line"]: row for row in rows})

    return run


@pytest.fixture
def gcc(tmp_path):
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")

    def run(source, *words):
        program = tmp_path / "reference"
        subprocess.run(["gcc", "-O2", "-w", "-fopenmp", source, "-lm", "-o", program], check=True)
        variables = os.environ | {"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}
        done = subprocess.run([program, *words], env=variables, capture_output=True, text=True)
        return done.returncode, done.stdout

    return run
