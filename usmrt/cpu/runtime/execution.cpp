#include "execution.h"

#include "cancelling.h"
#include "checker.h"
#include "devices.h"
#include "faults.h"
#include "fibres.h"
#include "grids.h"
#include "heap.h"
#include "pool.h"

namespace usmrt {

// Less work than this is over before a helper could be of use.
constexpr float handoff_nanoseconds = 8000;
// A chunk is this fraction of a thread's share of what is left, so the last ones are short.
constexpr int chunks_per_share = 4;

static thread_local int running_device = -1;

// One launch while it runs.
class Execution {
public:
    Execution(const Launch& launch, const Reach* reach, const Executor& executor)
        : launch(launch), executor_(executor) {
        if (launch.function->module->is_checked) {
            check_ = std::make_unique<LaunchCheck>(launch, *reach, executor.device);
        }
    }

    bool has_failed() const {
        return has_failed_.load(std::memory_order_relaxed) || executor_.progress.is_cancelled();
    }

    // Any worker may call.
    void run(uint64_t first, uint64_t last) noexcept {
        running_device = executor_.device;
        Blocks blocks{launch.arguments, launch.grid, launch.block, first, last};
        const Module& module = *launch.function->module;
        Interruptible interruptible(executor_.progress, has_failed_, module.base,
                                    module.mapped_bytes);
        try {
            Checker* checker = check_ ? &Checker::attach(*check_) : nullptr;
            if (!has_failed() && !survives([&] { run_blocks(blocks, checker); })) {
                if (checker) {
                    checker->complete(recovery());
                }
                fail(recovery().fault);
            }
        } catch (const std::exception& error) {
            fail({format("the runtime ran out of memory (%s)", error.what()), ""});
        }
        if (check_) {
            Checker::detach();
        }
        running_device = -1;
    }

    void run_all_at_once() {
        Grid::run(launch.block_count(), {[this](uint64_t block) { run(block, block + 1); },
                                         [this] { return has_failed(); },
                                         [this](const char* what) { fail({what, ""}); },
                                         [this] { interrupt_workers_of(executor_.progress); }});
    }

    const Launch& launch;

private:
    void run_blocks(const Blocks& blocks, Checker* checker) {
        const Function& function = *launch.function;
        // A thread's first use of a module's variables allocates them, and before glibc 2.40
        // that can clobber vector registers (bug 31372). Here none is live.
        function.module->entry->anchor();
        const bool has_whole_warps = blocks.block.x % function.module->warp_size == 0;
        const bool needs_fibres = function.fibres == Function::always ||
                                  (function.fibres != Function::never && !has_whole_warps);
        auto run_whole = needs_fibres ? nullptr : function.entry->run_blocks;
        if (!checker && run_whole) {
            run_whole(blocks);
            return;
        }
        Index block = unflatten(blocks.first, blocks.grid);
        for (uint64_t flat = blocks.first; flat < blocks.last && !has_failed(); ++flat) {
            function.module->entry->enter_block(blocks, block);
            if (checker) {
                checker->enter_block(block, flat);
            }
            if (needs_fibres) {
                run_block_on_fibres(launch, checker);
            } else if (run_whole) {
                run_whole({blocks.arguments, blocks.grid, blocks.block, flat, flat + 1});
            } else {
                run_threads(checker);
            }
            if (checker) {
                checker->leave_block();
            }
            advance(block, blocks.grid);
        }
        if (checker) {
            checker->adds.send();
        }
    }

    void run_threads(Checker* checker) {
        auto run_thread = launch.function->entry->run_thread;
        Index thread{};
        for (unsigned rank = 0; rank < launch.block_size(); ++rank) {
            if (checker) {
                checker->enter_thread(rank);
            }
            run_thread(launch.arguments, thread.x, thread.y, thread.z);
            advance(thread, launch.block);
        }
    }

    void fail(const Fault& fault) {
        if (has_failed_.exchange(true) || executor_.progress.is_cancelled()) {
            return;
        }
        std::string message = format("kernel '%s'", launch.function->name.c_str());
        if (!fault.where.empty()) {
            message += " at " + fault.where;
        }
        if (fault.has_position) {
            message += format(", block (%u, %u, %u), thread (%u, %u, %u)", fault.block.x,
                              fault.block.y, fault.block.z, fault.thread.x, fault.thread.y,
                              fault.thread.z);
        }
        message += ": " + fault.what;
        if (!fault.has_position && !check_) {
            message += "; a context with check=True gives the line and the thread";
        }
        executor_.progress.add_fault(std::move(message));
    }

