// Suspends one stack and resumes another, on the same thread.
#pragma once

#include <cstddef>
#include <cstdint>

#if !defined(__x86_64__)
#include <ucontext.h>
#endif

namespace usmrt {

#if defined(__x86_64__)

// Saves only what the calling convention preserves; swapcontext also makes a system call.
extern "C" __attribute__((visibility("hidden"))) void usmrt_switch_stack(void** from, void* to);
asm(R"(
    .pushsection .text
    .p2align 4
    .hidden usmrt_switch_stack
    .globl usmrt_switch_stack
    .type usmrt_switch_stack, @function
usmrt_switch_stack:
    pushq %rbp
    pushq %rbx
    pushq %r12
    pushq %r13
    pushq %r14
    pushq %r15
    movq %rsp, (%rdi)
    movq %rsi, %rsp
    popq %r15
    popq %r14
    popq %r13
    popq %r12
    popq %rbx
    popq %rbp
    ret
    .size usmrt_switch_stack, . - usmrt_switch_stack
    .popsection
)");

class SavedStack {
public:
    // `entry` never returns. The stack's end is aligned to 16 bytes.
    void prepare(char* stack, size_t nbytes, void (*entry)()) {
        constexpr int saved_registers = 6;
        auto top = reinterpret_cast<void**>(stack + nbytes);
        top[-1] = nullptr;  // where entry's return address would be
        top[-2] = reinterpret_cast<void*>(entry);
        pointer_ = top - 2 - saved_registers;
    }

    __attribute__((always_inline)) void switch_to(SavedStack& other) {
        usmrt_switch_stack(&pointer_, other.pointer_);
    }

private:
    void* pointer_;
};

#else

class SavedStack {
public:
    void prepare(char* stack, size_t nbytes, void (*entry)()) {
        getcontext(&context_);
        context_.uc_stack.ss_sp = stack;
        context_.uc_stack.ss_size = nbytes;
        context_.uc_link = nullptr;
        makecontext(&context_, entry, 0);
    }

    void switch_to(SavedStack& other) { swapcontext(&context_, &other.context_); }

private:
    ucontext_t context_;
};

#endif

}  // namespace usmrt
