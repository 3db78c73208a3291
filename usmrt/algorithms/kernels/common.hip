// What every program starts with, after the constants and types that Python writes.
//
// An array is cut into chunks, one for each block. No block ever waits for another, and none uses
// an atomic outside its __shared__ memory: what blocks tell each other goes through a later launch.
// With THREADS of 1, as on the CPU, a block is a plain loop over its chunk.

using Index = unsigned long long;
constexpr int WARPS = THREADS / LANES;

__device__ inline Index lesser(Index a, Index b) { return a < b ? a : b; }
__device__ inline Index chunk_begin(Index chunk) { return blockIdx.x * chunk; }
__device__ inline Index chunk_end(Index chunk, Index n) {
    return lesser(chunk_begin(chunk) + chunk, n);
}

// NumPy takes any byte but 0 as true. C++ knows only 1, and counts with a bool's whole byte.
struct Flag {
    unsigned char byte;
    __device__ operator bool() const { return byte; }
};
template <class V> struct ReadAs { using Type = V; };
template <> struct ReadAs<bool> { using Type = Flag; };

#if THREADS > 1

#if LANES == 64
using LaneMask = unsigned long long;
__device__ inline int count_lanes(LaneMask lanes) { return __popcll(lanes); }
#else
using LaneMask = unsigned;
__device__ inline int count_lanes(LaneMask lanes) { return __popc(lanes); }
#endif

// Every lane of the warp must call these. NVIDIA's lanes can drift apart unless a mask joins them.
#ifdef __HIP_PLATFORM_NVIDIA__
#define WHOLE_WARP(name, ...) name##_sync(~0u, __VA_ARGS__)
#else
#define WHOLE_WARP(name, ...) name(__VA_ARGS__)
#endif

__device__ inline LaneMask ballot(bool vote) { return LaneMask(WHOLE_WARP(__ballot, vote)); }

// Orders the warp's accesses to __shared__ memory. AMD's lanes run in step.
__device__ inline void sync_warp() {
#ifdef __AMDGCN__
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
    __builtin_amdgcn_wave_barrier();
#else
    __syncwarp();
#endif
}

template <class V, class Move> __device__ inline V by_words(V value, Move move) {
    constexpr int WORDS = (sizeof(V) + 3) / 4;
    int words[WORDS] = {};
    memcpy(words, &value, sizeof(V));
#pragma unroll
    for (int w = 0; w < WORDS; ++w) words[w] = move(words[w]);
    memcpy(&value, words, sizeof(V));
    return value;
}
template <class V> __device__ inline V shuffle(V value, int lane) {
    return by_words(value, [=](int word) { return WHOLE_WARP(__shfl, word, lane); });
}
template <class V> __device__ inline V shuffle_up(V value, int distance) {
    return by_words(value, [=](int word) { return WHOLE_WARP(__shfl_up, word, distance); });
}
template <class V> __device__ inline V shuffle_down(V value, int distance) {
    return by_words(value, [=](int word) { return WHOLE_WARP(__shfl_down, word, distance); });
}

__device__ inline int lane_index() { return threadIdx.x % LANES; }
__device__ inline int warp_index() { return threadIdx.x / LANES; }
__device__ inline LaneMask earlier_lanes() { return (LaneMask(1) << lane_index()) - 1; }

// Neighbouring elements that a thread moves with one instruction: 16 bytes, where they fit.
template <class V> constexpr int PACK_LENGTH = 16 % sizeof(V) ? 1 : 16 / sizeof(V);
template <class V, int N>
struct alignas(N > 1 || sizeof(V) == 16 ? N * sizeof(V) : alignof(V)) Pack {
    V items[N];
};
template <int N, class V> __device__ inline bool holds_packs(const V* address) {
    return Index(address) % alignof(Pack<V, N>) == 0;
}

#endif
