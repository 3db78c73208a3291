// CUB's and hipCUB's reduce and scan over a block: within each warp, then over the warps' totals.
#pragma once
#include "block_transfers.h"
#include "warp_collectives.h"

namespace usmrt_collectives {

// Every algorithm gives the same result, so one serves for all.
enum BlockReduceAlgorithm {
    BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY,
    BLOCK_REDUCE_RAKING,
    BLOCK_REDUCE_WARP_REDUCTIONS,
};
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

template <class T, int Threads> class BlockCollective {
  protected:
    static constexpr int width = usmrt_lanes::width, warps = (Threads + width - 1) / width;

  public:
    // Bytes, because shared memory may not hold a type that has a constructor.
    struct TempStorage {
        alignas(T) unsigned char bytes[(warps + 1) * sizeof(T)];
    };

    USMRT_FUNCTION BlockCollective(TempStorage& storage) : slots_((T*)storage.bytes) {}

  protected:
    template <class Owner> static USMRT_FUNCTION TempStorage& own_storage() {
        __shared__ TempStorage storage;
        return storage;
    }

    static USMRT_FUNCTION int warp_index() { return usmrt_lanes::rank_in_block() / width; }

    static USMRT_FUNCTION usmrt_lanes::Run own_warp() {
        int count = Threads % width && warp_index() == warps - 1 ? Threads % width : width;
        int bound = Threads < width ? Threads : width;
        return {0, count, int(usmrt_lanes::rank_in_block() % width), bound};
    }

    template <int Items, class Combine>
    static USMRT_FUNCTION T fold(const T (&items)[Items], Combine& combine) {
        T result = items[0];
#pragma unroll
        for (int item = 1; item < Items; ++item) result = combine(result, items[item]);
        return result;
    }

    T* slots_;  // one for each warp, and one more
};

// Only the block's first thread gets the result.
template <class T, int X, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int Y = 1, int Z = 1>
class BlockReduce : public BlockCollective<T, X * Y * Z> {
    using Base = BlockCollective<T, X * Y * Z>;

  public:
    USMRT_FUNCTION BlockReduce() : Base(Base::template own_storage<BlockReduce>()) {}
    USMRT_FUNCTION BlockReduce(typename Base::TempStorage& storage) : Base(storage) {}

    template <class Combine>
    USMRT_FUNCTION T Reduce(T input, Combine combine, int valid = X * Y * Z) {
        usmrt_lanes::Run warp = Base::own_warp();
        T result = warp.reduce(input, combine, valid - Base::warp_index() * Base::width);
        if (warp.rank == 0) this->slots_[Base::warp_index()] = result;
        __syncthreads();
        if (usmrt_lanes::rank_in_block() == 0) {
#pragma unroll
            for (int other = 1; other < Base::warps; ++other) {
                if (other * Base::width < valid) result = combine(result, this->slots_[other]);
            }
        }
        return result;
    }
    template <int Items, class Combine>
    USMRT_FUNCTION T Reduce(const T (&inputs)[Items], Combine combine) {
        return Reduce(Base::fold(inputs, combine), combine);
    }

    USMRT_FUNCTION T Sum(T input, int valid = X * Y * Z) { return Reduce(input, Plus(), valid); }
    template <int Items> USMRT_FUNCTION T Sum(const T (&inputs)[Items]) {
        return Reduce(inputs, Plus());
    }
};

// Each method takes one item or an array of them. Its last argument, if any, is either a T, which
// gets the block's total, or a callback that the first warp gives the total and asks for a prefix.
template <class T, int X, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int Y = 1, int Z = 1>
class BlockScan : public BlockCollective<T, X * Y * Z> {
    using Base = BlockCollective<T, X * Y * Z>;

    // All that comes before a thread's items. Nothing does for the first, until one is prepended.
    struct Prefix {
        T value;
        bool exists;
    };

