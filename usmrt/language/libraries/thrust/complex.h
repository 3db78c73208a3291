#pragma once
#include <usmrt_common/complex.h>

namespace thrust {
USMRT_COMPLEX_NAMES(true)
}
