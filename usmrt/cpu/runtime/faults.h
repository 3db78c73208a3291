// Worker threads, and how one of them survives a kernel that fails.
#pragma once

#include <setjmp.h>

#include <functional>
#include <string>

#include "../../language/cpu/usmrt/abi.h"

namespace usmrt {

// A detached thread that takes none of the process's signals, and can recover from faults.
void start_worker(const char* name, std::function<void()> body);

// Takes the signals back from any handler that was installed since, such as Python's faulthandler.
// That one still gets those that no kernel caused.
void reclaim_fault_signals();

constexpr char division_fault[] = "integer division by zero, or one that overflows";

struct Fault {
    std::string what;   // "null pointer write"
    std::string where;  // "file.hip:12", if known
    bool has_position = false;
    Index block{};
    Index thread{};
};

struct Recovery {
    sigjmp_buf landing;
    bool is_armed = false;
    int signal = 0;
    uintptr_t address = 0;
    uintptr_t code = 0;  // the instruction that raised the signal, if known
    Fault fault;
    uintptr_t stack_begin = 0;
    uintptr_t stack_end = 0;
};

// The calling worker's.
Recovery& recovery();

// Leaves the innermost `survives`, whose caller finds the cause in recovery().fault.
// No destructor runs on the way, so the frames in between may own nothing.
[[noreturn]] void abandon_work();

void describe_signal(Recovery& state);

// False if `body` raised a signal or called abandon_work.
template <class Body>
bool survives(Body body) {
    Recovery& state = recovery();
    if (sigsetjmp(state.landing, 0)) {
        describe_signal(recovery());
        return false;
    }
    struct Armed {
        Recovery& state;
        ~Armed() { state.is_armed = false; }
    } armed{state};
    state.signal = 0;
    state.is_armed = true;
    body();
    return true;
}

}  // namespace usmrt
