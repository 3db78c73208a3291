#pragma once
#include <usmrt_common/bfloat16.h>

USMRT_BFLOAT16(hip_bfloat16)
