// Sub-groups, which are runs of a warp's lanes, and collectives over them and over work-groups.
// A collective's kind is SPIR-V's: 0 reduces, 1 scans inclusively and 2 exclusively.
SPIRV_INLINE u32 rank() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

SPIRV_INLINE u32 group_size() { return blockDim.x * blockDim.y * blockDim.z; }

template <class T> using Shuffled = typename Sized<(sizeof(T) > 4 ? 8 : 4)>::Unsigned;

template <u32 count> struct Lanes {
    static constexpr u32 width = count < SPIRV_WARP_SIZE ? count : SPIRV_WARP_SIZE;

    static SPIRV_INLINE u32 lane() { return rank() % width; }
    static SPIRV_INLINE u32 first() { return rank() % SPIRV_WARP_SIZE / width * width; }

    // The last sub-group of a work-group may be short.
    static SPIRV_INLINE u32 size() { return Min::of(group_size() - rank() / width * width, width); }
    static SPIRV_INLINE u64 mask() { return low_bits(size()) << first(); }

    // These two involve the lanes that reach them together.
    template <class T> static SPIRV_INLINE T shuffle(T value, u32 source) {
        Shuffled<T> word = bit_cast<Bits<T>>(value);
        return bit_cast<T>(Bits<T>(__shfl(word, i32(first() + source % width))));
    }

    static SPIRV_INLINE u64 ballot(bool vote) { return u64(__ballot(vote)) >> first() & low_bits(width); }

    // All the lanes reach these. NVIDIA's must be told to wait for one another.
#ifdef __HIP_PLATFORM_NVIDIA__
    template <class T> static SPIRV_INLINE T broadcast(T value, u32 source) {
        Shuffled<T> word = bit_cast<Bits<T>>(value);
        return bit_cast<T>(Bits<T>(__shfl_sync(u32(mask()), word, i32(source), width)));
    }

    static SPIRV_INLINE bool any(bool vote) { return __any_sync(u32(mask()), vote); }
#else
    template <class T> static SPIRV_INLINE T broadcast(T value, u32 source) {
        return shuffle(value, source);
    }

    static SPIRV_INLINE bool any(bool vote) { return ballot(vote) != 0; }
#endif

    static SPIRV_INLINE void barrier() {
#if defined(__HIP_PLATFORM_AMD__)
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
        __builtin_amdgcn_wave_barrier();
        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
#elif SPIRV_WARP_SIZE == 32
        __syncwarp(u32(mask()));
#else
        __syncwarp(mask());
#endif
    }

    template <class Operation, int kind, class T>
    static SPIRV_INLINE T collective(T value, T identity) {
        if (kind == 0 && size() == width) {
#pragma unroll
            for (u32 distance = 1; distance < width; distance *= 2) {
                value = Operation::of(value, broadcast(value, lane() ^ distance));
            }
            return value;
        }
#pragma unroll
        for (u32 distance = 1; distance < width; distance *= 2) {
            bool has_one = lane() >= distance;
            T earlier = broadcast(value, has_one ? lane() - distance : 0);
            value = has_one ? Operation::of(earlier, value) : value;
        }
        if (kind == 0) return broadcast(value, size() - 1);
        if (kind == 1) return value;
        return either(lane() == 0, identity, broadcast(value, lane() ? lane() - 1 : 0));
    }

    template <class Operation, int kind, class T>
    static SPIRV_INLINE T among_active(T value, T identity) {
        u64 active = ballot(true);
        if (active == low_bits(size())) return collective<Operation, kind>(value, identity);
        T result = identity;
        for (; active; active &= active - 1) {
            u32 source = lowest_bit(active);
            T other = shuffle(value, source);
            if (kind == 0 || source + (kind == 2) <= lane()) result = Operation::of(result, other);
        }
        return result;
    }
};

using Warp = Lanes<SPIRV_WARP_SIZE>;

// Two rows, so that a collective can fill the first while slow threads still read the last one's
// second.
template <class T> SPIRV_INLINE T* scratch(u32 row) {
    __shared__ u64 rows[2][32];
    return (T*)rows[row];
}

template <class Operation, int kind, class T> SPIRV_INLINE T group_collective(T value, T identity) {
    const u32 warp = rank() / Warp::width, warps = (group_size() - 1) / Warp::width + 1;
    T *totals = scratch<T>(0), *sums = scratch<T>(1);
    value = Warp::collective<Operation, kind ? 1 : 0>(value, identity);
    if (Warp::lane() == Warp::size() - 1) totals[warp] = value;
    __syncthreads();
    if (warp == 0) {
        T total = rank() < warps ? totals[rank()] : identity;
        total = Warp::collective<Operation, 1>(total, identity);
        if (rank() < warps) sums[rank()] = total;
    }
    __syncthreads();
    if (kind == 0) return sums[warps - 1];
    if (kind == 2) {
        T earlier = Warp::broadcast(value, Warp::lane() ? Warp::lane() - 1 : 0);
        if (Warp::lane() == 0) return warp ? sums[warp - 1] : identity;
        value = earlier;
    }
    return warp ? Operation::of(sums[warp - 1], value) : value;
}

template <class T> SPIRV_INLINE T group_broadcast(T value, u32 source) {
    if (rank() == source) *scratch<T>(0) = value;
    __syncthreads();
    value = *scratch<T>(0);
    __syncthreads();
    return value;
}
