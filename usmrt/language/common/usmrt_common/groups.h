// Cooperative groups: the grid, the block, and groups within a warp.
#pragma once
#include "lanes.h"

namespace cooperative_groups {

// A whole block, or some lanes of one warp.
class thread_group {
  public:
    USMRT_FUNCTION thread_group(unsigned threads, unsigned rank, usmrt_lanes::Mask lanes)
        : threads_(threads), rank_(rank), lanes_(lanes) {}

    USMRT_FUNCTION unsigned size() const { return threads_; }
    USMRT_FUNCTION unsigned num_threads() const { return threads_; }
    USMRT_FUNCTION unsigned thread_rank() const { return rank_; }
    USMRT_FUNCTION bool is_valid() const { return true; }
    USMRT_FUNCTION void sync() const { lanes_ ? __syncwarp(lanes_) : __syncthreads(); }

    USMRT_FUNCTION thread_group usmrt_tile(unsigned size) const {
        if (size == 0 || size > usmrt_lanes::width || size & (size - 1)) __trap();
        unsigned rank = rank_ % size, first = rank_ - rank;
        unsigned count = threads_ - first < size ? threads_ - first : size;
        if (!lanes_) return {count, rank, usmrt_lanes::run_of(count, __lane_id() - rank)};
        unsigned lowest = lane_of(first), highest = lane_of(first + count - 1);
        return {count, rank, lanes_ & usmrt_lanes::run_of(highest - lowest + 1, lowest)};
    }

  protected:
    USMRT_FUNCTION unsigned lane_of(unsigned rank) const {
        unsigned long long rest = lanes_;
        for (; rank > 0 && rest & (rest - 1); --rank) rest &= rest - 1;
        return __ffsll((long long)rest) - 1;
    }

    unsigned threads_, rank_;
    usmrt_lanes::Mask lanes_;  // 0 for a block
};

class thread_block : public thread_group {
  public:
    USMRT_FUNCTION thread_block() : thread_group(size(), thread_rank(), 0) {}

    static USMRT_FUNCTION unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static USMRT_FUNCTION unsigned num_threads() { return size(); }
    static USMRT_FUNCTION unsigned thread_rank() { return usmrt_lanes::rank_in_block(); }
    static USMRT_FUNCTION dim3 group_index() { return {blockIdx.x, blockIdx.y, blockIdx.z}; }
    static USMRT_FUNCTION dim3 thread_index() { return {threadIdx.x, threadIdx.y, threadIdx.z}; }
    static USMRT_FUNCTION dim3 group_dim() { return {blockDim.x, blockDim.y, blockDim.z}; }
    static USMRT_FUNCTION dim3 dim_threads() { return group_dim(); }
    static USMRT_FUNCTION void sync() { __syncthreads(); }
};

#if !defined(__HIP_PLATFORM_CPU__) || defined(USMRT_FRONT_END)
// How many blocks have arrived, and how many times all have. The runtime lets only one cooperative
// grid run at a time, and only if all its blocks are resident.
template <class = void> __device__ unsigned usmrt_grid_barrier[2];

#ifndef USMRT_GRID_SYNC_POLLS  // after which a block takes it that some other will never come
#define USMRT_GRID_SYNC_POLLS (1ull << 29)
#endif

template <class Only> USMRT_FUNCTION void usmrt_meet(unsigned blocks) {
    unsigned *arrived = usmrt_grid_barrier<Only>, *passes = arrived + 1;
    unsigned pass = __hip_atomic_load(passes, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);
    __threadfence();
    if (atomicInc(arrived, blocks - 1) == blocks - 1) {
        __threadfence();
        atomicAdd(passes, 1u);
    }
    unsigned long long polls = 0;
    while (__hip_atomic_load(passes, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) == pass) {
        if (++polls > USMRT_GRID_SYNC_POLLS) __trap();
        __nanosleep(20);
    }
}
#else
template <class Only> USMRT_FUNCTION void usmrt_meet(unsigned) { usmrt_meet_blocks(); }
#endif

// usmrt/compiler/reach.py knows this name.
template <class Only = void> USMRT_FUNCTION void usmrt_sync_grid(unsigned blocks) {
    __threadfence();
    __syncthreads();
    if (blocks > 1 && thread_block::thread_rank() == 0) usmrt_meet<Only>(blocks);
    __syncthreads();
    __threadfence();
}

class grid_group {
    using Count = unsigned long long;

