"""Jobs that are learned from pairs of an input and its result: upscale, enhance and spectral."""
