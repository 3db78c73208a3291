// Included before every program. No heavy standard header is, which keeps compiling fast.
#pragma once
#pragma GCC system_header

// With no lines of its own, code that is inlined from here takes the caller's.
#if defined(__clang__)
#pragma clang attribute push(__attribute__((nodebug)), apply_to = hasType(functionType))
#endif

#include "atomics.h"
#include "barriers.h"
#include "entry.h"
#include "gpu_maths.h"
#include "integers.h"
#include "libc.h"
#include "maths.h"
#include "rounding.h"
#include "vectors.h"
#include "warp.h"

#ifdef USMRT_CHECK
#include "check.h"
#endif

#ifdef __clang__
#pragma clang attribute pop
#endif