  public:
    static USMRT_FUNCTION Count num_blocks() { return Count(gridDim.x) * gridDim.y * gridDim.z; }
    static USMRT_FUNCTION Count size() { return num_blocks() * thread_block::size(); }
    static USMRT_FUNCTION Count num_threads() { return size(); }
    static USMRT_FUNCTION dim3 group_dim() { return {gridDim.x, gridDim.y, gridDim.z}; }
    static USMRT_FUNCTION dim3 dim_blocks() { return group_dim(); }
    static USMRT_FUNCTION dim3 block_index() { return thread_block::group_index(); }
    static USMRT_FUNCTION bool is_valid() { return true; }

    static USMRT_FUNCTION dim3 dim_threads() {
        return {gridDim.x * blockDim.x, gridDim.y * blockDim.y, gridDim.z * blockDim.z};
    }
    static USMRT_FUNCTION dim3 thread_index() {
        return {blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y,
                blockIdx.z * blockDim.z + threadIdx.z};
    }

    static USMRT_FUNCTION Count block_rank() {
        return blockIdx.x + gridDim.x * (blockIdx.y + Count(gridDim.y) * blockIdx.z);
    }
    static USMRT_FUNCTION Count thread_rank() {
        return block_rank() * thread_block::size() + thread_block::thread_rank();
    }

    template <class Only = void> static USMRT_FUNCTION void sync() {
        usmrt_sync_grid<Only>(unsigned(num_blocks()));
    }
};

// What the two kinds of group within a warp share. Their masks have a bit for each rank.
template <class Group> class usmrt_warp_group : public thread_group {
    using Mask = usmrt_lanes::Mask;

  public:
    USMRT_FUNCTION explicit usmrt_warp_group(const thread_group& group) : thread_group(group) {}

    USMRT_FUNCTION void sync() const { __syncwarp(lanes_); }
    USMRT_FUNCTION int any(int vote) const { return __any_sync(lanes_, vote); }
    USMRT_FUNCTION int all(int vote) const { return __all_sync(lanes_, vote); }
    USMRT_FUNCTION Mask ballot(int vote) const { return ranks(__ballot_sync(lanes_, vote)); }

    template <class T> USMRT_FUNCTION T shfl(T value, unsigned rank) const {
        return usmrt_lanes::from_lane(lanes_, value, self().usmrt_lane(rank));
    }
    template <class T> USMRT_FUNCTION T shfl_up(T value, unsigned distance) const {
        return shfl(value, distance <= rank_ ? rank_ - distance : rank_);
    }
    template <class T> USMRT_FUNCTION T shfl_down(T value, unsigned distance) const {
        return shfl(value, distance < threads_ - rank_ ? rank_ + distance : rank_);
    }
    template <class T> USMRT_FUNCTION Mask match_any(T value) const {
        return ranks(__match_any_sync(lanes_, value));
    }
    template <class T> USMRT_FUNCTION Mask match_all(T value, int& are_equal) const {
        return ranks(__match_all_sync(lanes_, value, &are_equal));
    }

    USMRT_FUNCTION Mask usmrt_mask() const { return lanes_; }
    USMRT_FUNCTION unsigned usmrt_threads() const { return threads_; }

  private:
    USMRT_FUNCTION const Group& self() const { return static_cast<const Group&>(*this); }
    USMRT_FUNCTION Mask ranks(Mask lanes) const { return self().usmrt_ranks(lanes & lanes_); }
};

class coalesced_group : public usmrt_warp_group<coalesced_group> {
    using Mask = usmrt_lanes::Mask;

  public:
    USMRT_FUNCTION explicit coalesced_group(const thread_group& group, unsigned part = 0,
                                            unsigned parts = 1)
        : usmrt_warp_group(group), part_(part), parts_(parts) {}
    USMRT_FUNCTION explicit coalesced_group(Mask lanes)
        : coalesced_group(thread_group(__popcll(lanes),
                                       __popcll(lanes & ((1ull << __lane_id()) - 1)), lanes)) {}

    USMRT_FUNCTION unsigned meta_group_rank() const { return part_; }
    USMRT_FUNCTION unsigned meta_group_size() const { return parts_; }

