#pragma once
#include <usmrt_common/block_collectives.h>

USMRT_COLLECTIVES(hipcub, usmrt_lanes::width)
#define HIPCUB_DEVICE_WARP_THREADS usmrt_lanes::width
