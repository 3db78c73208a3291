// A stable radix sort, a byte at a time from the least significant.
// Given: what keys.hip needs, Value, HAS_VALUES, Place for an index, and a thread's ITEMS.
//
// A pass is three launches: count each chunk's digits, turn the counts into offsets, and scatter
// the keys to the other of two buffers. A pass in which all keys have one digit moves nothing, so
// only the device knows which buffer has the keys.

constexpr int RADIX = 256;

struct Progress {
    Index totals[RADIX];      // of each digit, in this pass
    unsigned is_in_spare[2];  // before a pass, by its parity

    __device__ bool reads_spare(unsigned pass) const { return pass && is_in_spare[pass % 2]; }
};

struct Digits {
    unsigned pass;
    bool descending;

    __device__ unsigned of(Key key) const {
        Order order = order_of(key);
        if (PARTS > 1 && pass == sizeof(Key)) return order.nan_group();
        Index bits = PARTS == 1 || pass >= sizeof(Bits) ? order.parts[0] : order.parts[PARTS - 1];
        unsigned byte = pass % sizeof(Bits);
#if THREADS > 1
        return __byte_perm(unsigned(byte < 4 ? bits : bits >> 32), 0, 0x4440 + byte % 4);
#else
        return bits >> 8 * byte & (RADIX - 1);
#endif
    }

    // The digit that has this position in the result.
    __device__ unsigned at(unsigned position) const {
        return descending ? RADIX - 1 - position : position;
    }
};

template <class V> struct Buffers {
    const V* __restrict__ in;
    V* __restrict__ out;

    __device__ Buffers(void* home, void* spare, bool reads_spare)
        : in(static_cast<V*>(reads_spare ? spare : home)),
          out(static_cast<V*>(reads_spare ? home : spare)) {}
};

// How many keys with a digit come before a tile's. `of_chunks` has a row for each digit and a
// column for each chunk. `in_chunk` has a row for each tile, and counts from its chunk's start.
struct Offsets {
    const Index *totals, *of_chunks;
    const unsigned* in_chunk;
};

#if THREADS == 1  // a chunk is one tile

// What a chunk's keys, and the next one after them, may turn out to be.
constexpr unsigned IN_ORDER = 1, BACKWARDS = 2;

// Runs before the first pass. With one tile to a chunk, `in_chunk` is free to hold its answers.
__global__ void __launch_bounds__(THREADS)
    sort_inspect(const Element* elements, Index n, Index chunk, bool descending, unsigned* trends) {
    constexpr Index RUN = 256;  // keys between branches
    constexpr bool TIES_DIFFER = HAS_VALUES || KIND == 'f';  // and so must not be turned round
    const Key* keys = reinterpret_cast<const Key*>(elements);
    const Key *lesser_keys = keys + descending, *greater_keys = keys + !descending;
    auto never = [=](auto is_fault) {
        unsigned faults = 0;
        for (Index at = chunk_begin(chunk), end = chunk_end(chunk, n - 1); at < end && !faults;) {
            for (Index stop = lesser(at + RUN, end); at < stop; ++at) {
                faults |= is_fault(order_of(lesser_keys[at]), order_of(greater_keys[at]));
            }
        }
        return !faults;
    };
    bool never_falls = never([](Order a, Order b) { return b.is_below(a); });
    bool never_rises =
        never([](Order a, Order b) { return TIES_DIFFER ? !b.is_below(a) : a.is_below(b); });
    trends[blockIdx.x] = IN_ORDER * never_falls | BACKWARDS * never_rises;
}

__device__ inline unsigned trend_of_all(const unsigned* trends) {
    unsigned trend = IN_ORDER | BACKWARDS;
    for (unsigned block = 0; block < gridDim.x; ++block) trend &= trends[block];
    return trend;
}

template <class V> __device__ inline void reverse_chunk(void* memory, Index n, Index chunk) {
    V* items = static_cast<V*>(memory);
    for (Index at = chunk_begin(chunk), end = chunk_end(chunk, n / 2); at < end; ++at) {
        V item = items[at];
        items[at] = items[n - 1 - at];
        items[n - 1 - at] = item;
    }
}

