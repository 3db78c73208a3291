// CUB's and hipCUB's BlockLoad and BlockStore, which bring a reduce or a scan its items.
#pragma once
#include "lanes.h"

namespace usmrt_collectives {

// All but the striped one give each thread neighbouring items, and here do so directly.
#define USMRT_ALGORITHMS(Name, VERB)                                                               \
    enum Block##Name##Algorithm {                                                                  \
        BLOCK_##VERB##_DIRECT,                                                                     \
        BLOCK_##VERB##_STRIPED,                                                                    \
        BLOCK_##VERB##_VECTORIZE,                                                                  \
        BLOCK_##VERB##_TRANSPOSE,                                                                  \
        BLOCK_##VERB##_WARP_TRANSPOSE,                                                             \
        BLOCK_##VERB##_WARP_TRANSPOSE_TIMESLICED,                                                  \
    };
USMRT_ALGORITHMS(Load, LOAD)
USMRT_ALGORITHMS(Store, STORE)
#undef USMRT_ALGORITHMS

template <int Threads, int Items, bool IsStriped> class BlockTransfer {
  public:
    struct TempStorage {};
    BlockTransfer() = default;
    USMRT_FUNCTION BlockTransfer(TempStorage&) {}

  protected:
    static USMRT_FUNCTION int place(int item) {
        int thread = usmrt_lanes::rank_in_block();
        return IsStriped ? item * Threads + thread : thread * Items + item;
    }
};

template <class T, int X, int Items, BlockLoadAlgorithm How = BLOCK_LOAD_DIRECT, int Y = 1, int Z = 1>
struct BlockLoad : BlockTransfer<X * Y * Z, Items, How == BLOCK_LOAD_STRIPED> {
    using BlockTransfer<X * Y * Z, Items, How == BLOCK_LOAD_STRIPED>::BlockTransfer;

    template <class Iterator>
    USMRT_FUNCTION void Load(Iterator from, T (&items)[Items], int valid = X * Y * Z * Items) {
#pragma unroll
        for (int item = 0; item < Items; ++item) {
            if (this->place(item) < valid) items[item] = from[this->place(item)];
        }
    }
    template <class Iterator, class Default>
    USMRT_FUNCTION void Load(Iterator from, T (&items)[Items], int valid, Default beyond) {
        for (T& item : items) item = beyond;
        Load(from, items, valid);
    }
};

template <class T, int X, int Items, BlockStoreAlgorithm How = BLOCK_STORE_DIRECT, int Y = 1,
          int Z = 1>
struct BlockStore : BlockTransfer<X * Y * Z, Items, How == BLOCK_STORE_STRIPED> {
    using BlockTransfer<X * Y * Z, Items, How == BLOCK_STORE_STRIPED>::BlockTransfer;

    template <class Iterator>
    USMRT_FUNCTION void Store(Iterator to, T (&items)[Items], int valid = X * Y * Z * Items) {
#pragma unroll
        for (int item = 0; item < Items; ++item) {
            if (this->place(item) < valid) to[this->place(item)] = items[item];
        }
    }
};

}  // namespace usmrt_collectives
