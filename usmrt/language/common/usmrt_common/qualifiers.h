// How the common headers declare things.
#pragma once

#define USMRT_FUNCTION __device__ inline __attribute__((always_inline))

// Tells the reader of signatures what a class is. No compiler of code needs to know.
#ifdef USMRT_FRONT_END
#define USMRT_MARK(word) __attribute__((annotate(word)))
#else
#define USMRT_MARK(word)
#endif