    const Executor& executor_;
    std::unique_ptr<LaunchCheck> check_;
    std::atomic<bool> has_failed_{false};
};

// Blocks are handed out in order, so one that waits for an earlier block always gets its answer.
class SharedBlocks final : public Job {
public:
    SharedBlocks(Execution& execution, uint64_t first, int threads)
        : execution_(execution),
          end_(execution.launch.block_count()),
          divisor_(uint64_t(threads) * chunks_per_share),
          next_(first) {}

    bool has_work() const override { return next_ < end_ && !execution_.has_failed(); }
    void work() noexcept override { take_chunks(); }

    // Returns how many blocks the caller ran.
    uint64_t take_chunks() {
        uint64_t taken = 0;
        for (uint64_t first = next_; first < end_ && !execution_.has_failed();) {
            uint64_t count = std::max<uint64_t>(1, (end_ - first) / divisor_);
            if (next_.compare_exchange_weak(first, first + count)) {
                execution_.run(first, first + count);
                taken += count;
                first = next_;
            }
        }
        return taken;
    }

private:
    Execution& execution_;
    const uint64_t end_;
    const uint64_t divisor_;
    alignas(64) std::atomic<uint64_t> next_;
};

static float nanoseconds_since(Clock::time_point start) {
    return std::chrono::duration<float, std::nano>(Clock::now() - start).count();
}

static void run_shared(Execution& execution, uint64_t first, int threads) {
    SharedBlocks job(execution, first, threads);
    the<Pool>().offer(job);
    auto start = Clock::now();
    if (uint64_t taken = job.take_chunks()) {
        execution.launch.function->block_cost.store(nanoseconds_since(start) / taken,
                                                    std::memory_order_relaxed);
    }
    the<Pool>().withdraw(job);
}

void execute(const Launch& launch, const Reach* reach, const Executor& executor) {
    if (executor.progress.take_news()) {
        reclaim_fault_signals();
    }
    Execution execution(launch, reach, executor);
    uint64_t count = launch.block_count();
    int threads = the<Settings>().threads;
    if (launch.function->is_cooperative && count > 1) {
        execution.run_all_at_once();
        return;
    }
    if (count == 1 || threads == 1) {
        execution.run(0, count);
        return;
    }
    auto& block_cost = launch.function->block_cost;
    float expected = block_cost.load(std::memory_order_relaxed);
    if (expected < 0 || expected * count > handoff_nanoseconds) {
        run_shared(execution, 0, threads);
        return;
    }
    // The last launch was small, but the cost can depend on the arguments: time a sample.
    uint64_t sample = std::max<uint64_t>(1, count / (uint64_t(threads) * chunks_per_share));
    auto start = Clock::now();
    execution.run(0, sample);
    float measured = nanoseconds_since(start) / sample;
    block_cost.store(measured, std::memory_order_relaxed);
    if (measured * (count - sample) > 2 * handoff_nanoseconds) {
        run_shared(execution, sample, threads);
    } else if (!execution.has_failed()) {
        execution.run(sample, count);
    }
}

static void fail_kernel(const char* what, const char* file, int line, Index block, Index thread) {
    recovery().fault = {what, file ? format("%s:%d", file, line) : "", true, block, thread};
    abandon_work();
}

static void* allocate_in_kernel(size_t nbytes) {
    void* block = running_device < 0 ? nullptr : Heap::of(running_device).allocate(nbytes);
    if (block && Checker::attached()) {
        std::fill_n(static_cast<uint32_t*>(block), nbytes / word_bytes, unwritten_word);
    }
    return block;
}

static bool release_in_kernel(void* address) {
    if (running_device < 0) {
        return true;  // a global's destructor, with memory that its constructor had from libc
    }
    if (Checker* checker = Checker::attached()) {
        checker->forget_permissions();
    }
    return Heap::of(running_device).release(address);
}

// These serve modules that the system's C++ compiler built, which cannot tell copies from uses.
static void check_instruction(uintptr_t address, size_t nbytes, Access access, uintptr_t code,
                              bool) {
    if (Checker* checker = Checker::attached()) {
        checker->enter_thread(-1);
        checker->check(address, nbytes, Described::of(checker->site_of(code), access));
    }
}

static void pass_any_fence() {
    if (Checker* checker = Checker::attached()) {
        checker->pass_fence(true);
    }
}

const Services kernel_services{
    fail_kernel,
    allocate_in_kernel,
    release_in_kernel,
    check_instruction,
    [] { Checker::attached()->pass_barrier(); },
    pass_any_fence,
    Checker::watch_offset(),
    Grid::meet,
};

}  // namespace usmrt
