// Whether an MI200 on PCIe carries out an atomic instruction.
//
// The source is "Hardware atomics operation support" in AMD's ROCm documentation: the summary
// for the MI200 series, and the column "MI200 PCIe" of the tables for hardware atomics.
//
//                                 coarse-grained    fine-grained, in    fine-grained,
//                                 (in the L2)       the GPU's hive      over PCIe
//     add, exchange, compare      yes               yes                 with PCIe atomics
//     any other on integers       yes               yes                 no
//     any on floating point       yes               no                  no
//
// An atomic that is not carried out changes nothing and returns 0.
//
// The tables lose the same atomics at device and at system scope, and a gfx90a instruction does
// not hold its scope. Scope matters in one way: on coarse-grained memory system scope is only
// device scope, which follows here from the atomic being done in the cache (see cache.h).
#pragma once

#include "machine.h"

enum class AtomicKind { KNOWN_TO_PCIE, OTHER_INTEGER, FLOATING };

struct Placement {
    Agent location;
    bool is_coarse_grained;
};

// True if the answer is yes wherever the page is, which spares finding that out.
inline bool is_always_carried_out(AtomicKind kind) {
    return kind == AtomicKind::KNOWN_TO_PCIE && machine().has_pcie_atomics;
}

inline bool is_carried_out(AtomicKind kind, Agent gpu, Placement page) {
    if (page.is_coarse_grained) return true;
    if (kind == AtomicKind::FLOATING) return false;
    return machine().in_one_hive(gpu, page.location) || is_always_carried_out(kind);
}
