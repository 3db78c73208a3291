// Runs a block with a stack for each thread, so that threads can wait for one another.
#pragma once

#include <utility>

#include "../../language/cpu/usmrt/abi.h"

namespace usmrt {

class Checker;
struct Launch;

extern const FibreServices fibre_services;

// Runs the block that the module has entered. `checker` may be null.
void run_block_on_fibres(const Launch& launch, Checker* checker);

// Waits for the lanes of the warp that are at an earlier place.
void keep_fibres_in_step(int place);

// Now and then lets other threads run, since the caller may be spinning on one of them.
void poll_on_fibre();

// Called just before a jump from a fibre back to the worker's own stack.
void abandon_fibres();

// Where the calling worker's fibre stacks and their guard pages begin and end.
std::pair<uintptr_t, uintptr_t> fibre_stack_range();

}  // namespace usmrt
