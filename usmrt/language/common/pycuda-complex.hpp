#pragma once
#include <usmrt_common/complex.h>

namespace pycuda {
USMRT_COMPLEX_NAMES(false)
}
