#pragma once

#include "../usmrt/short_float.h"

using __half = usmrt::ShortFloat<10>;
using __half2 = usmrt::ShortPair<__half>;
using __half_raw = usmrt::RawShort;
using half = __half;
using half2 = __half2;

USMRT_SHORT_CONVERSIONS(half, __half, __half2)
