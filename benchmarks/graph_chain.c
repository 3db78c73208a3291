// A chain of kernels as a CUDA graph, built and replayed from C, for graphs.py.
// The few driver functions are declared here, so that it builds with no toolkit.
#include <stddef.h>
#include <stdint.h>

typedef struct {
    void* function;
    unsigned grid[3], block[3], shared;
    void **arguments, **extra;
} KernelNode;  // CUDA_KERNEL_NODE_PARAMS_v1

int cuGraphCreate(void** graph, unsigned flags);
int cuGraphAddKernelNode(void** node, void* graph, void* const* after, size_t count,
                         const KernelNode* kernel);
int cuGraphInstantiateWithFlags(void** executable, void* graph, unsigned long long flags);
int cuGraphLaunch(void* executable, void* stream);
int cuStreamCreate(void** stream, unsigned flags);
int cuStreamSynchronize(void* stream);

enum { NON_BLOCKING = 1 };

static void *executable, *stream;

// Both functions give the driver's status. The kernel's context must be current.
int build_chain(void* function, uint64_t counter, unsigned amount, int nodes) {
    void* arguments[] = {&counter, &amount};
    KernelNode kernel = {function, {1, 1, 1}, {1, 1, 1}, 0, arguments, NULL};
    void *graph, *last = NULL;
    int status = cuGraphCreate(&graph, 0);
    for (int i = 0; i < nodes && !status; ++i) {
        void* before = last;
        status = cuGraphAddKernelNode(&last, graph, i ? &before : NULL, i ? 1 : 0, &kernel);
    }
    if (!status) status = cuGraphInstantiateWithFlags(&executable, graph, 0);
    return status ? status : cuStreamCreate(&stream, NON_BLOCKING);
}

int replay_chain(void) {
    int status = cuGraphLaunch(executable, stream);
    return status ? status : cuStreamSynchronize(stream);
}
