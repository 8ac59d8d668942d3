"""The IR model, its analyses and its transformations. No pyopencl, no LLVM, no I/O."""
