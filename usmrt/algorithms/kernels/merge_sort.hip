// A short array is sorted by one block, in one launch. Runs of 1, 2, 4, ... keys are merged in
// pairs, and each key finds its place by bisecting the other run.
// Given: what keys.hip needs, Value, HAS_VALUES and the greatest LENGTH.

__global__ void __launch_bounds__(THREADS)
    merge_sort(Element* elements, void* any_values, int n, bool descending) {
    constexpr int EACH = LENGTH / THREADS;
    __shared__ Order orders[LENGTH];
    Key* keys = reinterpret_cast<Key*>(elements);
    Value* values = static_cast<Value*>(any_values);
    Key items[EACH] = {};
    Value carried[EACH] = {};
    int places[EACH];
    auto exists = [=](int i) { return i * THREADS + int(threadIdx.x) < n; };
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
        places[i] = i * THREADS + threadIdx.x;
        if (exists(i)) items[i] = keys[places[i]];
        if (exists(i) && HAS_VALUES) carried[i] = values[places[i]];
    }
    for (int run = 1; run < n; run *= 2) {
#pragma unroll
        for (int i = 0; i < EACH; ++i) {
            if (exists(i)) orders[places[i]] = order_of(items[i]);
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < EACH; ++i) {
            if (!exists(i)) continue;
            Order own = order_of(items[i]);
            bool is_second = places[i] & run;  // then it goes after its equals in the other run
            int other = (places[i] ^ run) & -run, low = other, high = min(other + run, n);
            while (low < high) {
                int middle = (low + high) / 2;
                Order met = orders[middle];
                bool differs = is_second != descending ? own.is_below(met) : met.is_below(own);
                bool goes_after = differs != is_second;
                low = goes_after ? middle + 1 : low;
                high = goes_after ? high : middle;
            }
            places[i] = (places[i] & ~run) + (low - other);
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
        if (exists(i)) keys[places[i]] = items[i];
        if (exists(i) && HAS_VALUES) values[places[i]] = carried[i];
    }
}
