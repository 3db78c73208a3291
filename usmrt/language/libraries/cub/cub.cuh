#pragma once
#include <usmrt_common/block_collectives.h>

USMRT_COLLECTIVES(cub, 32)
