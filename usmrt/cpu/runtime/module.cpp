#include "module.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "devices.h"
#include "execution.h"
#include "fibres.h"
#include "memory.h"
#include "stream.h"

namespace usmrt {

constexpr char IMAGE_MAGIC[] = "usmrtcpu-image-6";
constexpr char MAGIC_WITHOUT_HOOKS[] = "usmrtcpu-image-4";  // users have stored such programs

struct ImageHeader {
    char magic[sizeof IMAGE_MAGIC - 1];
    uint64_t manifest_bytes;
    uint64_t library_bytes;
};

// Unloaded modules whose kernels may still be queued.
class RetiredModules {
public:
    void add(std::shared_ptr<Module> module) {
        std::lock_guard lock(mutex_);
        modules_.push_back({queued_work(module->device), std::move(module)});
        auto is_idle = [](const Retired& retired) {
            auto& work = retired.work;
            return std::all_of(work.begin(), work.end(), std::mem_fn(&Point::is_reached));
        };
        modules_.erase(std::remove_if(modules_.begin(), modules_.end(), is_idle), modules_.end());
    }

private:
    struct Retired {
        std::vector<Point> work;
        std::shared_ptr<Module> module;
    };

    std::mutex mutex_;
    std::vector<Retired> modules_;
};

// dlopen returns the library it has for a path that it has seen, and descriptors are reused.
// So each load spells the path differently: a serial number, in binary, as "/" and "./".
static std::string unique_path(int descriptor) {
    static std::atomic<uint64_t> loads{0};
    std::string path = "/proc/self/fd/";
    for (uint64_t serial = ++loads; serial; serial >>= 1) {
        path += serial & 1 ? "./" : "/";
    }
    return path + std::to_string(descriptor);
}

Module::Module(const void* image, int device) : device(device), library_(nullptr, dlclose) {
    auto bytes = static_cast<const char*>(image);
    auto starts_with = [&](const char* magic) {
        return bytes && strncmp(bytes, magic, sizeof ImageHeader::magic) == 0;
    };
    require(starts_with(IMAGE_MAGIC) || starts_with(MAGIC_WITHOUT_HOOKS),
            "the code was not compiled for this version of the CPU device", hipErrorInvalidImage);
    ImageHeader header;
    memcpy(&header, bytes, sizeof header);
    const char* manifest = bytes + sizeof header;
    const char* manifest_end = manifest + header.manifest_bytes;
    open(manifest_end, header.library_bytes);
    for (const char* record = manifest; record < manifest_end; record += strlen(record) + 1) {
        read_record(record);
    }
}

void Module::open(const char* bytes, size_t nbytes) {
    int descriptor = memfd_create("usmrt-kernels", MFD_CLOEXEC);
    if (descriptor < 0) {
        throw Failure{hipErrorOutOfMemory, format("memfd_create: %s", strerror(errno))};
    }
    bool is_written = write(descriptor, bytes, nbytes) == ssize_t(nbytes);
    if (is_written) {
        library_.reset(dlopen(unique_path(descriptor).c_str(), RTLD_NOW | RTLD_LOCAL));
    }
    close(descriptor);
    require(is_written, "there is no room for the code", hipErrorOutOfMemory);
    if (!library_) {
        throw Failure{hipErrorInvalidImage, dlerror()};
    }
    entry = static_cast<const ModuleEntry*>(dlsym(library_.get(), "usmrt_module"));
    require(entry, "the code has no entry", hipErrorInvalidImage);
    entry->bind(&kernel_services, &fibre_services);
    if (auto hooks = static_cast<Hooks*>(dlsym(library_.get(), "usmrt_hooks"))) {
        *hooks = kernel_hooks();
        enter_thread = reinterpret_cast<void (*)(Index)>(dlsym(library_.get(), "usmrt_enter_thread"));
    }
    Dl_info mapping;
    dladdr(entry, &mapping);
    base = uintptr_t(mapping.dli_fbase);
}

void Module::read_record(const std::string& record) {
    const char* fields = record.c_str() + record.find(' ') + 1;
    std::string kind = record.substr(0, record.find(' '));
    int number = 0, used = 0;
    if (kind == "module") {
        sscanf(fields, "%d %u %zu", &number, &warp_size, &mapped_bytes);
        is_checked = number;
    } else if (kind == "kernel") {
        add_function(fields);
    } else if (kind == "symbol") {
        Symbol& symbol = symbols.emplace_back();
        sscanf(fields, "%d %td %zu %n", &number, &symbol.offset, &symbol.nbytes, &used);
        symbol.kind = Symbol::Kind(number);
        symbol.name = fields + used;
    } else if (kind == "file") {
        files_.emplace_back(fields);
    } else if (kind == "line") {
        Line& line = lines_.emplace_back();
        sscanf(fields, "%zu %u %u", &line.offset, &line.file, &line.number);
    }
}

std::shared_ptr<Function> Module::add_function(const char* fields, bool is_cooperative) {
    auto function = std::make_shared<Function>();
    char symbol[64] = "";
    int fibres = 0, used = 0;
    sscanf(fields, "%63s %u %u %d %n", symbol, &function->static_shared, &function->max_block,
           &fibres, &used);
    function->module = this;
    function->name = fields + used;
    function->fibres = decltype(function->fibres)(fibres);
    function->entry = static_cast<const KernelEntry*>(dlsym(library_.get(), symbol));
    require(function->entry, "the code lacks a kernel that it lists", hipErrorInvalidImage);
    for (unsigned i = 0; i < function->entry->parameter_count; ++i) {
        Parameter parameter = function->entry->parameters[i];
        function->offsets.push_back(round_up(function->argument_bytes, parameter.alignment));
        function->argument_bytes = function->offsets.back() + parameter.size;
    }
    function->is_cooperative = is_cooperative;
    if (!is_cooperative) {
        function->cooperative = add_function(fields, true);
    }
    return functions_[std::string(symbol) + (is_cooperative ? " cooperative" : "")] = function;
}

std::shared_ptr<Function> Module::function(const std::string& symbol) const {
    auto found = functions_.find(symbol);
    if (found == functions_.end()) {
        throw Failure{hipErrorNotFound, "the module has no kernel " + symbol};
    }
    return found->second;
}

VariableEntry Module::variable(const std::string& symbol) {
    const void* found = nullptr;
    if (symbol.rfind("usmrt_variable_", 0) == 0) {
        found = dlsym(library_.get(), symbol.c_str());
    }
    if (!found) {
        throw Failure{hipErrorNotFound, "the module has no variable " + symbol};
    }
    VariableEntry variable = *static_cast<const VariableEntry*>(found);
    auto address = uintptr_t(variable.address);
    std::lock_guard lock(variables_mutex_);
    if (std::find(variables_.begin(), variables_.end(), address) == variables_.end()) {
        register_variable(address, variable.nbytes, device);
        variables_.push_back(address);
    }
    return variable;
}

void Module::retire() {
    for (auto& [symbol, function] : functions_) {
        the<Handles<Function>>().add(function);  // not all of them were asked for
        the<Handles<Function>>().remove(function.get());
    }
    std::lock_guard lock(variables_mutex_);
    std::for_each(variables_.begin(), variables_.end(), forget_variable);
}

std::string Module::source_of(uint32_t site) const {
    auto is_before = [](uintptr_t offset, const Line& line) { return offset < line.offset; };
    auto after = std::upper_bound(lines_.begin(), lines_.end(), site - 1, is_before);
    if (site == 0 || after == lines_.begin() || std::prev(after)->number == 0) {
        return "";
    }
    const Line& line = *std::prev(after);
    return format("%s:%u", files_.at(line.file).c_str(), line.number);
}

USMRT_EXPORT hipError_t hipModuleLoadData(hipModule_t* handle, const void* image) {
    return api_call([&] {
        *handle = the<Handles<Module>>().add(std::make_shared<Module>(image, current_device()));
    });
}

USMRT_EXPORT hipError_t hipModuleUnload(hipModule_t handle) {
    return api_call([&] {
        auto module = the<Handles<Module>>().remove(handle);
        module->retire();
        the<RetiredModules>().add(std::move(module));
    });
}

USMRT_EXPORT hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module,
                                             const char* symbol) {
    return api_call([&] {
        require(symbol, "the name is null");
        auto found = the<Handles<Module>>().get(module).function(symbol);
        *function = the<Handles<Function>>().add(std::move(found));
    });
}

// The handle whose launches run all their blocks at once.
USMRT_EXPORT hipError_t usmrtCooperativeFunction(hipFunction_t* result, hipFunction_t handle) {
    return api_call([&] {
        const Function& function = the<Handles<Function>>().get(handle);
        *result = function.cooperative ? the<Handles<Function>>().add(function.cooperative) : handle;
    });
}

USMRT_EXPORT hipError_t hipModuleGetGlobal(void** address, size_t* nbytes, hipModule_t module,
                                           const char* symbol) {
    return api_call([&] {
        require(symbol, "the name is null");
        VariableEntry variable = the<Handles<Module>>().get(module).variable(symbol);
        if (address) {
            *address = const_cast<void*>(variable.address);
        }
        if (nbytes) {
            *nbytes = variable.nbytes;
        }
    });
}

}  // namespace usmrt
