// HIP's older bfloat16 type.
#pragma once

#include "../usmrt/short_float.h"

using hip_bfloat16 = usmrt::ShortFloat<7, struct usmrt_older_bfloat16>;
