// SYCL's features, each checked against the host: `features [NAME...]`. With no name, all run.
#include <cassert>
#include <cmath>
#include <complex>
#include <cstdio>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include <sycl/ext/oneapi/bfloat16.hpp>
#include <sycl/sycl.hpp>

using namespace sycl;
namespace experimental = sycl::ext::oneapi::experimental;

#define EXPECT(...) \
    if (!(__VA_ARGS__)) throw std::runtime_error("line " + std::to_string(__LINE__) + ": " #__VA_ARGS__)

template <class T> T* zeros(queue& q, size_t count) {
    T* data = malloc_shared<T>(count, q);
    std::fill_n(data, count, T{});
    return data;
}

template <class T, auto space = access::address_space::generic_space>
using Atomic = atomic_ref<T, memory_order::acq_rel, memory_scope::device, space>;

void buffers(queue& q) {
    std::vector<int> host(16 * 64, 1), corner(6);
    {
        buffer<int> whole(host.data(), host.size());
        buffer<int> part(whole, 64, 64);
        buffer<int, 2> grid(range<2>(5, 7));
        q.submit([&](handler& h) {
            accessor a(part, h);
            h.parallel_for(64, [=](id<1> i) { a[i] += i; });
        });
        q.submit([&](handler& h) {
            accessor a(grid, h, write_only, no_init);
            h.parallel_for(grid.get_range(), [=](item<2> i) { a[i] = i[0] * 10 + i[1]; });
        });
        host_accessor{grid}[2][3] = -1;
        q.submit([&](handler& h) {
             h.copy(accessor(grid, h, range<2>(2, 3), id<2>(2, 3), read_only), corner.data());
         }).wait();
        q.submit([&](handler& h) { h.fill(accessor(whole, h, range<1>(4), write_only), 9); });
    }
    EXPECT(host[3] == 9 && host[4] == 1 && host[64] == 1 && host[127] == 64 && host[128] == 1);
    EXPECT(corner == std::vector{-1, 24, 25, 33, 34, 35});
}

void reductions(queue& q) {
    auto* sum = zeros<double>(q, 1);
    auto* most = zeros<int>(q, 1);
    q.parallel_for(range(1001), reduction(sum, plus<>()), reduction(most, maximum<>()),
                   [=](id<1> i, auto& s, auto& m) {
                       s += i[0];
                       m.combine(i[0] * 7 % 1000);
                   }).wait();
    EXPECT(*sum == 500500 && *most == 999);
}

// Groups of 1, of less than a warp, of warps and a part, and of several rows.
void collectives(queue& q) {
    struct Result { long long total, before; float least; int from, up, mask; bool any, all; };
    for (range<2> size : {range<2>(1, 1), range<2>(1, 20), range<2>(3, 37), range<2>(4, 64)}) {
        const int n = size.size();
        auto* out = zeros<Result>(q, 2 * n);
        q.parallel_for(nd_range<2>({2 * size[0], size[1]}, size), [=](nd_item<2> item) {
             auto g = item.get_group();
             const int i = item.get_local_linear_id();
             out[item.get_global_linear_id()] = {
                 reduce_over_group(g, (long long)i << 32, plus<>()),
                 exclusive_scan_over_group(g, (long long)i + 1, plus<>()),
                 inclusive_scan_over_group(g, float(i * 5 % 11 - i / 9), minimum<>()),
                 group_broadcast(g, i + 100, n - 1),
                 exclusive_scan_over_group(g, -i, maximum<>()),
                 reduce_over_group(g, 1 << i % 7, bit_or<>()),
                 any_of_group(g, i == 19),
                 all_of_group(g, i < 100)};
         }).wait();
        float least = 1e9;
        for (int at = 0; at < 2 * n; ++at) {
            const int i = at % n;
            least = std::min(i ? least : 1e9f, float(i * 5 % 11 - i / 9));
            const Result r = out[at];
            EXPECT(r.total == (long long)(n * (n - 1) / 2) << 32 && r.before == i * (i + 1) / 2);
            EXPECT(r.least == least && r.from == n + 99 && r.up == (i ? 0 : INT_MIN));
            EXPECT(r.mask == (n > 6 ? 127 : 1) && r.any == (n > 19) && r.all == (n <= 100));
        }
    }
}

template <int width> void sub_groups_of(queue& q) {
    struct Result { int size, sum, before, left, opposite, first; unsigned votes; double product; };
    constexpr int n = 2 * 64 + 4;
    auto* out = zeros<Result>(q, n);
    q.parallel_for(nd_range<1>(n, n), [=](nd_item<1> item) [[sycl::reqd_sub_group_size(width)]] {
         auto g = item.get_sub_group();
         const int i = item.get_local_id(0);
         unsigned votes;
         ext::oneapi::group_ballot(g, i % 3 == 0).extract_bits(votes);
         group_barrier(g);
         out[i] = {int(g.get_local_linear_range()), reduce_over_group(g, i, plus<>()),
                   exclusive_scan_over_group(g, i, plus<>()), shift_group_right(g, i),
                   permute_group_by_xor(g, i, 3), group_broadcast(g, i), votes,
                   inclusive_scan_over_group(g, 2.0, multiplies<>())};
     }).wait();
    for (int i = 0; i < n; ++i) {
        const int first = i / width * width, size = std::min(width, n - first), lane = i - first;
        unsigned votes = 0;
        for (int at = 0; at < size; ++at) votes |= unsigned((first + at) % 3 == 0) << at;
        const Result r = out[i];
        EXPECT(r.size == size && r.sum == size * first + size * (size - 1) / 2);
        EXPECT(r.before == lane * first + lane * (lane - 1) / 2 && (!lane || r.left == i - 1));
        EXPECT(r.opposite == (i ^ 3) && r.first == first && r.votes == votes);
        EXPECT(r.product == std::ldexp(2.0, lane));
    }
}

void sub_groups(queue& q) {
    sub_groups_of<8>(q);
    sub_groups_of<32>(q);
}

void local_memory(queue& q) {
    auto* data = zeros<double>(q, 128);
    auto* spaces = zeros<int>(q, 2);
    std::iota(data, data + 128, 0);
    q.submit([&](handler& h) {
         local_accessor<char> odd(3, h);
         local_accessor<double> tile(64, h);
         h.parallel_for(nd_range<1>(128, 64), [=](nd_item<1> item) {
             auto g = item.get_group();
             int& count = *ext::oneapi::group_local_memory<int>(g, 0);
             const int i = item.get_local_id(0);
             double* own = data + 64 * g.get_group_id(0);
             auto source = address_space_cast<access::address_space::global_space,
                                              access::decorated::yes>((const double*)own);
             item.async_work_group_copy(tile.get_multi_ptr<access::decorated::yes>(), source, 64)
                 .wait();
             if (i < 3) odd[i] = i;
             Atomic<int>(count) += 1;
             group_barrier(g);
             own[i] = tile[63 - i] + count + odd[2];
             double* either = i % 2 ? &tile[0] : data;
             using Local = decltype(tile.get_multi_ptr<access::decorated::no>());
             auto cast = address_space_cast<Local::address_space, access::decorated::no>(either);
             if (item.get_global_id(0) < 2) spaces[i] = cast != nullptr;
         });
     }).wait();
    EXPECT(data[0] == 63 + 66 && data[127] == 64 + 66 && spaces[0] == 0 && spaces[1] == 1);
}

void hierarchy(queue& q) {
    auto* out = zeros<int>(q, 3);
    q.submit([&](handler& h) {
         h.parallel_for_work_group(range(3), range(8), [=](group<1> g) {
             int parts[8];
             g.parallel_for_work_item([&](h_item<1> i) {
                 parts[i.get_local_id(0)] = i.get_global_id(0);
             });
             int total = 0;
             for (int part : parts) total += part;
             out[g.get_group_id(0)] = total;
         });
     }).wait();
    EXPECT(out[0] == 28 && out[2] == 156);
}

template <class T> void atomics_on(queue& q) {
    T* x = zeros<T>(q, 10);
    x[2] = x[7] = 127;
    q.parallel_for(100, [=](int i) {
         Atomic<T>(x[0]) += T(i);
         Atomic<T>(x[1]) -= T(2);
         Atomic<T>(x[2]).fetch_min(T(std::is_signed_v<T> ? i - 5 : i + 5));
         Atomic<T>(x[3]).fetch_max(T(i));
         Atomic<T>(x[5]) += Atomic<T>(x[4]).exchange(T(1));
         Atomic<T> swapped(x[6]);
         for (T seen = swapped.load(); !swapped.compare_exchange_strong(seen, seen + 3);) {
         }
         if constexpr (std::is_integral_v<T>) {
             Atomic<T>(x[7]) &= ~T(1 << i % 3);
             Atomic<T>(x[8]) |= T(1) << i % 20;
             Atomic<T>(x[9]) ^= T(i + 1);
         }
     }).wait();
    EXPECT(x[0] == 4950 && x[1] == T(-200) && x[2] == T(std::is_signed_v<T> ? -5 : 5));
    EXPECT(x[3] == 99 && x[4] == 1 && x[5] == 99 && x[6] == 300);
    EXPECT(!std::is_integral_v<T> || (x[7] == 120 && x[8] == (1 << 20) - 1 && x[9] == 100));
}

void atomics(queue& q) {
    atomics_on<int>(q);
    atomics_on<unsigned long>(q);
    atomics_on<float>(q);
    atomics_on<double>(q);
}

struct __attribute__((packed)) Fields { unsigned low : 11; int high : 13; };

void numbers(queue& q) {
    auto* x = zeros<double>(q, 7);
    auto* fields = zeros<Fields>(q, 2);
    x[0] = 0.7;
    fields[0] = fields[1] = {5, -90};
    q.single_task([=] {
         x[1] = std::sin(x[0]) + std::abs(std::exp(std::complex<double>(x[0], 2)));
         x[2] = half(x[0]) * half(3);
         x[3] = float(ext::oneapi::bfloat16(float(x[0])));
         x[4] = dot(double3(x[0], 2, 3), double3(1, 1, 2));
         x[5] = (float4(x[0]) * 2).convert<int, rounding_mode::rtp>().w();
         size_t product;
         x[6] = __builtin_mul_overflow(size_t(fields[0].low), size_t(x[0] * 9), &product);
         fields[0].high /= 4;
     }).wait();
    EXPECT(std::abs(x[1] - std::sin(0.7) - std::exp(0.7)) < 1e-12 && x[2] == 2.1015625);
    EXPECT(x[3] == 0.69921875 && std::abs(x[4] - 8.7) < 1e-12 && x[5] == 2);
    EXPECT(!x[6] && fields[0].low == 5 && fields[0].high == -22 && fields[1].low == 5);
}

struct Scale { int factor; float offset; };
constexpr specialization_id<Scale> scale(Scale{1, 0.5f});

void specialisation(queue& q) {
    auto* x = zeros<float>(q, 2);
    for (int round : {0, 1}) {
        q.submit([&](handler& h) {
             if (round) h.set_specialization_constant<scale>({42, 0.25f});
             h.single_task([=](kernel_handler k) {
                 const Scale given = k.get_specialization_constant<scale>();
                 x[round] = given.factor + given.offset;
             });
         }).wait();
    }
    EXPECT(x[0] == 1.5f && x[1] == 42.25f);
}

experimental::device_global<int[2]> in_usm;
experimental::device_global<int, decltype(experimental::properties(experimental::device_image_scope))>
    in_image;

void globals(queue& q) {
    int given = 5, got = 0;
    auto* x = zeros<int>(q, 1);
    q.copy(&given, in_usm, 1).wait();
    q.single_task([=] { in_usm[1] = in_image.get() += in_usm[0] + 2; }).wait();
    q.single_task([=] { *x = in_usm[1]++ * 10 + in_image.get(); }).wait();
    q.copy(in_usm, &got, 1, 1).wait();
    EXPECT(*x == 77 && got == 8);
}

void ranges(queue& q) {
    auto* x = zeros<int>(q, 4);
    // More groups along a grid's y and z than one grid may have.
    q.parallel_for(nd_range<3>({65537, 1, 1}, {1, 1, 1}), [=](nd_item<3> i) {
         if (i.get_group(0) >= 65534) Atomic<int>(x[0]) += i.get_group_range(0) - i.get_global_id(0);
     }).wait();
    q.parallel_for(range<3>(3, 5, 7), [=](item<3> i) { Atomic<int>(x[1]) += i.get_linear_id(); })
        .wait();
    q.parallel_for(nd_range<2>({4, 6}, {2, 3}, {100, 1000}), [=](nd_item<2> i) {
         Atomic<int>(x[2]) += i.get_global_id(0) + i.get_global_id(1);
     }).wait();
    q.parallel_for(range<1>(0), [=](id<1>) { x[3] = 1; }).wait();
    EXPECT(x[0] == 6 && x[1] == 104 * 105 / 2 && x[2] == 24 * 1104 && x[3] == 0);
}

void required_sizes(queue& q) {
    auto* x = zeros<int>(q, 1);
    auto kernel = [=](nd_item<2> i) [[sycl::reqd_work_group_size(2, 4)]] {
        if (!i.get_global_linear_id()) *x = i.get_local_range(0) * 10 + i.get_local_range(1);
    };
    q.parallel_for(nd_range<2>({4, 8}, {2, 4}), kernel).wait();
    EXPECT(*x == 24);
    try {
        q.parallel_for(nd_range<2>({4, 8}, {4, 2}), kernel).wait();
    } catch (const exception& error) {
        EXPECT(error.code() == errc::nd_range);
        return;
    }
    EXPECT(!"a wrong size is refused");
}

void stray_pointers(queue& q) {
    int *before = zeros<int>(q, 1024), *x = zeros<int>(q, 1024), *after = zeros<int>(q, 1024);
    int on_host = 0;
    volatile long far = 1l << 40;
    auto store = [&](int* base, long index, int* unused) {
        q.single_task([=] { base[index] = *(index == 12345 ? unused : base + index) + 1; }).wait();
    };
    store(x - far, far, nullptr);
    store(x + 1024, -1023, nullptr);
    store(x - 1, 3, nullptr);
    store(x, 3, &on_host);
    EXPECT(x[0] == 1 && x[1] == 1 && x[2] == 1 && x[3] == 1 && !before[1023] && !after[0]);
}

void host_order(queue& q) {
    std::vector<int> host(1 << 16, 1);
    int *a = malloc_device<int>(host.size(), q), *b = zeros<int>(q, host.size());
    event last = q.fill(a, 20, host.size());
    last = q.prefetch(b, 0, last);
    last = q.mem_advise(nullptr, 0, 0, last);
    last = q.copy(a, host.data(), host.size(), last);
    last = q.copy(host.data(), b, host.size(), last);
    last = q.submit([&](handler& h) {
        h.depends_on(last);
        h.host_task([&] { host[7] += b[7]; });
    });
    q.copy(host.data(), b, host.size(), last).wait();
    EXPECT(b[7] == 40 && b[65535] == 20);
}

// These three do not check themselves.
void printing(queue& q) {
    q.single_task([=] {
         experimental::printf("%s %5.2f %ld %c%%\n", "text", 2.5f, -(1l << 40), 'x');
     }).wait();
    q.submit([&](handler& h) {
         stream out(256, 64, h);
         h.single_task([=] { out << "stream " << 42 << endl; });
     }).wait();
}

void failing(queue& q) {
    auto* x = zeros<int>(q, 1);
    q.single_task([=] { assert(*x == 1); });
    q.wait_and_throw();
}

class overrun;

void overrunning(queue& q) {
    auto* x = zeros<int>(q, 10);
    q.parallel_for<overrun>(11, [=](id<1> i) { x[i] = 1; });
    q.wait_and_throw();
}

int main(int count, char** words) {
    using Features = std::map<std::string, void (*)(queue&)>;
#define NAMED(name) {#name, name}
    Features all{NAMED(buffers),        NAMED(reductions),     NAMED(collectives), NAMED(sub_groups),
                 NAMED(local_memory),   NAMED(hierarchy),      NAMED(atomics),     NAMED(numbers),
                 NAMED(specialisation), NAMED(globals),        NAMED(ranges),      NAMED(host_order),
                 NAMED(required_sizes), NAMED(stray_pointers)};
    std::vector<std::string> names(words + 1, words + count);
    if (names.empty()) {
        for (const auto& feature : all) names.push_back(feature.first);
    }
    all.insert({NAMED(printing), NAMED(failing), NAMED(overrunning)});
    queue q;
    int failures = 0;
    for (const std::string& name : names) {
        try {
            all.at(name)(q);
            std::printf("%s: ok\n", name.c_str());
        } catch (const std::exception& error) {
            std::printf("%s: %s\n", name.c_str(), error.what());
            ++failures;
        }
        std::fflush(stdout);
    }
    return failures;
}
