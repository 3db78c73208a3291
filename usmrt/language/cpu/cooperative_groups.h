// For source in CUDA's spelling.
#pragma once

#include <hip/hip_cooperative_groups.h>
