// Atomics on shared (managed) memory that the host has just written. An AMD GPU can lose them
// unless the pages are moved first, which usmrt does.
//
//     icpx -fsycl examples/sycl/atomics.cpp -o atomics
//     usmrt run ./atomics
#include <cstdio>

#include <sycl/sycl.hpp>

constexpr int count = 4096;

struct Totals {
    int sum, least, parity;
};

using Atomic = sycl::atomic_ref<int, sycl::memory_order::relaxed, sycl::memory_scope::device>;

int value_of(int index) { return (index * 7919 + 13) % 10007; }

void add_to(Totals& totals, int value) {
    Atomic(totals.sum).fetch_add(value);
    Atomic(totals.least).fetch_min(value);
    Atomic(totals.parity).fetch_xor(value);
}

// Resets the totals from the host, runs a kernel, and compares.
template <class Submit>
bool check(const char* route, Totals& got, Submit submit) {
    Totals wanted = got = {0, 1 << 30, 0};
    for (int index = 0; index < count; ++index) {
        const int value = value_of(index);
        wanted = {wanted.sum + value, std::min(wanted.least, value), wanted.parity ^ value};
    }
    try {
        submit().wait();
    } catch (const sycl::exception&) {
        std::printf("%s: FAILED\n", route);
        return false;
    }
    const bool is_exact =
        got.sum == wanted.sum && got.least == wanted.least && got.parity == wanted.parity;
    std::printf("%s: sum %d, min %d, xor %d: %s\n", route, got.sum, got.least, got.parity,
                is_exact ? "exact" : "WRONG");
    return is_exact;
}

int main() try {
    sycl::queue q;
    Totals* totals = sycl::malloc_shared<Totals>(1, q);
    bool is_exact = check("directly", *totals, [&] {
        return q.parallel_for<class direct>(count, [=](int i) { add_to(*totals, value_of(i)); });
    });

    // The kernel's arguments no longer show where the atomics go.
    Totals** stored = sycl::malloc_device<Totals*>(1, q);
    q.copy(&totals, stored, 1).wait();
    is_exact &= check("through a stored pointer", *totals, [&] {
        return q.parallel_for<class indirect>(count, [=](int i) { add_to(**stored, value_of(i)); });
    });

    sycl::free(stored, q);
    sycl::free(totals, q);
    return !is_exact;
} catch (const sycl::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
