"""Runs from `launchopt.pth` when Python starts with LAUNCHOPT set."""

import os
import sys

from . import enable

if os.environ["LAUNCHOPT"] == "1":
    enable()
elif os.environ["LAUNCHOPT"] != "0":
    print("launchopt: LAUNCHOPT must be 0 or 1, so it stays off", file=sys.stderr)
