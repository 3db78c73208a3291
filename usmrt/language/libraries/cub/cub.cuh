#pragma once
#include <cuda/functional>
#include <usmrt_common/block_collectives.h>

USMRT_COLLECTIVES(cub, 32)
