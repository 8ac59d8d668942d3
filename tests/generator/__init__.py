"""Seeded OpenCL C kernels and launches, for comparing two ways of running the same code.

Every kernel is free of races and of undefined or unspecified behaviour, so on one device
any correct transformation gives the same bits in every buffer.
"""

from .case import Case, Local
from .kernel import generate

__all__ = ["Case", "Local", "generate"]