  public:
    USMRT_FUNCTION BlockScan() : Base(Base::template own_storage<BlockScan>()) {}
    USMRT_FUNCTION BlockScan(typename Base::TempStorage& storage) : Base(storage) {}

#define USMRT_SCAN(name, is_inclusive)                                                             \
    template <class Combine, class... Last>                                                        \
    USMRT_FUNCTION auto name(T input, T& output, Combine combine, Last&... last)                   \
        -> decltype(void(combine(input, input))) {                                                 \
        T items[1] = {input};                                                                      \
        scan<is_inclusive>(items, items, {input, false}, combine, last...);                        \
        output = items[0];                                                                         \
    }                                                                                              \
    template <class Combine, class... Last>                                                        \
    USMRT_FUNCTION auto name(T input, T& output, T initial, Combine combine, Last&... last)        \
        -> decltype(void(combine(input, input))) {                                                 \
        T items[1] = {input};                                                                      \
        scan<is_inclusive>(items, items, {initial, true}, combine, last...);                       \
        output = items[0];                                                                         \
    }                                                                                              \
    template <int Items, class Combine, class... Last>                                             \
    USMRT_FUNCTION auto name(T (&inputs)[Items], T (&outputs)[Items], Combine combine,             \
                             Last&... last) -> decltype(void(combine(*inputs, *inputs))) {         \
        scan<is_inclusive>(inputs, outputs, {*inputs, false}, combine, last...);                   \
    }                                                                                              \
    template <int Items, class Combine, class... Last>                                             \
    USMRT_FUNCTION auto name(T (&inputs)[Items], T (&outputs)[Items], T initial, Combine combine,  \
                             Last&... last) -> decltype(void(combine(*inputs, *inputs))) {         \
        scan<is_inclusive>(inputs, outputs, {initial, true}, combine, last...);                    \
    }
    USMRT_SCAN(InclusiveScan, true)
    USMRT_SCAN(ExclusiveScan, false)
#undef USMRT_SCAN

    template <class Input, class Output, class... Last>
    USMRT_FUNCTION void InclusiveSum(Input&& input, Output& output, Last&... last) {
        InclusiveScan(input, output, Plus(), last...);
    }
    template <class Input, class Output, class... Last>
    USMRT_FUNCTION void ExclusiveSum(Input&& input, Output& output, Last&... last) {
        ExclusiveScan(input, output, T{}, Plus(), last...);
    }

  private:
    template <bool IsInclusive, int Items, class Combine, class... Last>
    USMRT_FUNCTION void scan(T (&inputs)[Items], T (&outputs)[Items], Prefix initial,
                             Combine& combine, Last&... last) {
        usmrt_lanes::Run warp = Base::own_warp();
        T inclusive = warp.inclusive_scan(Base::fold(inputs, combine), combine);
        if (warp.rank == warp.count - 1) this->slots_[Base::warp_index()] = inclusive;
        Prefix prefix = {warp.from_previous(inclusive), warp.rank > 0};
        __syncthreads();
        T total = this->slots_[0];
#pragma unroll
        for (int other = 1; other < Base::warps; ++other) {
            if (other == Base::warp_index()) prepend(prefix, total, combine);
            total = combine(total, this->slots_[other]);
        }
        if (initial.exists) prepend(prefix, initial.value, combine);
        (report(total, prefix, combine, last), ...);
#pragma unroll
        for (int item = 0; item < Items; ++item) {
            T next = prefix.exists ? T(combine(prefix.value, inputs[item])) : inputs[item];
            outputs[item] = IsInclusive ? next : prefix.value;
            prefix = {next, true};
        }
    }

    template <class Combine>
    static USMRT_FUNCTION void prepend(Prefix& prefix, const T& value, Combine& combine) {
        prefix = {prefix.exists ? T(combine(value, prefix.value)) : value, true};
    }

    template <class Combine> USMRT_FUNCTION void report(const T& total, Prefix&, Combine&, T& out) {
        out = total;
    }

    template <class Combine, class Callback>
    USMRT_FUNCTION void report(const T& total, Prefix& prefix, Combine& combine, Callback& ask) {
        if (Base::warp_index() == 0) {
            T answer = ask(total);
            if (usmrt_lanes::rank_in_block() == 0) this->slots_[Base::warps] = answer;
        }
        __syncthreads();
        prepend(prefix, this->slots_[Base::warps], combine);
    }
};

}  // namespace usmrt_collectives

// CUB's logical warp has 32 lanes unless told otherwise. hipCUB's is the device's whole warp.
#define USMRT_COLLECTIVES(library, lanes)                                                          \
    namespace library {                                                                            \
    using namespace usmrt_collectives;                                                             \
    template <class T, int Threads = lanes, int = 0>                                               \
    using WarpReduce = usmrt_collectives::ReduceInWarp<T, Threads>;                                \
    template <class T, int Threads = lanes, int = 0>                                               \
    using WarpScan = usmrt_collectives::ScanInWarp<T, Threads>;                                    \
    }
