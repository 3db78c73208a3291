// reduce and scan. Given: Element, Result, the type T of the arithmetic, combine(a, b), whether
// it COMMUTES, whether T IS_FLOAT, and ROWS.
//
// Unless combine COMMUTES, elements are combined in their order. None is assumed to be
// neutral. The grouping follows from the length and the chunk alone, never from timing or from an
// address, which is why floats give the same bits on every run.

using Item = ReadAs<Element>::Type;
__device__ inline const Item* items_of(const Element* in) {
    return reinterpret_cast<const Item*>(in);
}

// What some elements combine to, if there were any.
struct Total {
    T value;
    bool exists;

    __device__ T then(T next) const { return exists ? combine(value, next) : next; }
    __device__ void append(T next) { *this = {then(next), true}; }
};

#if THREADS == 1

// A processor's own prefetcher stops at each page. Asking for what lies past the array is harmless.
template <int N, class In> __device__ inline void fetch_ahead(const In* in) {
    constexpr Index LINE = 64, PAGE = 4096;
    for (Index byte = 0; byte < N * sizeof(In); byte += LINE) {
        __builtin_prefetch(reinterpret_cast<const void*>(Index(in) + PAGE + byte));
    }
}

template <class In> __device__ inline T fold_range(const In* in, Index at, Index end) {
    // The compiler makes vectors of a loop over integers. For floats, it needs separate totals.
    constexpr int WIDTH = 512 / sizeof(T);
    T total = T(in[at]);
    if (COMMUTES && IS_FLOAT && end - at >= WIDTH) {
        T totals[WIDTH];
        for (int k = 0; k < WIDTH; ++k) totals[k] = T(in[at + k]);
        for (at += WIDTH; at + WIDTH <= end; at += WIDTH) {
            fetch_ahead<WIDTH>(in + at);
#pragma clang loop unroll(disable) interleave_count(4)
            for (int k = 0; k < WIDTH; ++k) totals[k] = combine(totals[k], T(in[at + k]));
        }
        total = totals[0];
        for (int k = 1; k < WIDTH; ++k) total = combine(total, totals[k]);
    } else {
        constexpr int RUN = 1024 / sizeof(In);
        for (++at; at + RUN <= end; at += RUN) {
            fetch_ahead<RUN>(in + at);
            for (int k = 0; k < RUN; ++k) total = combine(total, T(in[at + k]));
        }
    }
    for (; at < end; ++at) total = combine(total, T(in[at]));
    return total;
}

__device__ inline void scan_range(const Item* in, Result* out, Index at, Index end, Total carry,
                                  bool exclusive) {
    // Short runs keep a large carry from swallowing small floats one at a time.
    constexpr Index RUN = 1024;
    while (at < end) {
        Index stop = lesser(at + RUN, end);
        T run = T(in[at]);
        out[at] = Result(exclusive ? carry.value : carry.then(run));
        for (++at; at < stop; ++at) {
            T longer = combine(run, T(in[at]));
            out[at] = Result(carry.then(exclusive ? run : longer));
            run = longer;
        }
        carry.append(run);
    }
}

#else

// A warp works on ROWS rows at once. In a row, each lane has N neighbouring elements.
// WHOLE says that all of them exist and are aligned. If not, the last element pads the rest.
template <bool WHOLE, int R, int N, class In>
__device__ inline void load_rows(T (&items)[R][N], const In* in, Index at, Index end) {
#pragma unroll
    for (int r = 0; r < R; ++r) {
        Index first = at + (r * LANES + lane_index()) * N;
        Pack<In, N> pack;
        if (WHOLE) pack = *reinterpret_cast<const Pack<In, N>*>(in + first);
#pragma unroll
        for (int k = 0; k < N; ++k) {
            items[r][k] = T(WHOLE ? pack.items[k] : in[lesser(first + k, end - 1)]);
        }
    }
}

// The result is in the first lane. Only a lane with elements `left` has a value.
template <bool WHOLE, int N> __device__ inline T fold_lanes(T value, int left) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2) {
        T later = shuffle_down(value, distance);
        if (WHOLE || distance * N < left) value = combine(value, later);
    }
    return value;
}

// Appends R rows to the first lane's total. Where combine COMMUTES, each lane keeps its own.
template <bool WHOLE, int R, class In>
__device__ inline void fold_rows(Total& total, const In* in, Index at, Index end) {
    constexpr int N = PACK_LENGTH<In>;
    T items[R][N];
    load_rows<WHOLE>(items, in, at, end);
    int length = int(lesser(end - at, R * LANES * N));
    Total rows = {};
#pragma unroll
    for (int r = 0; r < R; ++r) {
        int left = length - (r * LANES + lane_index()) * N;  // from this lane's first element
        T value = items[r][0];
#pragma unroll
        for (int k = 1; k < N; ++k) {
            if (WHOLE || k < left) value = combine(value, items[r][k]);
        }
        if (!COMMUTES) value = fold_lanes<WHOLE, N>(value, left);
        if (WHOLE || left > 0) rows.append(value);
    }
    if (rows.exists) total.append(rows.value);
}

