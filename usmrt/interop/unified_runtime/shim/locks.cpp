// Keeps SYCL's locks and the GIL from deadlocking in a Python host.
//
// SYCL calls an adapter with its own locks held, and this adapter needs the GIL. dpctl calls SYCL
// with the GIL held. So one thread can hold a lock and want the GIL while another holds the GIL
// and wants that lock. Neither library can be changed, so their imports of the blocking functions
// are pointed at versions that let go of the GIL while they block.
#include <cxxabi.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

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

bool is_sycl(const char* path) {
    const char* slash = strrchr(path, '/');
    const char* name = slash ? slash + 1 : path;
    const char* const prefixes[] = {"libsycl.so", "libsycl-preview.so", "libur_loader.so",
                                    "libDPCTLSyclInterface.so"};
    for (const char* prefix : prefixes) {
        if (strncmp(name, prefix, strlen(prefix)) == 0) return true;
    }
    return false;
}

const ElfW(Phdr)* find_segment(const dl_phdr_info& library, unsigned type) {
    for (int index = 0; index < library.dlpi_phnum; ++index) {
        if (library.dlpi_phdr[index].p_type == type) return &library.dlpi_phdr[index];
    }
    return nullptr;
}

uintptr_t dynamic_entry(const dl_phdr_info& library, long tag) {
    const ElfW(Phdr)* segment = find_segment(library, PT_DYNAMIC);
    auto* entry = reinterpret_cast<const ElfW(Dyn)*>(library.dlpi_addr + segment->p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

// glibc has already relocated these addresses; other C libraries have not.
template <typename Item>
const Item* dynamic_table(const dl_phdr_info& library, long tag) {
    const uintptr_t address = dynamic_entry(library, tag);
    const uintptr_t base = address < library.dlpi_addr ? library.dlpi_addr : 0;
    return reinterpret_cast<const Item*>(base + address);
}

void store(const dl_phdr_info& library, uintptr_t slot, void* function) {
    const uintptr_t page_size = sysconf(_SC_PAGESIZE);
    const uintptr_t page = slot & -page_size;
    bool is_sealed = false;  // made read-only after relocation
    if (const ElfW(Phdr)* sealed = find_segment(library, PT_GNU_RELRO)) {
        const uintptr_t start = library.dlpi_addr + sealed->p_vaddr;
        is_sealed = (start & -page_size) <= page && page < ((start + sealed->p_memsz) & -page_size);
    }
    if (is_sealed && mprotect((void*)page, page_size, PROT_READ | PROT_WRITE) != 0) return;
    __atomic_store_n(reinterpret_cast<void**>(slot), function, __ATOMIC_RELEASE);
    if (is_sealed) mprotect((void*)page, page_size, PROT_READ);
}

void redirect(const dl_phdr_info& library, long table_tag, long size_tag) {
    const auto* symbols = dynamic_table<ElfW(Sym)>(library, DT_SYMTAB);
    const auto* names = dynamic_table<char>(library, DT_STRTAB);
    const auto* relocations = dynamic_table<ElfW(Rela)>(library, table_tag);
    const size_t count = dynamic_entry(library, size_tag) / sizeof(ElfW(Rela));
    for (size_t index = 0; index < count; ++index) {
        const ElfW(Rela)& relocation = relocations[index];
        const size_t symbol = ELF64_R_SYM(relocation.r_info);
        if (!symbol || relocation.r_addend) continue;
        if (void* function = replacement_for(names + symbols[symbol].st_name)) {
            store(library, library.dlpi_addr + relocation.r_offset, function);
        }
    }
}

int visit(dl_phdr_info* library, size_t, void*) {
    if (is_sycl(library->dlpi_name)) {
        redirect(*library, DT_JMPREL, DT_PLTRELSZ);
        redirect(*library, DT_RELA, DT_RELASZ);
    }
    return 0;
}

}  // namespace

void make_sycl_locks_release_gil() {
    const char* setting = getenv("USMRT_UR_PATCH_LOCKS");
    if (!setting || strcmp(setting, "0") != 0) dl_iterate_phdr(visit, nullptr);
}
