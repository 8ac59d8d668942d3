"""From OpenCL C, through LLVM IR and the passes, to OpenCL C again. Only the worker imports it."""
