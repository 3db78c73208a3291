// A short array is sorted by one block, in one launch. Runs of 1, 2, 4, ... keys are merged in
// pairs, and each key finds its place by bisecting the other run.
// Given: what keys.hip needs, Value, HAS_VALUES and the greatest LENGTH.

constexpr int EACH = LENGTH / THREADS;
constexpr int UNROLLED = PARTS == 1 ? 16 : 1;  // comparing complex keys takes too much code

// Complementing an order reverses it, unless it is a complex number's, whose NaNs are grouped.
struct Direction {
    bool descending;

    __device__ bool swaps() const { return PARTS > 1 && descending; }
    __device__ bool precedes(Order a, Order b) const {
        return swaps() ? b.is_below(a) : a.is_below(b);
    }
    __device__ Order of(Key key) const {
        Order order = order_of(key);
        if (PARTS == 1 && descending) order.parts[0] = Bits(~order.parts[0]);
        return order;
    }
    __device__ Order last() const {
        Order order;
        for (int part = 0; part < PARTS; ++part) order.parts[part] = swaps() ? 0 : Bits(~Bits(0));
        return order;
    }
};

// Where the key at `at` goes when its run is merged with the one beside it.
__device__ inline int merged_place(const Order* orders, int at, int run, Direction direction) {
    Order own = orders[at];
    bool is_second = at & run;  // then it goes after its equals in the other run
    auto follows = [=](Order met) {
        return direction.precedes(met, own) | (is_second & !direction.precedes(own, met));
    };
    int other = (at ^ run) & -run, passed = other;
#pragma unroll UNROLLED
    for (int step = LENGTH / 4; step; step /= 2) {
        if (step < run && follows(orders[passed + step - 1])) passed += step;
    }
    return (at & ~run) + (passed - other) + follows(orders[passed]);
}

__global__ void __launch_bounds__(THREADS)
    merge_sort(Element* elements, void* any_values, int n, bool descending) {
    __shared__ Order orders[LENGTH];
    __shared__ unsigned short origins[LENGTH];
    Direction direction = {descending};
    Key* keys = reinterpret_cast<Key*>(elements);
    Value* values = static_cast<Value*>(any_values);
    Key items[EACH] = {};
    Value carried[EACH] = {};
    auto at = [](int i) { return i * THREADS + int(threadIdx.x); };
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
        if (at(i) < n) items[i] = keys[at(i)];
        if (at(i) < n && HAS_VALUES) carried[i] = values[at(i)];
        orders[at(i)] = at(i) < n ? direction.of(items[i]) : direction.last();
        origins[at(i)] = at(i);
    }
    // A thread takes the key that lies at its index now, so neighbours bisect along one path.
#pragma unroll UNROLLED
    for (int run = 1; run < LENGTH; run *= 2) {
        if (run >= n) break;
        Order moved[EACH] = {};
        int places[EACH] = {}, origin[EACH] = {};
        __syncthreads();
#pragma unroll
        for (int i = 0; i < EACH; ++i) {
            if (at(i) >= n) continue;
            moved[i] = orders[at(i)];
            origin[i] = origins[at(i)];
            places[i] = merged_place(orders, at(i), run, direction);
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < EACH; ++i) {
            if (at(i) >= n) continue;
            orders[places[i]] = moved[i];
            origins[places[i]] = origin[i];
        }
    }
    __shared__ unsigned short destinations[LENGTH];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < EACH; ++i) destinations[origins[at(i)]] = at(i);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
        if (at(i) < n) keys[destinations[at(i)]] = items[i];
        if (at(i) < n && HAS_VALUES) values[destinations[at(i)]] = carried[i];
    }
}
