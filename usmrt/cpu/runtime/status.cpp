// Statuses, their names, and the reason for the calling thread's last one.
#include <cstdarg>
#include <cstdio>
#include <utility>

#include "support.h"

namespace usmrt {

static thread_local Failure last_failure{hipSuccess, {}};
static thread_local hipError_t unread_status = hipSuccess;

std::string format(const char* pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    std::string text(vsnprintf(nullptr, 0, pattern, arguments), '\0');
    va_end(arguments);
    va_start(arguments, pattern);
    vsnprintf(text.data(), text.size() + 1, pattern, arguments);
    va_end(arguments);
    return text;
}

hipError_t report(const Failure& failure) {
    last_failure = failure;
    return unread_status = failure.status;
}

// Why this thread's last call failed, if it did so with `status`. Valid until its next failure.
USMRT_EXPORT const char* usmrtExplain(hipError_t status) {
    return status == last_failure.status ? last_failure.reason.c_str() : "";
}

USMRT_EXPORT hipError_t hipGetLastError() {
    return std::exchange(unread_status, hipSuccess);
}

USMRT_EXPORT const char* hipGetErrorName(hipError_t status) {
#define NAME(value) \
    case value:     \
        return #value
    switch (status) {
        NAME(hipSuccess);
        NAME(hipErrorInvalidValue);
        NAME(hipErrorOutOfMemory);
        NAME(hipErrorInvalidConfiguration);
        NAME(hipErrorInvalidPitchValue);
        NAME(hipErrorInvalidDevice);
        NAME(hipErrorInvalidImage);
        NAME(hipErrorUnsupportedLimit);
        NAME(hipErrorInvalidHandle);
        NAME(hipErrorNotFound);
        NAME(hipErrorNotReady);
        NAME(hipErrorPeerAccessAlreadyEnabled);
        NAME(hipErrorLaunchFailure);
        NAME(hipErrorNotSupported);
    }
#undef NAME
    return "hipErrorUnknown";
}

}  // namespace usmrt
