"""Five kernels, each in plain, library and hand-tuned form."""
