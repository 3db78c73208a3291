// The adapter that `usmrt run` names. It needs no headers: it learns which loader has opened it,
// has selecting.py build the shim for that one, and passes on the loader's requests for tables.
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "generated.h"

namespace {

constexpr int uninitialized = 37;  // UR_RESULT_ERROR_UNINITIALIZED

const char* library_of(const void* address) {
    Dl_info found;
    return dladdr(address, &found) ? found.dli_fname : "";
}

void build(const char* loader, const char* link) {
    const char* command[] = {
        USMRT_PYTHON, "-P", "-m", "usmrt.interop.unified_runtime.selecting", loader, link, nullptr};
    pid_t child;
    if (posix_spawn(&child, command[0], nullptr, nullptr, (char**)command, environ) != 0) return;
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
}

// A link beside this library remembers the shim for each loader file.
void* open_shim(const char* loader) {
    struct stat file = {};
    stat(loader, &file);
    char link[PATH_MAX];
    snprintf(link, sizeof link, "%s.%lx-%lx-%lx", library_of((void*)open_shim), (long)file.st_ino,
             (long)file.st_size, (long)file.st_mtime);
    if (access(link, R_OK) != 0) build(loader, link);
    void* shim = dlopen(link, RTLD_NOW | RTLD_LOCAL);
    if (!shim) fprintf(stderr, "usmrt: there is no adapter for %s\n", loader);
    return shim;
}

int forward(const char* getter, const void* caller, int version, void* table) {
    static void* const shim = open_shim(library_of(caller));
    auto* get = shim ? reinterpret_cast<int (*)(int, void*)>(dlsym(shim, getter)) : nullptr;
    return get ? get(version, table) : uninitialized;
}

}  // namespace

#define TABLE(name)                                                                        \
    extern "C" __attribute__((visibility("default"))) int urGet##name##ProcAddrTable(      \
        int version, void* table) {                                                        \
        return forward(__func__, __builtin_return_address(0), version, table);             \
    }
USMRT_TABLES
