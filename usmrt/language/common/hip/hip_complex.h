#pragma once
#include <usmrt_common/complex_pairs.h>

USMRT_COMPLEX_PAIRS(hip)
