// Keeps SYCL's locks and the GIL from deadlocking in a Python host.
//
// SYCL calls an adapter with its own locks held, and this adapter needs the GIL. dpctl calls SYCL
// with the GIL held. So one thread can hold a lock and want the GIL while another holds the GIL
// and wants that lock. Neither library can be changed, so their imports of the blocking functions
// are pointed at versions that let go of the GIL while they block.
#include <cxxabi.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include <initializer_list>

#include "shim.h"

namespace {

template <typename Lock, int (*attempt)(Lock*), int (*block)(Lock*)>
int acquire(Lock* lock) {
    if (attempt(lock) == 0) return 0;
    WithoutGil others_may_run;
    return block(lock);
}

int yield() {  // SYCL's spin locks
    WithoutGil others_may_run;
    return sched_yield();
}

// std::condition_variable::wait, whose std::unique_lock begins with the mutex's address.
void await(pthread_cond_t* condition, pthread_mutex_t** lock) {
    WithoutGil others_may_run;
    pthread_cond_wait(condition, *lock);
}

int guard_static(__cxxabiv1::__guard* guard) {
    WithoutGil others_may_run;
    return __cxxabiv1::__cxa_guard_acquire(guard);
}

// std::call_once. The routine is SYCL's own, and needs no GIL.
int run_once(pthread_once_t* once, void (*routine)()) {
    WithoutGil others_may_run;
    return pthread_once(once, routine);
}

void* replacement_for(const char* name) {
    const struct {
        const char* name;
        void* function;
    } replacements[] = {
        {"pthread_mutex_lock",
         (void*)acquire<pthread_mutex_t, pthread_mutex_trylock, pthread_mutex_lock>},
        {"pthread_rwlock_rdlock",
         (void*)acquire<pthread_rwlock_t, pthread_rwlock_tryrdlock, pthread_rwlock_rdlock>},
        {"pthread_rwlock_wrlock",
         (void*)acquire<pthread_rwlock_t, pthread_rwlock_trywrlock, pthread_rwlock_wrlock>},
        {"_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE", (void*)await},
        {"pthread_once", (void*)run_once},
        {"sched_yield", (void*)yield},
        {"__cxa_guard_acquire", (void*)guard_static},
    };
    for (const auto& replacement : replacements) {
        if (strcmp(name, replacement.name) == 0) return replacement.function;
    }
    return nullptr;
}

}  // namespace

void make_sycl_locks_release_gil() {
    const char* setting = getenv("USMRT_UR_PATCH_LOCKS");
    if (setting && strcmp(setting, "0") == 0) return;
    for (const char* library :
         {"libsycl.so", "libsycl-preview.so", "libur_loader.so", "libDPCTLSyclInterface.so"}) {
        redirect_imports(library, replacement_for);
    }
}
