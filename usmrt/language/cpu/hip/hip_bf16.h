#pragma once

#include "hip_fp16.h"

using __hip_bfloat16 = usmrt::ShortFloat<7>;
using __hip_bfloat162 = usmrt::ShortPair<__hip_bfloat16>;
using __hip_bfloat16_raw = usmrt::RawShort;

USMRT_SHORT_CONVERSIONS(bfloat16, __hip_bfloat16, __hip_bfloat162)
