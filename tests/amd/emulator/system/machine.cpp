#include "machine.h"

#include <string_view>

namespace {

constexpr Machine MACHINES[] = {
    {.name = "single"},
    {.name = "xnack", .has_xnack = true},
    {.name = "linked-pair", .gpus = 2, .is_linked = true},
    {.name = "unlinked-pair", .gpus = 2},
    {.name = "evicting", .evicts = true, .largest_migration = 64 * MIB},
    {.name = "no-hmm", .has_hmm = false, .has_large_bar = false},
    {.name = "no-pcie-atomics", .has_pcie_atomics = false},
};

const Machine& find_machine(const char* name) {
    for (const Machine& each : MACHINES)
        if (!name || std::string_view(name) == each.name) return each;
    not_modelled("the machine", name);
}

}  // namespace

const Machine& machine() {
    static const Machine& chosen = find_machine(getenv("EMULATED_AMD_MACHINE"));
    return chosen;
}

Counters counters;

extern "C" i64 emulated_amd_count(const char* name) {
    std::string_view wanted = name;
    if (wanted == "lost_atomics") return counters.lost_atomics;
    if (wanted == "prefetches") return counters.prefetches;
    if (wanted == "managed_bytes") return counters.managed_bytes;
    if (wanted == "hardware_queues") return counters.hardware_queues;
    not_modelled("the counter", name);
}
