// For source in CUDA's spelling.
#pragma once

#include <hip/hip_fp16.h>
