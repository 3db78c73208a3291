#pragma once
#include <usmrt/bfloat16.h>

USMRT_BFLOAT16(hip_bfloat16)