// Runs next. Keys that were backwards are then in order.
__global__ void __launch_bounds__(THREADS)
    sort_reverse(Element* keys, void* values, Index n, Index chunk, const unsigned* trends) {
    if (trend_of_all(trends) != BACKWARDS) return;
    reverse_chunk<Key>(keys, n, chunk);
    if (HAS_VALUES) reverse_chunk<Value>(values, n, chunk);
}

__device__ inline void count_chunk(const Key* in, Index at, Index end, Digits digits, Index* counts,
                                   const unsigned* trends) {
    // Several tables, so that a run of one digit is not a chain of loads and stores.
    constexpr int TABLES = 4;
    unsigned tables[TABLES][RADIX] = {};
    if (trend_of_all(trends)) {  // in order by now: one digit for all, so that nothing moves
        tables[0][0] = end - at;
        at = end;
    }
    for (; at + TABLES <= end; at += TABLES) {
        for (int t = 0; t < TABLES; ++t) ++tables[t][digits.of(in[at + t])];
    }
    for (; at < end; ++at) ++tables[0][digits.of(in[at])];
    for (int digit = 0; digit < RADIX; ++digit) {
        Index count = 0;
        for (int t = 0; t < TABLES; ++t) count += tables[t][digit];
        counts[digit * gridDim.x] = count;
    }
}

__device__ inline Index sum_of_earlier_threads(Index, int = 0) { return 0; }

__device__ inline void scatter(Buffers<Key> keys, Buffers<Value> values, Index n, Index chunk,
                               unsigned chunks, Digits digits, Offsets offsets) {
    Index next[RADIX], start = 0;
    for (int position = 0; position < RADIX; ++position) {
        unsigned digit = digits.at(position);
        next[digit] = start + offsets.of_chunks[digit * chunks + blockIdx.x];
        start += offsets.totals[digit];
    }
    for (Index at = chunk_begin(chunk), end = chunk_end(chunk, n); at < end; ++at) {
        Key key = keys.in[at];
        Index place = next[digits.of(key)]++;
        keys.out[place] = key;
        if (HAS_VALUES) values.out[place] = values.in[at];
    }
}

#else

static_assert(THREADS >= RADIX, "each digit has a thread");
constexpr int TILE = THREADS * ITEMS;

__device__ inline void count_chunk(const Key* in, Index at, Index end, Digits digits, Index* counts,
                                   unsigned* in_chunk) {
    constexpr int N = (ITEMS & -ITEMS) < PACK_LENGTH<Key> ? ITEMS & -ITEMS : PACK_LENGTH<Key>;
    __shared__ unsigned table[RADIX];
    int thread = threadIdx.x;
    if (thread < RADIX) table[thread] = 0;
#pragma unroll 1
    for (; at < end; at += TILE) {
        if (thread < RADIX) in_chunk[at / TILE * RADIX + thread] = table[thread];
        __syncthreads();
        if (at + TILE <= end && holds_packs<N>(in)) {
            Pack<Key, N> packs[ITEMS / N];
#pragma unroll
            for (int p = 0; p < ITEMS / N; ++p) {
                packs[p] = reinterpret_cast<const Pack<Key, N>*>(in + at)[p * THREADS + thread];
            }
#pragma unroll
            for (int i = 0; i < ITEMS; ++i) {
                atomicAdd(&table[digits.of(packs[i / N].items[i % N])], 1u);
            }
        } else {
#pragma unroll 4
            for (int i = thread, length = int(lesser(end - at, TILE)); i < length; i += THREADS) {
                atomicAdd(&table[digits.of(in[at + i])], 1u);
            }
        }
        __syncthreads();
    }
    if (thread < RADIX) counts[thread * gridDim.x] = table[thread];
}

// The whole block calls this. Calls with no barrier between them need a `turn` each.
template <class V> __device__ inline V sum_of_earlier_threads(V value, int turn = 0) {
    __shared__ V warp_totals[2][WARPS];
    V sum = value;
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2) {
        V earlier = shuffle_up(sum, distance);
        if (lane_index() >= distance) sum += earlier;
    }
    if (lane_index() == LANES - 1) warp_totals[turn][warp_index()] = sum;
    __syncthreads();
#pragma unroll
    for (int w = 0; w < WARPS - 1; ++w) sum += w < warp_index() ? warp_totals[turn][w] : 0;
    return sum - value;
}

