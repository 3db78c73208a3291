// The shared-atomics case through Intel's loader. Four threads share a context and a kernel.
// Each resets its own counter from the host, has 65,536 work-items add 1 to it, and prints it.
#include <unified-runtime/ur_api.h>

#include <atomic>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

namespace {

constexpr char source[] = "__global__ void count(unsigned* counter) { atomicAdd(counter, 1u); }";
constexpr size_t items = 65536;
constexpr int threads = 4;
constexpr int rounds = 2;

ur_adapter_handle_t adapter;
std::atomic<bool> has_failed;

bool succeeded(ur_result_t result) {
    if (result == UR_RESULT_SUCCESS) return true;
    const char* message = "";
    int32_t code;
    if (adapter) urAdapterGetLastError(adapter, &message, &code);
    std::fprintf(stderr, "error %d: %s\n", result, message);
    has_failed = true;
    return false;
}

void require(ur_result_t result) {
    if (!succeeded(result)) std::exit(2);
}

ur_device_handle_t find_cpu() {
    uint32_t count = 0;
    require(urPlatformGet(adapter, 0, nullptr, &count));
    std::vector<ur_platform_handle_t> platforms(count);
    require(urPlatformGet(adapter, count, platforms.data(), nullptr));
    ur_device_handle_t device = nullptr;
    for (ur_platform_handle_t platform : platforms) {
        if (!device) require(urDeviceGet(platform, UR_DEVICE_TYPE_CPU, 1, &device, nullptr));
    }
    return device;
}

void count(ur_context_handle_t context, ur_device_handle_t device, ur_kernel_handle_t kernel) {
    ur_queue_handle_t queue;
    void* memory;
    require(urQueueCreate(context, device, nullptr, &queue));
    // A page each, so that one thread's reset does not move another's counter.
    require(urUSMSharedAlloc(context, device, nullptr, nullptr, 65536, &memory));
    unsigned* counter = static_cast<unsigned*>(memory) + 1000;

    ur_exp_kernel_arg_properties_t argument = {};
    argument.stype = UR_STRUCTURE_TYPE_EXP_KERNEL_ARG_PROPERTIES;
    argument.type = UR_EXP_KERNEL_ARG_TYPE_POINTER;
    argument.size = sizeof counter;
    argument.value.pointer = counter;

    for (int round = 0; round < rounds; ++round) {
        *counter = 0;
        require(urEnqueueKernelLaunchWithArgsExp(queue, kernel, 1, nullptr, &items, nullptr, 1,
                                                 &argument, nullptr, 0, nullptr, nullptr));
        if (!succeeded(urQueueFinish(queue))) break;
        std::printf("%u\n", *counter);
        if (*counter != items) has_failed = true;
    }
    require(urUSMFree(context, memory));
    require(urQueueRelease(queue));
}

// Starting Python must not change the host program's own settings.
bool is_undisturbed() {
    return std::signal(SIGINT, SIG_DFL) == SIG_DFL && std::signal(SIGPIPE, SIG_DFL) == SIG_DFL &&
           std::strcmp(std::setlocale(LC_CTYPE, nullptr), "C") == 0;
}

template <typename Job>
void on_every_thread(Job job) {
    std::vector<std::thread> running;
    for (int index = 0; index < threads; ++index) running.emplace_back(job);
    for (std::thread& thread : running) thread.join();
}

}  // namespace

int main() {
    std::signal(SIGINT, SIG_DFL);
    std::signal(SIGPIPE, SIG_DFL);
    require(urLoaderInit(0, nullptr));
    // The threads race to start the adapter, and the one that starts Python then ends.
    on_every_thread([] { urAdapterGet(0, nullptr, nullptr); });
    require(urAdapterGet(1, &adapter, nullptr));
    ur_device_handle_t device = find_cpu();

    ur_context_handle_t context;
    ur_program_handle_t program;
    ur_kernel_handle_t kernel;
    require(urContextCreate(1, &device, nullptr, &context));
    require(urProgramCreateWithIL(context, source, sizeof source, nullptr, &program));
    require(urProgramBuild(context, program, nullptr));
    require(urKernelCreate(program, "count", &kernel));

    on_every_thread([&] { count(context, device, kernel); });

    // The context is left to the exit, as many programs leave it.
    require(urKernelRelease(kernel));
    require(urProgramRelease(program));
    require(urAdapterRelease(adapter));
    require(urLoaderTearDown());
    if (!is_undisturbed()) return 3;
    return has_failed ? 1 : 0;
}
