// Where managed pages are: the rules of Linux's amdkfd driver, in kfd_svm.c and kfd_migrate.c.
//
// The bytes never move. A managed range is mapped twice, once for the CPU and once for the
// emulator, and a page that is "on a GPU" is dropped from the CPU's page table. If it is found
// there again, the CPU has touched it. Every function needs the address space's lock.
#pragma once

#include "address_space.h"
#include "atomics.h"

namespace migration {

// Takes over memory that the caller has just mapped. Null if there is no room.
Range* make_managed(u64 address, u64 size);
void forget(Range& range);

// It may move nothing, and does not say so.
void prefetch(Range& range, u64 start, u64 end, Agent destination);

Agent location(Range& range, u64 address);

// Where the page is once `gpu` has accessed it.
Placement place_for_access(Agent gpu, u64 address);

void evict_all(Agent gpu);

}  // namespace migration
