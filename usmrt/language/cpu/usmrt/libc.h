// The part of the C library that kernels may call. The declarations agree with the system's
// headers, which a program may also include, but the definitions here are the ones it links to.
#pragma once

#include <float.h>
#include <limits.h>
#include <stdarg.h>

#include "indices.h"

struct _IO_FILE;
typedef long clock_t;

namespace usmrt::libc {

// Under other names, which leaves the usual ones free for the program.
int vprintf(const char*, va_list) __asm__("vprintf");
int snprintf(char*, size_t, const char*, ...) __asm__("snprintf");
void* calloc(size_t, size_t) __asm__("calloc");
int fflush(_IO_FILE*) __asm__("fflush");
int clock_gettime(int, long*) __asm__("clock_gettime");
extern _IO_FILE* output __asm__("stdout");

}  // namespace usmrt::libc

extern "C" {

void* memcpy(void* __restrict, const void* __restrict, size_t) noexcept;
void* memmove(void*, const void*, size_t) noexcept;
void* memset(void*, int, size_t) noexcept;
int memcmp(const void*, const void*, size_t) noexcept;

USMRT_UNCHECKED inline int printf(const char* __restrict pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    int written = usmrt::libc::vprintf(pattern, arguments);
    va_end(arguments);
    usmrt::libc::fflush(usmrt::libc::output);
    return written;
}

USMRT_UNCHECKED __attribute__((noinline)) void* malloc(size_t nbytes) noexcept {
    // A global's constructor runs before the module is bound.
    return usmrt::services ? usmrt::services->allocate(nbytes) : usmrt::libc::calloc(nbytes, 1);
}

USMRT_UNCHECKED __attribute__((noinline)) void free(void* address) noexcept {
    if (address && usmrt::services && !usmrt::services->release(address)) {
        usmrt::fail("free of a pointer that is not a live result of malloc", nullptr, 0);
    }
}

[[noreturn]] USMRT_UNCHECKED void __assert_fail(const char* condition, const char* file,
                                                unsigned line, const char*) noexcept {
    char message[512];
    usmrt::libc::snprintf(message, sizeof message, "assertion failed: %s", condition);
    usmrt::fail(message, file, line);
}

[[noreturn]] USMRT_UNCHECKED void abort() noexcept {
    usmrt::fail("the kernel called abort", nullptr, 0);
}

[[noreturn]] USMRT_UNCHECKED void __cxa_pure_virtual() {
    usmrt::fail("a pure virtual function was called", nullptr, 0);
}

// Every clock counts nanoseconds.
USMRT_UNCHECKED clock_t clock() noexcept {
    constexpr int monotonic = 1;
    long seconds_and_nanoseconds[2];
    usmrt::libc::clock_gettime(monotonic, seconds_and_nanoseconds);
    return seconds_and_nanoseconds[0] * 1000000000 + seconds_and_nanoseconds[1];
}

}  // extern "C"

inline long long clock64() {
    return clock();
}

inline long long wall_clock64() {
    return clock();
}

#define USMRT_ALLOCATORS(brackets)                                              \
    void* operator new brackets(size_t nbytes) { return malloc(nbytes); }       \
    void operator delete brackets(void* address) noexcept { free(address); }    \
    void operator delete brackets(void* address, size_t) noexcept { free(address); }
USMRT_ALLOCATORS()
USMRT_ALLOCATORS([])
#undef USMRT_ALLOCATORS

#include <assert.h>

[[noreturn]] USMRT_INLINE void __trap(const char* file = __builtin_FILE(),
                                      int line = __builtin_LINE()) {
    usmrt::fail("the kernel called __trap", file, line);
}
