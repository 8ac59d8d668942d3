"""Benchmark kernels. `baseline.cases` and `wider.cases` each map names to a `Case`."""
