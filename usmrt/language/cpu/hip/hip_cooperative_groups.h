// Blocks, and groups within a warp. A grid cannot be synchronised: no launch is cooperative.
#pragma once

namespace cooperative_groups {

// A whole block, or some lanes of one warp.
class thread_group {
public:
    thread_group(unsigned threads, unsigned rank, usmrt::LaneMask lanes)
        : threads_(threads), rank_(rank), lanes_(lanes) {}

    unsigned size() const { return threads_; }
    unsigned num_threads() const { return threads_; }
    unsigned thread_rank() const { return rank_; }
    bool is_valid() const { return true; }

    void sync(USMRT_CALL_SITE) const {
        lanes_ ? __syncwarp(lanes_, line) : __syncthreads(file, line);
    }

protected:
    friend thread_group tiled_partition(const thread_group&, unsigned);

    // The lane of the member with that rank.
    unsigned lane_of(unsigned rank) const {
        usmrt::LaneMask rest = lanes_;
        for (; rank > 0 && rest & (rest - 1); --rank) {
            rest &= rest - 1;
        }
        return __builtin_ctzll(rest);
    }

    unsigned threads_;
    unsigned rank_;
    usmrt::LaneMask lanes_;  // 0 for a block
};

class thread_block : public thread_group {
public:
    thread_block() : thread_group(size(), thread_rank(), 0) {}

    static unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static unsigned num_threads() { return size(); }
    static unsigned thread_rank() { return usmrt::thread_rank(); }
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 group_dim() { return blockDim; }
    static dim3 dim_threads() { return blockDim; }
    static void sync(USMRT_CALL_SITE) { __syncthreads(file, line); }
};

class grid_group {
public:
    static uint64_t num_blocks() { return uint64_t(gridDim.x) * gridDim.y * gridDim.z; }
    static uint64_t size() { return num_blocks() * thread_block::size(); }
    static uint64_t num_threads() { return size(); }
    static dim3 group_dim() { return gridDim; }
    static dim3 dim_blocks() { return gridDim; }
    static dim3 block_index() { return blockIdx; }
    static bool is_valid() { return false; }

    static uint64_t block_rank() {
        return blockIdx.x + gridDim.x * (blockIdx.y + uint64_t(gridDim.y) * blockIdx.z);
    }

    static uint64_t thread_rank() {
        return block_rank() * thread_block::size() + thread_block::thread_rank();
    }

    template <class Never = void, class... Site>
    static void sync(Site...) {
        static_assert(!usmrt::is_same<Never, void>, "grid_group::sync needs a cooperative launch");
    }
};

inline thread_block this_thread_block() {
    return {};
}

// Scratch memory for tiles that span warps. There are none such, so it is empty.
template <unsigned MaxBlockSize = 1024>
struct block_tile_memory {};

template <unsigned MaxBlockSize>
thread_block this_thread_block(block_tile_memory<MaxBlockSize>&) {
    return {};
}

inline grid_group this_grid() {
    return {};
}

inline thread_group tiled_partition(const thread_group& parent, unsigned size) {
    if (size == 0 || size > warpSize || size & (size - 1)) {
        usmrt::fail("a tile's size is a power of two, and at most the warp size", nullptr, 0);
    }
    unsigned rank = parent.rank_ % size;
    if (!parent.lanes_) {
        return {size, rank, usmrt::LaneMask(~0ull >> (64 - size) << (__lane_id() - rank))};
    }
    unsigned first = parent.rank_ - rank;
    uint64_t from_first = ~0ull << parent.lane_of(first);
    uint64_t to_last = ~0ull >> (63 - parent.lane_of(first + size - 1));
    return {min(size, parent.threads_ - first), rank,
            usmrt::LaneMask(parent.lanes_ & from_first & to_last)};
}

// Lanes of one warp. Masks that it returns have a bit for each rank.
class coalesced_group : public thread_group {
public:
    explicit coalesced_group(const thread_group& group) : thread_group(group) {}
    explicit coalesced_group(usmrt::LaneMask lanes)
        : thread_group(__popcll(lanes), __popcll(lanes & ((1ull << __lane_id()) - 1)), lanes) {}

    void sync(const char* = nullptr, USMRT_CALL_LINE) const { __syncwarp(lanes_, line); }
    int any(int predicate) const { return __any_sync(lanes_, predicate); }
    int all(int predicate) const { return __all_sync(lanes_, predicate); }
    usmrt::LaneMask ballot(int predicate) const { return ranks(__ballot_sync(lanes_, predicate)); }

    template <class T>
    T shfl(T value, unsigned rank) const {
        return __shfl_sync(lanes_, value, lane_of(rank % threads_));
    }

    template <class T>
    T shfl_up(T value, unsigned distance) const {
        return shfl(value, distance <= rank_ ? rank_ - distance : rank_);
    }

