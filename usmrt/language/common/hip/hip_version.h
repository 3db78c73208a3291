// Only AMD's compiler has a version of HIP.
#if defined(HIP_VERSION_MAJOR) && !defined(HIP_VERSION)
#define HIP_VERSION (HIP_VERSION_MAJOR * 10000000 + HIP_VERSION_MINOR * 100000 + HIP_VERSION_PATCH)
#endif
