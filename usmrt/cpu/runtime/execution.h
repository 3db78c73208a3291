// Runs a launch's blocks, on the calling worker and, if they are worth it, on the pool.
#pragma once

#include "launch.h"
#include "stream.h"

namespace usmrt {

extern const Services kernel_services;

// Returns when the launch has ended. `reach` is needed if the module is checked.
void execute(const Launch& launch, const Reach* reach, const Executor& executor);

}  // namespace usmrt
