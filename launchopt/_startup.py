"""Runs from `launchopt.pth` when Python starts with LAUNCHOPT set, and not to 0."""

import os
import sys

from . import enable

if os.environ["LAUNCHOPT"] == "1":
    enable()
else:
    print("launchopt: LAUNCHOPT must be 0 or 1, so it stays off", file=sys.stderr)
