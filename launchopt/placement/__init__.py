"""Whether the host or the GPU is faster: by measured times, or else by a model."""
