// What every part of the emulator uses.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using f16 = _Float16;

constexpr u64 PAGE = 4096;
constexpr u64 MIB = 1 << 20;

constexpr u64 round_down(u64 value, u64 unit) { return value - value % unit; }
constexpr u64 round_up(u64 value, u64 unit) { return round_down(value + unit - 1, unit); }

inline u64 now_ns() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1'000'000'000ull + time.tv_nsec;
}

template <class T> T from_bits(u64 bits) {
    T value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

template <class T> u64 bits_of(T value) {
    u64 bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
}

// An object that is never destroyed, since the GPU's threads run on while the process exits.
template <class T> T& immortal() { return *new T; }

// Ends the process with a status of its own, so that a gap is never taken for a result.
[[noreturn]] inline void not_modelled(const char* what, const char* detail = "") {
    fprintf(stderr, "emulated-amd: not modelled: %s %s\n", what, detail);
    _Exit(97);
}

// As AMD's runtime does, a kernel's bad access ends the process.
[[noreturn]] inline void memory_fault(const char* space, u64 address) {
    fprintf(stderr, "emulated-amd: access fault by the GPU in %s memory at %#lx\n", space, address);
    abort();
}