// The whole block calls this, and every thread gets the result.
template <class In> __device__ inline T fold_range(const In* in, Index begin, Index end) {
    constexpr int N = PACK_LENGTH<In>, ROW = LANES * N;
    __shared__ T warp_totals[WARPS];
    Index share = (end - begin + WARPS * ROW - 1) / (WARPS * ROW) * ROW;
    Index at = lesser(begin + warp_index() * share, end), stop = lesser(at + share, end);
    int first_row = int(lesser(stop - at, ROW));
    Total total = {};
    if (holds_packs<N>(in)) {
#pragma unroll 1
        for (; at + ROWS * ROW <= stop; at += ROWS * ROW) {
            fold_rows<true, ROWS>(total, in, at, stop);
        }
    }
#pragma unroll 1
    for (; at + ROW < stop; at += ROWS * ROW) fold_rows<false, ROWS>(total, in, at, stop);
    if (at < stop) fold_rows<false, 1>(total, in, at, stop);
    if (COMMUTES) total.value = fold_lanes<false, N>(total.value, first_row - lane_index() * N);
    if (lane_index() == 0) warp_totals[warp_index()] = total.value;
    __syncthreads();
    T result = warp_totals[0];
    for (int w = 1; w < WARPS && begin + w * share < end; ++w) {
        result = combine(result, warp_totals[w]);
    }
    return result;
}

constexpr int SCAN_PACK = PACK_LENGTH<Result>;
constexpr int SCAN_TILE = THREADS * ROWS * SCAN_PACK;

// A tile is read before the barrier and written after it, so `out` may be `in`.
template <bool WHOLE>
__device__ inline void scan_tile(const Item* in, Result* out, Index tile, Index end,
                                 Total& carry, bool exclusive, T (&warp_totals)[WARPS]) {
    constexpr int N = SCAN_PACK;
    int lane = lane_index(), warp = warp_index();
    Index at = tile + warp * (ROWS * LANES * N);
    T items[ROWS][N];
    load_rows<WHOLE>(items, in, at, end);

    T before[ROWS];  // all that precedes this lane's elements in the warp
    Total in_warp = {};
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
#pragma unroll
        for (int k = 1; k < N; ++k) items[r][k] = combine(items[r][k - 1], items[r][k]);
        T value = items[r][N - 1];
#pragma unroll
        for (int distance = 1; distance < LANES; distance *= 2) {
            T earlier = shuffle_up(value, distance);
            if (lane >= distance) value = combine(earlier, value);
        }
        value = in_warp.then(value);
        T previous = shuffle_up(value, 1);
        before[r] = lane ? previous : in_warp.value;
        in_warp = {shuffle(value, LANES - 1), true};
    }
    if (lane == 0) warp_totals[warp] = in_warp.value;
    __syncthreads();

    Total warp_prefix = carry;
    T in_tile = warp_totals[0];
#pragma unroll
    for (int w = 1; w < WARPS; ++w) {
        if (w == warp) warp_prefix.append(in_tile);
        in_tile = combine(in_tile, warp_totals[w]);
    }
    carry.append(in_tile);

#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
        Total prefix = warp_prefix;
        if (r || lane) prefix.append(before[r]);
        Index first = at + (r * LANES + lane) * N;
        Pack<Result, N> pack;
        T previous = prefix.value;
#pragma unroll
        for (int k = 0; k < N; ++k) {
            T value = prefix.then(items[r][k]);
            pack.items[k] = Result(exclusive ? previous : value);
            previous = value;
            if (!WHOLE && first + k < end) out[first + k] = pack.items[k];
        }
        if (WHOLE) *reinterpret_cast<Pack<Result, N>*>(out + first) = pack;
    }
}

__device__ inline void scan_range(const Item* in, Result* out, Index at, Index end, Total carry,
                                  bool exclusive) {
    __shared__ T warp_totals[2][WARPS];  // used in turn, which saves a second barrier
    int turn = 0;
    if (holds_packs<SCAN_PACK>(in) && holds_packs<SCAN_PACK>(out)) {
#pragma unroll 1
        for (; at + SCAN_TILE <= end; at += SCAN_TILE, turn ^= 1) {
            scan_tile<true>(in, out, at, end, carry, exclusive, warp_totals[turn]);
        }
    }
#pragma unroll 1
    for (; at < end; at += SCAN_TILE, turn ^= 1) {
        scan_tile<false>(in, out, at, end, carry, exclusive, warp_totals[turn]);
    }
}

#endif

__global__ void __launch_bounds__(THREADS)
    reduce_chunks(const Element* in, Index n, Index chunk, T* totals) {
    T total = fold_range(items_of(in), chunk_begin(chunk), chunk_end(chunk, n));
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

template <class In>
__device__ inline void reduce_in_block(const In* in, Index n, Total start, Result* out) {
    if (n) start.append(fold_range(in, 0, n));
    if (threadIdx.x == 0) *out = Result(start.value);
}

__global__ void __launch_bounds__(THREADS)
    reduce_elements(const Element* in, Index n, T init, bool has_init, Result* out) {
    reduce_in_block(items_of(in), n, {init, has_init}, out);
}

__global__ void __launch_bounds__(THREADS)
    reduce_totals(const T* totals, Index n, T init, bool has_init, Result* out) {
    reduce_in_block(totals, n, {init, has_init}, out);
}

__global__ void __launch_bounds__(THREADS)
    scan_chunks(const Element* in, Index n, Index chunk, const T* totals, T init, bool has_init,
                bool exclusive, Result* out) {
    Total carry = {init, has_init};
    if (blockIdx.x) carry.append(fold_range(totals, 0, blockIdx.x));
    scan_range(items_of(in), out, chunk_begin(chunk), chunk_end(chunk, n), carry, exclusive);
}
