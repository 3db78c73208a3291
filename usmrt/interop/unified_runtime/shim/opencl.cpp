// The little of OpenCL that `dpctl.program` needs.
//
// dpctl builds a module with OpenCL's own functions, on handles that it gets from SYCL, and gives
// the results back to SYCL. Both look for those functions in a library that is already loaded, so
// they are shown this one. A native handle is then Unified Runtime's own. Only dpctl gets one: any
// other client would pass it to the real OpenCL.
#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <string.h>

#include "interface.h"
#include "shim.h"

namespace {

constexpr char dpctl[] = "libDPCTLSyclInterface.so";
constexpr int build_failure = -11, invalid_value = -30, invalid_operation = -59;  // OpenCL's codes

const ur_dditable_t* served;

const char* library_of(const void* address) {
    Dl_info found;
    return dladdr(address, &found) ? found.dli_fname : "";
}

bool is_called_by_dpctl() {
    void* frames[16];
    const int count = backtrace(frames, 16);
    for (int index = 0; index < count; ++index) {
        if (strstr(library_of(frames[index]), dpctl)) return true;
    }
    return false;
}

void* open_library(const char* name, int flags);

void* replacement_for(const char* name) {
    return strcmp(name, "dlopen") == 0 ? (void*)open_library : nullptr;
}

void* open_library(const char* name, int flags) {
    const bool is_opencl = name && (strstr(name, "libOpenCL") || strstr(name, "adapter_opencl"));
    if (!is_opencl || !(flags & RTLD_NOLOAD)) return dlopen(name, flags);
    redirect_imports("libsycl", replacement_for);  // not sooner, since most programs need none
    return dlopen(library_of((void*)open_library), flags);
}

// Each replaces a slot with one that serves dpctl, and leaves the others to what was there.
template <typename Handle>
void hand_out(ur_result_t (*&slot)(Handle, ur_native_handle_t*)) {
    static const auto otherwise = slot;
    slot = [](Handle handle, ur_native_handle_t* out) {
        if (!is_called_by_dpctl()) return otherwise(handle, out);
        *out = reinterpret_cast<ur_native_handle_t>(handle);
        return UR_RESULT_SUCCESS;
    };
}

// SYCL takes over the one reference that the object was made with.
template <typename... Rest>
void take_back(ur_result_t (*&slot)(ur_native_handle_t, Rest...)) {
    static const auto otherwise = slot;
    slot = [](ur_native_handle_t native, Rest... rest) {
        if (!is_called_by_dpctl()) return otherwise(native, rest...);
        auto* out = ((void)0, ..., rest);  // the last
        memcpy(out, &native, sizeof native);
        return UR_RESULT_SUCCESS;
    };
}

}  // namespace

void share_handles_with_dpctl(void* tables) {
    auto& all = *static_cast<ur_dditable_t*>(tables);
    served = &all;
    hand_out(all.Context.pfnGetNativeHandle);
    hand_out(all.Device.pfnGetNativeHandle);
    hand_out(all.Program.pfnGetNativeHandle);
    take_back(all.Program.pfnCreateWithNativeHandle);
    take_back(all.Kernel.pfnCreateWithNativeHandle);
}

void stand_in_for_dpctls_opencl() { redirect_imports(dpctl, replacement_for); }

#pragma GCC visibility push(default)
extern "C" {

// dpctl never releases what SYCL retains for it, so nothing is counted.
int clRetainContext(void*) { return 0; }
int clRetainDevice(void*) { return 0; }
int clRetainProgram(void*) { return 0; }
int clRetainKernel(void*) { return 0; }

void* clCreateProgramWithIL(ur_context_handle_t context, const void* code, size_t size, int* error) {
    ur_program_handle_t program = nullptr;
    const auto result = served->Program.pfnCreateWithIL(context, code, size, nullptr, &program);
    *error = result == UR_RESULT_SUCCESS ? 0 : invalid_value;
    return program;
}

void* clCreateProgramWithSource(void*, unsigned, const char**, const size_t*, int* error) {
    fputs("usmrt: OpenCL C is not served; compile it to SPIR-V first\n", stderr);
    *error = invalid_operation;
    return nullptr;
}

int clBuildProgram(ur_program_handle_t program, unsigned, const void*, const char* options, void*,
                   void*) {
    ur_context_handle_t context = nullptr;
    served->Program.pfnGetInfo(program, UR_PROGRAM_INFO_CONTEXT, sizeof context, &context, nullptr);
    if (served->Program.pfnBuild(context, program, options) == UR_RESULT_SUCCESS) return 0;
    served->Program.pfnRelease(program);  // dpctl forgets it
    return build_failure;
}

void* clCreateKernel(ur_program_handle_t program, const char* name, int* error) {
    ur_kernel_handle_t kernel = nullptr;
    const auto result = served->Kernel.pfnCreate(program, name, &kernel);
    *error = result == UR_RESULT_SUCCESS ? 0 : invalid_value;
    return kernel;
}
}
#pragma GCC visibility pop
