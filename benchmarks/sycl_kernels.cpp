// Three kernels in SYCL, as sycl.py has them in HIP: `sycl_kernels COUNT SIDE LAUNCHES ROUNDS`.
// It prints each one's name, its least seconds for a launch, and a value that it computed.
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include <sycl/sycl.hpp>

using namespace sycl;

constexpr int tile = 16, block = 256, blocks = 1024;

int main(int, char** words) {
    const size_t count = std::atol(words[1]);
    const int side = std::atoi(words[2]), launches = std::atoi(words[3]);
    const int rounds = std::atoi(words[4]);
    queue q(property::queue::in_order{});
    auto filled = [&](size_t length, float value) {
        float* data = malloc_device<float>(length, q);
        q.fill(data, value, length).wait();
        return data;
    };
    auto measure = [&](const char* name, float* result, auto launch) {
        double least = 1e9;
        for (int round = 0; round <= rounds; ++round) {  // the first compiles
            const auto start = std::chrono::steady_clock::now();
            for (int each = 0; each < launches; ++each) launch();
            q.wait();
            const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
            if (round) least = std::min(least, took.count() / launches);
        }
        float value;
        q.copy(result, &value, 1).wait();
        std::printf("%s %g %.9g\n", name, least, value);
    };

    float *x = filled(count, 1), *y = filled(count, 0), *sums = filled(blocks, 0);
    measure("axpy", y, [&] { q.parallel_for(count, [=](id<1> i) { y[i] += 2 * x[i]; }); });

    measure("reduction", sums, [&] {
        q.parallel_for(nd_range<1>(blocks * block, block), [=](nd_item<1> item) {
            float sum = 0;
            for (size_t i = item.get_global_id(0); i < count; i += item.get_global_range(0)) {
                sum += x[i];
            }
            sum = reduce_over_group(item.get_group(), sum, plus<>());
            if (item.get_local_id(0) == 0) sums[item.get_group(0)] = sum;
        });
    });

    float *a = filled(side * side, 1), *b = filled(side * side, 2), *c = filled(side * side, 0);
    measure("product", c, [&] {
        q.submit([&](handler& h) {
            local_accessor<float[tile][tile], 0> left(h), right(h);
            const nd_range<2> shape(range<2>(side, side), range<2>(tile, tile));
            h.parallel_for(shape, [=](nd_item<2> item) {
                float(&l)[tile][tile] = left, (&r)[tile][tile] = right;
                const int i = item.get_local_id(0), j = item.get_local_id(1);
                const int row = item.get_global_id(0), column = item.get_global_id(1);
                float sum = 0;
                for (int start = 0; start < side; start += tile) {
                    l[i][j] = a[row * side + start + j];
                    r[i][j] = b[(start + i) * side + column];
                    group_barrier(item.get_group());
                    for (int k = 0; k < tile; ++k) sum += l[i][k] * r[k][j];
                    group_barrier(item.get_group());
                }
                c[row * side + column] = sum;
            });
        });
    });
}