    USMRT_FUNCTION unsigned usmrt_lane(unsigned rank) const { return lane_of(rank % threads_); }
    USMRT_FUNCTION Mask usmrt_ranks(Mask lanes) const {
        Mask result = 0, bit = 1;
        for (Mask rest = lanes_; rest; rest &= rest - 1, bit <<= 1) {
            result |= lanes & rest & -rest ? bit : 0;
        }
        return result;
    }

  private:
    unsigned part_, parts_;
};

template <unsigned Size, class Parent = void> class thread_block_tile;

template <unsigned Size>
class thread_block_tile<Size, void> : public usmrt_warp_group<thread_block_tile<Size, void>> {
    static_assert(Size && Size <= usmrt_lanes::width && !(Size & (Size - 1)),
                  "a thread_block_tile's size is a power of two, and at most the warp size");

  public:
    USMRT_FUNCTION thread_block_tile(unsigned parent_rank, unsigned parent_size)
        : usmrt_warp_group<thread_block_tile>(within(parent_rank, parent_size)),
          tile_(parent_rank / Size),
          tiles_((parent_size + Size - 1) / Size) {}

    __device__ static constexpr unsigned size() { return Size; }
    __device__ static constexpr unsigned num_threads() { return Size; }
    USMRT_FUNCTION unsigned meta_group_rank() const { return tile_; }
    USMRT_FUNCTION unsigned meta_group_size() const { return tiles_; }

    template <class T> USMRT_FUNCTION T shfl_xor(T value, unsigned bits) const {
        return this->shfl(value, this->rank_ ^ bits);
    }

    USMRT_FUNCTION unsigned usmrt_lane(unsigned rank) const { return first_lane() + rank % Size; }
    USMRT_FUNCTION usmrt_lanes::Mask usmrt_ranks(usmrt_lanes::Mask lanes) const {
        return lanes >> first_lane();
    }

  private:
    static USMRT_FUNCTION unsigned first_lane() { return __lane_id() & ~(Size - 1); }

    // A block's last tile may be short.
    static USMRT_FUNCTION thread_group within(unsigned parent_rank, unsigned parent_size) {
        unsigned rank = parent_rank % Size, left = parent_size - (parent_rank - rank);
        unsigned count = left < Size ? left : Size;
        return {count, rank, usmrt_lanes::run_of(count, first_lane())};
    }

    unsigned tile_, tiles_;
};

// Programs name a tile's type with and without its parent's.
template <unsigned Size, class Parent> class thread_block_tile : public thread_block_tile<Size> {
  public:
    USMRT_FUNCTION thread_block_tile(unsigned parent_rank, unsigned parent_size)
        : thread_block_tile<Size>(parent_rank, parent_size) {}
};

// Scratch memory for tiles that span warps. There are none such, so it is empty.
template <unsigned MaxBlockSize = 1024> struct block_tile_memory {};

USMRT_FUNCTION grid_group this_grid() { return {}; }
USMRT_FUNCTION thread_block this_thread_block() { return {}; }
template <unsigned MaxBlockSize>
USMRT_FUNCTION thread_block this_thread_block(block_tile_memory<MaxBlockSize>&) {
    return {};
}
USMRT_FUNCTION thread_block_tile<1> this_thread() {
    return {thread_block::thread_rank(), thread_block::size()};
}
USMRT_FUNCTION coalesced_group coalesced_threads() {
    return coalesced_group(usmrt_lanes::Mask(__activemask()));
}

template <unsigned Size, class Parent>
USMRT_FUNCTION thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
    static_assert(!__is_base_of(coalesced_group, Parent),
                  "partition a coalesced_group with tiled_partition(group, size)");
    return {parent.thread_rank(), static_cast<const thread_group&>(parent).size()};
}
USMRT_FUNCTION thread_group tiled_partition(const thread_group& parent, unsigned size) {
    return parent.usmrt_tile(size);
}
USMRT_FUNCTION coalesced_group tiled_partition(const coalesced_group& parent, unsigned size) {
    return coalesced_group(parent.usmrt_tile(size), parent.thread_rank() / size,
                           (parent.size() + size - 1) / size);
}
// The parts are numbered in the order of their first lanes.
template <class Group, class Label>
USMRT_FUNCTION coalesced_group labeled_partition(const Group& parent, Label label) {
    usmrt_lanes::Mask all = parent.usmrt_mask(), own = __match_any_sync(all, label);
    coalesced_group part(own);
    usmrt_lanes::Mask firsts = __ballot_sync(all, part.thread_rank() == 0) & all;
    return coalesced_group(part, __popcll(firsts & ((own & -own) - 1)), __popcll(firsts));
}
template <class Group, class T>
USMRT_FUNCTION coalesced_group labeled_partition(const Group& parent, T* label) {
    return labeled_partition(parent, (unsigned long long)label);
}
// If there are two parts, the false one is first.
template <class Group>
USMRT_FUNCTION coalesced_group binary_partition(const Group& parent, bool side) {
    usmrt_lanes::Mask all = parent.usmrt_mask(), chosen = __ballot_sync(all, side) & all;
    coalesced_group part(side ? chosen : all ^ chosen);
    bool is_split = chosen && chosen != all;
    return coalesced_group(part, is_split && side, 1 + is_split);
}
template <class Group>
USMRT_FUNCTION coalesced_group labeled_partition(const Group& parent, bool label) {
    return binary_partition(parent, label);
}

