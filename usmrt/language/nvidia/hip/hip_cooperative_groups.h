// Blocks, and tiles of a warp. A grid cannot be synchronised: no launch is cooperative.
#pragma once

namespace cooperative_groups {

// The threads of a block, or a run of them within one warp.
class thread_group {
  public:
    __device__ unsigned size() const { return threads; }
    __device__ unsigned num_threads() const { return threads; }
    __device__ unsigned thread_rank() const { return rank; }
    __device__ bool is_valid() const { return true; }
    __device__ void sync() const { lanes ? __syncwarp(lanes) : __syncthreads(); }

    __device__ thread_group(unsigned threads, unsigned rank, unsigned lanes)
        : threads(threads), rank(rank), lanes(lanes) {}

  protected:
    unsigned threads, rank;
    unsigned lanes;  // as a mask; 0 for a whole block
};

class thread_block : public thread_group {
  public:
    __device__ thread_block()
        : thread_group(blockDim.x * blockDim.y * blockDim.z,
                       (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x, 0) {}
    __device__ void sync() const { __syncthreads(); }
    __device__ dim3 group_index() const { return blockIdx; }
    __device__ dim3 thread_index() const { return threadIdx; }
    __device__ dim3 group_dim() const { return blockDim; }
};

__device__ inline thread_block this_thread_block() { return {}; }

__device__ inline thread_group tiled_partition(const thread_group& parent, unsigned size) {
    unsigned first_lane = __lane_id() & ~(size - 1);
    return {size, parent.thread_rank() % size, (0xffffffffu >> (32 - size)) << first_lane};
}

template <unsigned Size, class Parent = void> class thread_block_tile;

template <unsigned Size> class thread_block_tile<Size, void> : public thread_group {
    static_assert(Size && Size <= 32 && !(Size & (Size - 1)),
                  "a tile's size is a power of two, and at most the warp size, 32");

  public:
    __device__ explicit thread_block_tile(const thread_group& parent)
        : thread_group(tiled_partition(parent, Size)),
          tile(parent.thread_rank() / Size),
          tiles((parent.size() + Size - 1) / Size) {}

    __device__ static constexpr unsigned size() { return Size; }
    __device__ unsigned meta_group_rank() const { return tile; }
    __device__ unsigned meta_group_size() const { return tiles; }

    template <class T> __device__ T shfl(T value, int source) const {
        return __shfl_sync(lanes, value, source, Size);
    }
    template <class T> __device__ T shfl_up(T value, unsigned distance) const {
        return __shfl_up_sync(lanes, value, distance, Size);
    }
    template <class T> __device__ T shfl_down(T value, unsigned distance) const {
        return __shfl_down_sync(lanes, value, distance, Size);
    }
    template <class T> __device__ T shfl_xor(T value, unsigned bits) const {
        return __shfl_xor_sync(lanes, value, bits, Size);
    }
    __device__ int any(int vote) const { return __any_sync(lanes, vote); }
    __device__ int all(int vote) const { return __all_sync(lanes, vote); }
    __device__ unsigned long long ballot(int vote) const {
        return (__ballot_sync(lanes, vote) & lanes) >> (__ffs(lanes) - 1);
    }

  private:
    unsigned tile, tiles;
};

// Programs name a tile's type with and without its parent's.
template <unsigned Size, class Parent> class thread_block_tile : public thread_block_tile<Size> {
  public:
    __device__ explicit thread_block_tile(const thread_group& parent)
        : thread_block_tile<Size>(parent) {}
};

template <unsigned Size, class Parent>
__device__ thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
    return thread_block_tile<Size, Parent>(parent);
}

template <class Group> __device__ void sync(const Group& group) { group.sync(); }

}  // namespace cooperative_groups
