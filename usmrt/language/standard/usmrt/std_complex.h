#pragma once
#include <usmrt_common/complex.h>

#include "cmath.h"

namespace usmrt_std {
USMRT_COMPLEX_NAMES(false)
}