template <class Group> USMRT_FUNCTION void sync(const Group& group) { group.sync(); }
template <class Group> USMRT_FUNCTION auto thread_rank(const Group& group) {
    return group.thread_rank();
}
template <class Group> USMRT_FUNCTION auto group_size(const Group& group) { return group.size(); }

template <class Group, class Function, class... Arguments>
USMRT_FUNCTION void invoke_one(const Group& group, Function&& function, Arguments&&... arguments) {
    if (group.thread_rank() == 0) function(static_cast<Arguments&&>(arguments)...);
}

#define USMRT_COMBINER(name, result)                                                               \
    template <class T> struct name {                                                               \
        USMRT_FUNCTION T operator()(T a, T b) const { return result; }                             \
    };
USMRT_COMBINER(plus, a + b)
USMRT_COMBINER(less, b < a ? b : a)
USMRT_COMBINER(greater, a < b ? b : a)
USMRT_COMBINER(bit_and, a & b)
USMRT_COMBINER(bit_or, a | b)
USMRT_COMBINER(bit_xor, a ^ b)
#undef USMRT_COMBINER

template <class Group, class T, class Combine = plus<T>>
USMRT_FUNCTION T inclusive_scan(const Group& group, T value, Combine combine = {}) {
    for (unsigned distance = 1; distance < group.size(); distance *= 2) {
        T before = group.shfl_up(value, distance);
        if (group.thread_rank() >= distance) value = combine(before, value);
    }
    return value;
}

template <class Group, class T, class Combine = plus<T>>
USMRT_FUNCTION T exclusive_scan(const Group& group, T value, Combine combine = {}) {
    T before = group.shfl_up(inclusive_scan(group, value, combine), 1);
    return group.thread_rank() ? before : T{};
}

template <class Group, class T, class Combine>
USMRT_FUNCTION T reduce(const Group& group, T value, Combine combine) {
    return group.shfl(inclusive_scan(group, value, combine), group.usmrt_threads() - 1);
}

// The copy is made at once, so `wait` has only to let the group's threads see each other's parts.
template <class Group, class T>
USMRT_FUNCTION void memcpy_async(const Group& group, T* to, const T* from, size_t nbytes) {
    size_t threads = static_cast<const thread_group&>(group).size();
    bool has_words = (size_t(to) | size_t(from) | nbytes) % 4 == 0;
    for (size_t at = group.thread_rank(); at < (has_words ? nbytes / 4 : nbytes); at += threads) {
        if (has_words) {
            memcpy((unsigned*)to + at, (const unsigned*)from + at, 4);
        } else {
            ((char*)to)[at] = ((const char*)from)[at];
        }
    }
}
template <class Group, class T>
USMRT_FUNCTION void memcpy_async(const Group& group, T* to, size_t to_count, const T* from,
                                 size_t from_count) {
    memcpy_async(group, to, from, (to_count < from_count ? to_count : from_count) * sizeof(T));
}
template <class Group> USMRT_FUNCTION void wait(const Group& group) { group.sync(); }
template <unsigned Stage, class Group> USMRT_FUNCTION void wait_prior(const Group& group) {
    group.sync();
}

}  // namespace cooperative_groups
