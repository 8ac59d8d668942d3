"""A small typed SSA model that reads and prints the LLVM IR of one kernel."""
