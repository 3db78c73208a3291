// For source in CUDA's spelling. Every program has this already, from usmrt/prelude.h.
