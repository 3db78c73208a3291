// select. Given: Element, the type T that the condition sees, and holds(x).
// Each warp has a share of its block's chunk, and a count of its own.

using Item = ReadAs<Element>::Type;

// Calls keep(element, rank) for those of the warp's elements that are selected, and counts them.
template <class Keep>
__device__ inline Index for_each_selected(const Element* elements, Index n, Index chunk, Keep keep) {
    const Item* in = reinterpret_cast<const Item*>(elements);
    Index count = 0;
#if THREADS == 1
    for (Index at = chunk_begin(chunk), end = chunk_end(chunk, n); at < end; ++at) {
        keep(in[at], count);  // with no branch: the next element replaces one that is not selected
        count += holds(T(in[at]));
    }
#else
    constexpr int UNROLLED = 8;
    Index at = chunk_begin(chunk) + warp_index() * (chunk / WARPS);
    for (Index end = lesser(at + chunk / WARPS, n); at < end; at += UNROLLED * LANES) {
        Item items[UNROLLED];
#pragma unroll
        for (int r = 0; r < UNROLLED; ++r) {
            items[r] = in[lesser(at + r * LANES + lane_index(), end - 1)];
        }
#pragma unroll
        for (int r = 0; r < UNROLLED; ++r) {
            bool is_selected = at + r * LANES + lane_index() < end && holds(T(items[r]));
            LaneMask selected = ballot(is_selected);
            if (is_selected) keep(items[r], count + count_lanes(selected & earlier_lanes()));
            count += count_lanes(selected);
        }
    }
#endif
    return count;
}

__device__ inline Index warp_in_grid() { return Index(blockIdx.x) * WARPS + threadIdx.x / LANES; }

struct Discard {
    __device__ void operator()(const Item&, Index) const {}
};

// `room` also guards against a condition that answers differently the second time.
struct Store {
    Element* out;
    Index room;
    __device__ void operator()(const Item& item, Index rank) const {
        if (rank < room) reinterpret_cast<Item*>(out)[rank] = item;
    }
};

__global__ void __launch_bounds__(THREADS)
    select_count(const Element* in, Index n, Index chunk, Index* counts) {
    Index count = for_each_selected(in, n, chunk, Discard{});
    if (threadIdx.x % LANES == 0) counts[warp_in_grid()] = count;
}

// `ends` is the inclusive scan of the counts.
__global__ void __launch_bounds__(THREADS)
    select_store(const Element* in, Index n, Index chunk, const Index* ends, Element* out) {
    Index warp = warp_in_grid(), begin = warp ? ends[warp - 1] : 0;
    if (ends[warp] > begin) for_each_selected(in, n, chunk, Store{out + begin, ends[warp] - begin});
}