    template <class T>
    T shfl_down(T value, unsigned distance) const {
        return shfl(value, distance < threads_ - rank_ ? rank_ + distance : rank_);
    }

    template <class T>
    usmrt::LaneMask match_any(T value) const {
        return ranks(__match_any_sync(lanes_, value));
    }

    template <class T>
    usmrt::LaneMask match_all(T value, int& are_equal) const {
        return ranks(__match_all_sync(lanes_, value, &are_equal));
    }

private:
    template <class Label>
    friend coalesced_group labeled_partition(const coalesced_group&, Label);

    usmrt::LaneMask ranks(usmrt::LaneMask lanes) const {
        usmrt::LaneMask result = 0, bit = 1;
        for (usmrt::LaneMask rest = lanes_; rest; rest &= rest - 1, bit <<= 1) {
            result |= lanes & rest & -rest ? bit : 0;
        }
        return result;
    }
};

inline coalesced_group coalesced_threads(USMRT_CALL_LINE) {
    return coalesced_group(__activemask(line));
}

template <class Label>
coalesced_group labeled_partition(const coalesced_group& parent, Label label) {
    return coalesced_group(__match_any_sync(parent.lanes_, label));
}

inline coalesced_group binary_partition(const coalesced_group& parent, bool side) {
    return labeled_partition(parent, side);
}

template <unsigned Size, class Parent = void>
class thread_block_tile;

template <unsigned Size>
class thread_block_tile<Size, void> : public coalesced_group {
    static_assert(Size && Size <= warpSize && !(Size & (Size - 1)),
                  "a thread_block_tile's size is a power of two, and at most the warp size");

public:
    thread_block_tile(const thread_group& parent, unsigned tile, unsigned tiles)
        : coalesced_group(tiled_partition(parent, Size)), tile_(tile), tiles_(tiles) {}

    static constexpr unsigned size() { return Size; }
    static constexpr unsigned num_threads() { return Size; }
    unsigned meta_group_rank() const { return tile_; }
    unsigned meta_group_size() const { return tiles_; }

    template <class T>
    T shfl(T value, unsigned rank) const {
        return __shfl_sync(lanes_, value, rank, Size);
    }

    template <class T>
    T shfl_up(T value, unsigned distance) const {
        return __shfl_up_sync(lanes_, value, distance, Size);
    }

    template <class T>
    T shfl_down(T value, unsigned distance) const {
        return __shfl_down_sync(lanes_, value, distance, Size);
    }

    template <class T>
    T shfl_xor(T value, unsigned bits) const {
        return __shfl_xor_sync(lanes_, value, bits, Size);
    }

private:
    unsigned tile_;
    unsigned tiles_;
};

// Programs name a tile's type with and without its parent's.
template <unsigned Size, class Parent>
class thread_block_tile : public thread_block_tile<Size> {
public:
    using thread_block_tile<Size>::thread_block_tile;
};

template <unsigned Size, class Parent>
thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
    return {parent, parent.thread_rank() / Size, (parent.size() + Size - 1) / Size};
}

inline thread_block_tile<1> this_thread() {
    return tiled_partition<1>(this_thread_block());
}

template <class Group>
void sync(const Group& group, USMRT_CALL_SITE) {
    group.sync(file, line);
}

template <class Group>
auto thread_rank(const Group& group) {
    return group.thread_rank();
}

template <class Group>
auto group_size(const Group& group) {
    return group.size();
}

#define USMRT_COMBINER(name, result)                      \
    template <class T>                                    \
    struct name {                                         \
        T operator()(T a, T b) const { return result; }   \
    };
USMRT_COMBINER(plus, a + b)
USMRT_COMBINER(less, b < a ? b : a)
USMRT_COMBINER(greater, a < b ? b : a)
USMRT_COMBINER(bit_and, a & b)
USMRT_COMBINER(bit_or, a | b)
USMRT_COMBINER(bit_xor, a ^ b)
#undef USMRT_COMBINER

template <class Group, class T, class Combine = plus<T>>
T inclusive_scan(const Group& group, T value, Combine combine = {}) {
    for (unsigned distance = 1; distance < group.size(); distance *= 2) {
        T before = group.shfl_up(value, distance);
        if (group.thread_rank() >= distance) {
            value = combine(before, value);
        }
    }
    return value;
}

template <class Group, class T, class Combine = plus<T>>
T exclusive_scan(const Group& group, T value, Combine combine = {}) {
    T before = group.shfl_up(inclusive_scan(group, value, combine), 1);
    return group.thread_rank() ? before : T{};
}

template <class Group, class T, class Combine>
T reduce(const Group& group, T value, Combine combine) {
    return group.shfl(inclusive_scan(group, value, combine), group.size() - 1);
}

}  // namespace cooperative_groups
