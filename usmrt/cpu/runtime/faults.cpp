#include "faults.h"

#include <pthread.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <system_error>
#include <vector>

#include "cancelling.h"
#include "fibres.h"
#include "support.h"

namespace usmrt {

constexpr int fault_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
constexpr size_t worker_stack_bytes = size_t(16) << 20;
constexpr size_t signal_stack_bytes = size_t(256) << 10;

// Initial-exec, since the handler may run on any thread and must not allocate.
__attribute__((tls_model("initial-exec"))) static thread_local Recovery* this_workers_recovery;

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
        state.fault.what = division_fault;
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

static void on_fault(int signal, siginfo_t* info, void* context, const struct sigaction& earlier) {
    Recovery* state = this_workers_recovery;
    const bool is_interruption = Interruptible::was_sent(*info);
    // A handler that came while the kernel ran may have raised the fault again, from this thread.
    const bool is_own = info->si_code > 0 || (info->si_code == SI_TKILL && info->si_pid == getpid());
    const uintptr_t code = faulting_instruction(context);
    if (state && state->is_armed && (is_interruption ? Interruptible::may_stop_at(code) : is_own)) {
        state->signal = signal;
        state->address = info->si_code > 0 ? uintptr_t(info->si_addr) : 0;
        state->code = code;
        // This handler never returns, which is what would restore the mask.
        sigset_t mask = static_cast<ucontext_t*>(context)->uc_sigmask;
        sigdelset(&mask, signal);
        pthread_sigmask(SIG_SETMASK, &mask, nullptr);
        abandon_work();
    }
    if (is_interruption) {
        return;
    }
    if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
        sigaction(signal, &earlier, nullptr);
        raise(signal);
    } else if (earlier.sa_flags & SA_SIGINFO) {
        earlier.sa_sigaction(signal, info, context);
    } else {
        earlier.sa_handler(signal);
    }
}

// Each time that a signal is taken back, another function takes it. A handler in between that
// passes a signal on to the one before it then reaches an earlier function, and never itself.
constexpr int generations = 16;
static struct sigaction earlier_actions[generations][NSIG];

template <int Generation>
static void handler_of(int signal, siginfo_t* info, void* context) {
    on_fault(signal, info, context, earlier_actions[Generation][signal]);
}

template <int... Generation>
static constexpr auto handlers_of(std::integer_sequence<int, Generation...>) {
    return std::array{handler_of<Generation>...};
}

constexpr auto handlers = handlers_of(std::make_integer_sequence<int, generations>());

// True if it was ours already.
static bool reclaim(int signal) {
    static std::atomic<int> latest[NSIG];  // 1 + the generation that was last seen to have it
    auto generation_of = [&](struct sigaction& action) {
        sigaction(signal, nullptr, &action);
        return std::find(handlers.begin(), handlers.end(), action.sa_sigaction) - handlers.begin();
    };
    struct sigaction action;
    if (int generation = generation_of(action); generation < generations) {
        latest[signal].store(generation + 1, std::memory_order_relaxed);
        return true;
    }
    static std::mutex mutex;
    std::lock_guard lock(mutex);
    if (generation_of(action) == generations) {
        int generation = std::min(latest[signal].load(), generations - 1);
        earlier_actions[generation][signal] = action;
        latest[signal] = generation + 1;
        action = {};
        action.sa_sigaction = handlers[generation];
        action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
        sigaction(signal, &action, nullptr);
    }
    return false;
}

// A launch can afford one system call. Whoever takes any of the signals nearly always takes SIGSEGV.
void reclaim_fault_signals() {
    static thread_local Clock::time_point next_look;
    auto now = Clock::now();
    if (!reclaim(SIGSEGV) || now >= next_look) {
        std::for_each(std::begin(fault_signals), std::end(fault_signals), reclaim);
        next_look = now + std::chrono::microseconds(200);
    }
}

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
    {
        Interruptible::Worker listed;
        start->body();
    }
    this_workers_recovery = nullptr;
    sigaltstack(&earlier, nullptr);
    return nullptr;
}

void start_worker(const char* name, std::function<void()> body) {
    reclaim_fault_signals();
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
