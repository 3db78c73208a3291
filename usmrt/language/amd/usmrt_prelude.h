// Read before every unit. hiprtc has HIP itself built in; this adds what it leaves out.
#pragma once
#pragma clang system_header
#include <usmrt/c_library.h>
#include <usmrt/atomics.h>
#include <usmrt/corrections.h>

#ifndef offsetof
#define offsetof(type, member) __builtin_offsetof(type, member)
#endif

#ifndef assert
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#define assert(condition)                                                                          \
    ((condition) ? (void)0 : __assert_fail(#condition, __FILE__, __LINE__, __PRETTY_FUNCTION__))
#endif
#endif

#undef __HIP_PLATFORM_AMD__  // hiprtc gives it no value
#define __HIP_PLATFORM_AMD__ 1

#ifndef __AMDGCN_WAVEFRONT_SIZE  // newer compilers have dropped it
#if defined(__GFX8__) || defined(__GFX9__)
#define __AMDGCN_WAVEFRONT_SIZE 64
#else
#define __AMDGCN_WAVEFRONT_SIZE 32
#endif
#endif

// Errors to Clang, which NVRTC and the CPU device let pass.
#pragma clang diagnostic ignored "-Wc++11-narrowing"
#pragma clang diagnostic ignored "-Winvalid-constexpr"
#pragma clang diagnostic ignored "-Wregister"

// Only some versions of hiprtc have cooperative groups, and few with reduce. Ours replace them.
#define cooperative_groups usmrt_cooperative_groups

#include <usmrt/cuda_names.h>
#include <usmrt/warp.h>
#include <usmrt_common/hip_macros.h>
