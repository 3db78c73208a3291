#pragma once
#include <usmrt_common/random.h>

USMRT_RANDOM(hiprand)
