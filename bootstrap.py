"""Install launchopt into .venv, then run its demo or its tests.

usage: python3 bootstrap.py {demo,test} [ARGUMENT ...]
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
COMMANDS = {"demo": ["launchopt", "demo"], "test": ["pytest", "-n2", "--dist=loadfile"]}


def run(program: str, *arguments: str) -> None:
    """Run one of the environment's programs, and end this script if it fails."""
    path = os.pathsep.join([str(SCRIPTS), os.environ.get("PATH", os.defpath)])
    command = [str(SCRIPTS / program), *arguments]
    status = subprocess.call(command, cwd=ROOT, env={**os.environ, "PATH": path})
    if status:
        sys.exit(status)


def install() -> None:
    # An interrupted creation leaves a python but no pip.
    if not shutil.which("pip", path=str(SCRIPTS)):
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    # Later runs start at once, and offline, until the packaging changes.
    stamp = VENV / "launchopt-installed"
    wanted = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "setup.cfg"))
    if not stamp.exists() or stamp.read_bytes() != wanted:
        run("python", "-m", "pip", "install", "--disable-pip-version-check", "-e", ".[cpu,test]")
        stamp.write_bytes(wanted)


def main() -> None:
    if sys.version_info < (3, 15):  # noqa: UP036 (nothing has checked the version yet)
        sys.exit("launchopt needs Python 3.15 or newer")
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    install()
    run(*COMMANDS[sys.argv[1]], *sys.argv[2:])


if __name__ == "__main__":
    main()
