#include "faults.h"

#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

#include <system_error>
#include <vector>

#include "fibres.h"
#include "support.h"

namespace usmrt {

constexpr int fault_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
constexpr size_t worker_stack_bytes = size_t(16) << 20;
constexpr size_t signal_stack_bytes = size_t(256) << 10;

// Initial-exec, since the handler may run on any thread and must not allocate.
__attribute__((tls_model("initial-exec"))) static thread_local Recovery* this_workers_recovery;
static struct sigaction earlier_actions[NSIG];

Recovery& recovery() {
    return *this_workers_recovery;
}

void abandon_work() {
    recovery().is_armed = false;
    abandon_fibres();
    siglongjmp(recovery().landing, 1);
}

static bool is_stack_guard(const Recovery& state) {
    constexpr uintptr_t guard_bytes = 65536;
    auto [begin, end] = fibre_stack_range();
    bool is_fibres = state.address >= begin && state.address < end;
    return is_fibres || state.stack_begin - state.address <= guard_bytes;
}

void describe_signal(Recovery& state) {
    constexpr uintptr_t null_page = 4096;
    if (state.signal == 0) {
        return;
    }
    state.fault = {};
    if (state.signal == SIGFPE) {
        state.fault.what = "integer division by zero, or one that overflows";
    } else if (state.signal == SIGILL || state.signal == SIGTRAP) {
        state.fault.what = "illegal instruction";
    } else if (is_stack_guard(state)) {
        state.fault.what = "stack overflow";
    } else if (state.address < null_page) {
        state.fault.what = "illegal memory access through a null or invalid pointer";
    } else {
        state.fault.what = format("illegal memory access at %#zx", state.address);
    }
}

static uintptr_t faulting_instruction([[maybe_unused]] void* context) {
#if defined(__x86_64__)
    return static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
    return static_cast<ucontext_t*>(context)->uc_mcontext.pc;
#else
    return 0;
#endif
}

static void on_fault(int signal, siginfo_t* info, void* context) {
    Recovery* state = this_workers_recovery;
    bool was_sent = info->si_code <= 0;
    if (state && state->is_armed && !was_sent) {
        state->signal = signal;
        state->address = uintptr_t(info->si_addr);
        state->code = faulting_instruction(context);
        // This handler never returns, which is what would restore the mask.
        pthread_sigmask(SIG_SETMASK, &static_cast<ucontext_t*>(context)->uc_sigmask, nullptr);
        abandon_work();
    }
    const struct sigaction& earlier = earlier_actions[signal];
    if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
        sigaction(signal, &earlier, nullptr);
        raise(signal);
    } else if (earlier.sa_flags & SA_SIGINFO) {
        earlier.sa_sigaction(signal, info, context);
    } else {
        earlier.sa_handler(signal);
    }
}

struct FaultHandlers {
    FaultHandlers() {
        struct sigaction action {};
        action.sa_sigaction = on_fault;
        action.sa_flags = SA_SIGINFO | SA_ONSTACK;
        for (int signal : fault_signals) {
            sigaction(signal, &action, &earlier_actions[signal]);
        }
    }
};

static void find_stack(Recovery& state) {
    pthread_attr_t attributes;
    void* lowest = nullptr;
    size_t nbytes = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &nbytes);
        pthread_attr_destroy(&attributes);
    }
    state.stack_begin = uintptr_t(lowest);
    state.stack_end = uintptr_t(&state);  // it lives in the worker's outermost frame
}

struct WorkerStart {
    const char* name;
    std::function<void()> body;
};

static void* worker_main(void* argument) {
    std::unique_ptr<WorkerStart> start(static_cast<WorkerStart*>(argument));
    pthread_setname_np(pthread_self(), start->name);

    // A kernel that overflows its stack leaves none for the handler.
    std::unique_ptr<char[]> signal_stack(new char[signal_stack_bytes]);
    stack_t ours{}, earlier{};
    ours.ss_sp = signal_stack.get();
    ours.ss_size = signal_stack_bytes;
    sigaltstack(&ours, &earlier);

    Recovery state;
    find_stack(state);
    this_workers_recovery = &state;
    start->body();
    this_workers_recovery = nullptr;
    sigaltstack(&earlier, nullptr);
    return nullptr;
}

void start_worker(const char* name, std::function<void()> body) {
    the<FaultHandlers>();
    auto start = new WorkerStart{name, std::move(body)};

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, worker_stack_bytes);

    // The thread inherits this mask, so Ctrl-C goes to one that Python runs on.
    sigset_t blocked, earlier;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGPROF);
    for (int signal : fault_signals) {
        sigdelset(&blocked, signal);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &earlier);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, worker_main, start);
    pthread_sigmask(SIG_SETMASK, &earlier, nullptr);
    pthread_attr_destroy(&attributes);
    if (error) {
        delete start;
        throw std::system_error(error, std::generic_category(), "no thread could be started");
    }
}

}  // namespace usmrt
