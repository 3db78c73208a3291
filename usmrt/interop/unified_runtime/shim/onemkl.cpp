// oneMKL 2026 asks for a GPU's native handle with a spin lock held. The refusal leaves the lock
// taken, and a second attempt would spin for ever, so later attempts are made to fail earlier.
#include <stdio.h>
#include <string.h>

#include <stdexcept>

#include "shim.h"

namespace {

[[noreturn]] void refuse_device() {
    const char* const reason =
        "usmrt has no OpenCL objects to hand out, so oneMKL's BLAS, LAPACK and FFT do not run on "
        "a GPU";
    fprintf(stderr, "%s\n", reason);  // dpnp replaces the text of some exceptions
    throw std::runtime_error(reason);
}

void* replacement_for(const char* name) {
    const char* const get_device_id = "_ZN6oneapi3mkl3gpu13get_device_idEPiPN4sycl3_V15queueE";
    return strcmp(name, get_device_id) == 0 ? (void*)refuse_device : nullptr;
}

}  // namespace

void keep_onemkl_from_spinning() { redirect_imports("libmkl_sycl", replacement_for); }