// The lanes whose digit has this bit as the caller's has it.
__device__ inline LaneMask agreeing_lanes(unsigned digit, unsigned bit) {
#ifdef __HIP_PLATFORM_NVIDIA__  // from the C++ below, NVRTC makes twice the instructions
    LaneMask votes;
    asm("{ .reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0;"
        "vote.ballot.sync.b32 %0, p, 0xffffffff; @!p not.b32 %0, %0; }"
        : "=&r"(votes) : "r"(digit), "r"(bit));
    return votes;
#else
    LaneMask votes = ballot(digit & bit);
    return digit & bit ? votes : ~votes;
#endif
}

// Hands the next values of a digit's counter to the lanes with that digit, in their order.
__device__ inline unsigned take_rank(unsigned digit, unsigned* counters) {
    LaneMask peers = ~LaneMask(0);
#pragma unroll
    for (unsigned bit = 1; bit < RADIX; bit *= 2) peers &= agreeing_lanes(digit, bit);
    unsigned earlier = count_lanes(peers & earlier_lanes()), first = counters[digit];
    sync_warp();
    if (earlier == 0) counters[digit] = first + count_lanes(peers);
    sync_warp();
    return first + earlier;
}

struct Workspace {
    unsigned counters[WARPS][RADIX];
    Place bases[RADIX];  // a key's place, less its rank in the tile
    union {
        Key keys[TILE];
        Value values[TILE];
    };
};
static_assert(sizeof(Workspace) == SHARED_BYTES, "the launch must provide it");

// Sorts a tile in __shared__ memory, so that each digit's keys leave in one run.
// Unless it is WHOLE, keys that sort last fill it up.
template <bool WHOLE>
__device__ inline void scatter_tile(Buffers<Key> keys, Buffers<Value> values, int length,
                                    unsigned column, unsigned chunks, Digits digits,
                                    Offsets offsets) {
    extern __shared__ Index memory[];
    Workspace& shared = *reinterpret_cast<Workspace*>(memory);
    int thread = threadIdx.x, first = warp_index() * (ITEMS * LANES) + lane_index();
    Index tile = Index(blockIdx.x) * TILE;
    auto exists = [=](int i) { return WHOLE || first + i * LANES < length; };
    auto source = [=](int i) { return exists(i) ? i * LANES : -first; };
    Key items[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) items[i] = (keys.in + tile + first)[source(i)];
    auto digit_of = [&](int i) { return exists(i) ? digits.of(items[i]) : digits.at(RADIX - 1); };

    unsigned* counters = shared.counters[warp_index()];
#pragma unroll
    for (int digit = 0; digit < RADIX; digit += LANES) counters[digit + lane_index()] = 0;
    bool has_digit = THREADS == RADIX || thread < RADIX;
    unsigned own = digits.at(thread % RADIX);
    Place base = offsets.of_chunks[own * chunks + column];
    base += offsets.in_chunk[Index(blockIdx.x) * RADIX + own];
    base += sum_of_earlier_threads(Place(offsets.totals[own]), 0);
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) atomicAdd(&counters[digit_of(i)], 1u);
    __syncthreads();

    unsigned count = 0;
#pragma unroll
    for (int w = 0; w < WARPS; ++w) count += has_digit ? shared.counters[w][own] : 0;
    unsigned start = sum_of_earlier_threads(count, 1);
    if (has_digit) {
        shared.bases[own] = base - start;
#pragma unroll
        for (int w = 0; w < WARPS; ++w) {
            unsigned in_warp = shared.counters[w][own];
            shared.counters[w][own] = start;
            start += in_warp;
        }
    }
    __syncthreads();

    unsigned ranks[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        ranks[i] = take_rank(digit_of(i), counters);
        shared.keys[ranks[i]] = items[i];
    }
    Value carried[ITEMS];
    if constexpr (HAS_VALUES) {
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) carried[i] = (values.in + tile + first)[source(i)];
    }
    __syncthreads();

    Place places[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        int rank = i * THREADS + thread;
        Key key = shared.keys[rank];
        places[i] = shared.bases[digits.of(key)] + rank;
        if (WHOLE || rank < length) keys.out[places[i]] = key;
    }
    if constexpr (HAS_VALUES) {
        __syncthreads();
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) shared.values[ranks[i]] = carried[i];
        __syncthreads();
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) {
            int rank = i * THREADS + thread;
            if (WHOLE || rank < length) values.out[places[i]] = shared.values[rank];
        }
    }
}

