// Included before every program. No heavy standard header is, which keeps compiling fast.
#pragma once
#pragma GCC system_header

#include "atomics.h"
#include "barriers.h"
#include "entry.h"
#include "libc.h"
#include "maths.h"
#include "vectors.h"

#ifdef USMRT_CHECK
#include "check.h"
#endif
