// Check mode. The program is compiled with -fsanitize=thread, which puts a call before each memory
// access, but is not linked to that sanitizer: the calls land here and go on to access.h.
#pragma once

#include "access.h"
#include "atomics.h"
#include "libc.h"

// Declared under another name, since the compiler has its own idea of each one's type.
#define USMRT_HOOK(result, name, parameters)                             \
    extern "C" result usmrt_##name parameters __asm__("__tsan_" #name);  \
    extern "C" USMRT_HOT __attribute__((used, noinline))                 \
    result usmrt_##name parameters

#define USMRT_ACCESS_HOOK(name, nbytes, access) \
    USMRT_HOOK(void, name, (void* address)) {   \
        USMRT_CHECK_ACCESS(address, nbytes, access); \
    }

#define USMRT_ACCESS_HOOKS(nbytes)                           \
    USMRT_ACCESS_HOOK(read##nbytes, nbytes, read)            \
    USMRT_ACCESS_HOOK(write##nbytes, nbytes, write)          \
    USMRT_ACCESS_HOOK(unaligned_read##nbytes, nbytes, read)  \
    USMRT_ACCESS_HOOK(unaligned_write##nbytes, nbytes, write)

USMRT_ACCESS_HOOKS(1)
USMRT_ACCESS_HOOKS(2)
USMRT_ACCESS_HOOKS(4)
USMRT_ACCESS_HOOKS(8)
USMRT_ACCESS_HOOKS(16)
USMRT_ACCESS_HOOK(vptr_read, sizeof(void*), read)
USMRT_ACCESS_HOOK(vptr_update, sizeof(void*), write)

// A whole struct is copied, so the size is fixed.
USMRT_HOOK(void, read_range, (void* address, size_t nbytes)) {
    USMRT_CHECK_ACCESS(address, nbytes, read);
}

USMRT_HOOK(void, write_range, (void* address, size_t nbytes)) {
    USMRT_CHECK_ACCESS(address, nbytes, write);
}

USMRT_HOOK(void, init, ()) {}

USMRT_HOOK(void, atomic_thread_fence, (int order)) {
    usmrt::check_fence(order);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

USMRT_HOOK(void, atomic_signal_fence, (int)) {}

// For the compiler's own __atomic builtins.
#define USMRT_UPDATE_HOOK(bits, name, builtin)                                              \
    USMRT_HOOK(uint##bits##_t, atomic##bits##_##name,                                       \
               (uint##bits##_t * address, uint##bits##_t value, int order)) {               \
        usmrt::check_fence(order);                                                          \
        USMRT_CHECK_ACCESS(address, bits / 8, atomic_write);                                \
        return builtin(address, value, __ATOMIC_SEQ_CST);                                   \
    }

#define USMRT_COMPARE_HOOK(bits, name)                                                        \
    USMRT_HOOK(int, atomic##bits##_compare_exchange_##name,                                   \
               (uint##bits##_t * address, uint##bits##_t * expected, uint##bits##_t value,    \
                int order)) {                                                                 \
        usmrt::check_fence(order);                                                            \
        USMRT_CHECK_ACCESS(address, bits / 8, atomic_write);                                  \
        return __atomic_compare_exchange_n(address, expected, value, false, __ATOMIC_SEQ_CST, \
                                           __ATOMIC_SEQ_CST);                                 \
    }

#define USMRT_ATOMIC_HOOKS(bits)                                                             \
    USMRT_UPDATE_HOOK(bits, store, __atomic_exchange_n)                                      \
    USMRT_UPDATE_HOOK(bits, exchange, __atomic_exchange_n)                                   \
    USMRT_UPDATE_HOOK(bits, fetch_add, __atomic_fetch_add)                                   \
    USMRT_UPDATE_HOOK(bits, fetch_sub, __atomic_fetch_sub)                                   \
    USMRT_UPDATE_HOOK(bits, fetch_and, __atomic_fetch_and)                                   \
    USMRT_UPDATE_HOOK(bits, fetch_or, __atomic_fetch_or)                                     \
    USMRT_UPDATE_HOOK(bits, fetch_xor, __atomic_fetch_xor)                                   \
    USMRT_COMPARE_HOOK(bits, strong)                                                         \
    USMRT_COMPARE_HOOK(bits, weak)                                                           \
    USMRT_HOOK(uint##bits##_t, atomic##bits##_compare_exchange_val,                          \
               (uint##bits##_t * address, uint##bits##_t expected, uint##bits##_t value,     \
                int order)) {                                                                \
        usmrt::check_fence(order);                                                           \
        USMRT_CHECK_ACCESS(address, bits / 8, atomic_write);                                 \
        return __sync_val_compare_and_swap(address, expected, value);                        \
    }                                                                                        \
    USMRT_HOOK(uint##bits##_t, atomic##bits##_load, (uint##bits##_t * address)) {            \
        USMRT_CHECK_ACCESS(address, bits / 8, atomic_read);                                  \
        return __atomic_load_n(address, __ATOMIC_SEQ_CST);                                   \
    }

USMRT_ATOMIC_HOOKS(8)
USMRT_ATOMIC_HOOKS(16)
USMRT_ATOMIC_HOOKS(32)
USMRT_ATOMIC_HOOKS(64)

namespace usmrt {

// Volatile, or the compiler would turn these loops back into the calls that they stand for.

USMRT_UNCHECKED inline void* move_bytes(void* to, const void* from, size_t nbytes, void* code) {
    check_range(from, nbytes, Access::read, code);
    check_range(to, nbytes, Access::write, code);
    for (size_t i = 0; i < nbytes; ++i) {
        size_t at = to < from ? i : nbytes - 1 - i;
        static_cast<volatile char*>(to)[at] = static_cast<const char*>(from)[at];
    }
    return to;
}

USMRT_UNCHECKED inline void* set_bytes(void* to, int value, size_t nbytes, void* code) {
    check_range(to, nbytes, Access::write, code);
    for (size_t i = 0; i < nbytes; ++i) {
        static_cast<volatile char*>(to)[i] = value;
    }
    return to;
}

}  // namespace usmrt

// The module's own, in place of the C library's. Clang calls them by the sanitizer's names.
#define USMRT_BYTES_HOOKS(name, Source, operation)                                           \
    extern "C" USMRT_UNCHECKED __attribute__((used, noinline)) void* name(                   \
        void* to, Source source, size_t nbytes) noexcept {                                   \
        return usmrt::operation(to, source, nbytes, __builtin_return_address(0));            \
    }                                                                                        \
    USMRT_HOOK(void*, name, (void* to, Source source, size_t nbytes)) {                      \
        return usmrt::operation(to, source, nbytes, __builtin_return_address(0));            \
    }

USMRT_BYTES_HOOKS(memcpy, const void*, move_bytes)
USMRT_BYTES_HOOKS(memmove, const void*, move_bytes)
USMRT_BYTES_HOOKS(memset, int, set_bytes)