// A block has one tile, not a chunk. Neighbouring tiles then run together, and the runs that they
// write meet in the cache, instead of reaching memory as parts of lines.
__device__ inline void scatter(Buffers<Key> keys, Buffers<Value> values, Index n, Index chunk,
                               unsigned chunks, Digits digits, Offsets offsets) {
    int length = int(lesser(n - Index(blockIdx.x) * TILE, TILE));
    unsigned column = blockIdx.x / unsigned(chunk / TILE);
    if (length == TILE) scatter_tile<true>(keys, values, length, column, chunks, digits, offsets);
    else scatter_tile<false>(keys, values, length, column, chunks, digits, offsets);
}

#endif

__global__ void __launch_bounds__(THREADS)
    sort_count(const Element* keys, const Element* spare_keys, Index n, Index chunk, unsigned pass,
               Progress* progress, Index* counts, unsigned* in_chunk) {
    bool reads_spare = progress->reads_spare(pass);
    if (blockIdx.x == 0 && threadIdx.x == 0) progress->is_in_spare[(pass + 1) % 2] = !reads_spare;
    count_chunk(reinterpret_cast<const Key*>(reads_spare ? spare_keys : keys), chunk_begin(chunk),
                chunk_end(chunk, n), {pass, false}, counts + blockIdx.x, in_chunk);
}

// With several threads in a block, there is a block for each digit.
__global__ void __launch_bounds__(THREADS)
    sort_offsets(Index n, int chunks, unsigned pass, Progress* progress, Index* counts) {
    int each = (chunks + THREADS - 1) / THREADS;
    int begin = min(int(threadIdx.x) * each, chunks), end = min(begin + each, chunks);
    for (int digit = blockIdx.x; digit < RADIX; digit += gridDim.x) {
        Index *row = counts + digit * chunks, own = 0;
        for (int column = begin; column < end; ++column) own += row[column];
        Index offset = sum_of_earlier_threads(own);
        for (int column = begin; column < end; ++column) {
            Index count = row[column];
            row[column] = offset;
            offset += count;
        }
        if (threadIdx.x == THREADS - 1) {
            progress->totals[digit] = offset;
            if (offset == n) progress->is_in_spare[(pass + 1) % 2] = progress->reads_spare(pass);
        }
    }
}

__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    sort_scatter(Element* keys, Element* spare_keys, void* values, void* spare_values, Index n,
                 Index chunk, unsigned chunks, unsigned pass, bool descending,
                 const Progress* progress, const Index* of_chunks, const unsigned* in_chunk) {
    bool reads_spare = progress->reads_spare(pass);
    if (progress->reads_spare(pass + 1) == reads_spare) return;
    scatter({keys, spare_keys, reads_spare}, {values, spare_values, reads_spare}, n, chunk, chunks,
            {pass, descending}, {progress->totals, of_chunks, in_chunk});
}

template <class V> __device__ inline void copy_chunk(Buffers<V> buffers, Index n, Index chunk) {
    constexpr int BATCH = THREADS == 1 ? 1 : 8;  // loads that are in flight at once
    Index at = chunk_begin(chunk) + threadIdx.x, end = chunk_end(chunk, n);
    for (; at + (BATCH - 1) * THREADS < end; at += BATCH * THREADS) {
        V items[BATCH];
        for (int i = 0; i < BATCH; ++i) items[i] = buffers.in[at + i * THREADS];
        for (int i = 0; i < BATCH; ++i) buffers.out[at + i * THREADS] = items[i];
    }
    for (; at < end; at += THREADS) buffers.out[at] = buffers.in[at];
}

// Brings the keys home, if the last pass left them in the spare buffer.
__global__ void __launch_bounds__(THREADS)
    sort_finish(Element* keys, Element* spare_keys, void* values, void* spare_values, Index n,
                Index chunk, unsigned passes, const Progress* progress) {
    if (!progress->reads_spare(passes)) return;
    copy_chunk<Key>({keys, spare_keys, true}, n, chunk);
    if (HAS_VALUES) copy_chunk<Value>({values, spare_values, true}, n, chunk);
}
