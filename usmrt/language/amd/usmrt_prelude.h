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

#include <usmrt/hip_macros.h>
