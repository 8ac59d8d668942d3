"""What runs in the user's process. It never imports LLVM."""

# This installs the hooks, which must not find a module of this package half imported.
import pyopencl  # noqa: F401
