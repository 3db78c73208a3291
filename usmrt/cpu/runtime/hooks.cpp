#include "hooks.h"

#include "checker.h"
#include "fibres.h"

namespace usmrt {

// With no checker attached, the caller is a global's constructor, or is outside check mode.
template <class Action>
static void as_thread(int thread, Action action) {
    if (Checker* checker = Checker::attached()) {
        checker->enter_thread(thread);
        action(*checker);
    }
}

__attribute__((noinline)) static bool check_warp_anywhere(uintptr_t address, ptrdiff_t stride,
                                                          Described what, uint64_t lanes,
                                                          int first) {
    return Checker::attached()->check_warp({address, stride, what, lanes, first});
}

#if defined(__x86_64__)
#define USMRT_AVX2 __attribute__((noinline, target("avx2,bmi,bmi2,lzcnt")))

USMRT_AVX2 static bool check_warp_fully(uintptr_t address, ptrdiff_t stride, Described what,
                                        uint64_t lanes, int first) {
    return Checker::attached()->check_warp({address, stride, what, lanes, first});
}

// Each of these has fewer registers to save than the one before.
USMRT_AVX2 static bool check_warp_as_run(uintptr_t address, ptrdiff_t stride, Described what,
                                         uint64_t lanes, int first) {
    return Checker::attached()->passes_as_run({address, stride, what, lanes, first}) ||
           check_warp_fully(address, stride, what, lanes, first);
}

USMRT_AVX2 static bool check_warp_with_avx2(uintptr_t address, ptrdiff_t stride, Described what,
                                            uint64_t lanes, int first) {
    return Checker::attached()->passes_as_settled_read({address, stride, what, lanes, first}) ||
           check_warp_as_run(address, stride, what, lanes, first);
}
#endif

static void fail_division(uint32_t site, int thread) {
    recovery().fault = {division_fault, ""};
    as_thread(thread, [=](Checker& checker) { checker.blame(division_fault, site); });
    abandon_work();
}

Hooks kernel_hooks() {
    Hooks hooks{
        [](uintptr_t address, size_t nbytes, Described what, int thread) {
            as_thread(thread, [=](Checker& checker) { checker.check(address, nbytes, what); });
        },
        check_warp_anywhere,
        [](const char* file, int line, int thread) {
            as_thread(thread, [=](Checker& checker) { checker.reach_barrier(file, line); });
        },
        [] { Checker::attached()->pass_barrier(); },
        [](int thread) { Checker::attached()->pass_warp_barrier(thread); },
        [](int thread, int reach) {
            as_thread(thread, [=](Checker& checker) { checker.pass_fence(reach); });
        },
        [](int thread) { Checker::attached()->enter_thread(thread); },
        fail_division,
        keep_fibres_in_step,
        poll_on_fibre,
        [](uintptr_t address, uint64_t value, size_t nbytes) {
            Checker::attached()->adds.add(address, value, nbytes);
        },
    };
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) {
        hooks.check_warp = check_warp_with_avx2;
    }
#endif
    return hooks;
}

}  // namespace usmrt
