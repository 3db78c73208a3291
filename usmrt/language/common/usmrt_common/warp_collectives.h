// CUB's and hipCUB's operators, and their reduce and scan within a warp.
#pragma once
#include "lanes.h"

namespace usmrt_collectives {

template <class K, class V> struct KeyValuePair {
    using Key = K;
    using Value = V;
    K key;
    V value;
    KeyValuePair() = default;
    USMRT_FUNCTION KeyValuePair(const K& key, const V& value) : key(key), value(value) {}
};

#define USMRT_OPERATOR(name, result)                                                               \
    struct name {                                                                                  \
        template <class T> USMRT_FUNCTION T operator()(const T& a, const T& b) const {             \
            return result;                                                                         \
        }                                                                                          \
    };
USMRT_OPERATOR(Sum, a + b)
USMRT_OPERATOR(Min, b < a ? b : a)
USMRT_OPERATOR(Max, a < b ? b : a)
USMRT_OPERATOR(ArgMin, b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a)
USMRT_OPERATOR(ArgMax, b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a)
#undef USMRT_OPERATOR
using Plus = Sum;  // for the classes that have a method named Sum

// A warp is cut into logical warps if their size is a power of two. Else it holds only one.
template <int Threads> USMRT_FUNCTION usmrt_lanes::Run logical_warp() {
    static_assert(Threads > 0 && Threads <= usmrt_lanes::width,
                  "a logical warp is larger than the device's warp");
    constexpr int period = !(Threads & (Threads - 1)) ? Threads : Threads < 32 ? 32 : 64;
    int lane = __lane_id(), rank = lane % period;
    return {lane - rank, Threads, rank, Threads};
}

template <class T, int Threads> class ReduceInWarp {
  public:
    struct TempStorage {};
    USMRT_FUNCTION ReduceInWarp(TempStorage&) {}

    template <class Combine>
    USMRT_FUNCTION T Reduce(T input, Combine combine, int valid = Threads) {
        return logical_warp<Threads>().reduce(input, combine, valid);
    }
    USMRT_FUNCTION T Sum(T input, int valid = Threads) { return Reduce(input, Plus(), valid); }
    USMRT_FUNCTION T Min(T input, int valid = Threads) {
        return Reduce(input, usmrt_collectives::Min(), valid);
    }
    USMRT_FUNCTION T Max(T input, int valid = Threads) {
        return Reduce(input, usmrt_collectives::Max(), valid);
    }

    // Each segment's first lane gets its result.
    template <class Flag, class Combine>
    USMRT_FUNCTION T TailSegmentedReduce(T input, Flag is_tail, Combine combine) {
        struct Part { T value; int is_closed; };
        auto join = [&](Part a, Part b) {
            return a.is_closed ? a : Part{combine(a.value, b.value), b.is_closed};
        };
        return logical_warp<Threads>().reduce(Part{input, bool(is_tail)}, join, Threads).value;
    }
    template <class Flag, class Combine>
    USMRT_FUNCTION T HeadSegmentedReduce(T input, Flag is_head, Combine combine) {
        usmrt_lanes::Run warp = logical_warp<Threads>();
        int is_tail = warp.from_rank(int(bool(is_head)), (warp.rank + 1) % Threads);
        return TailSegmentedReduce(input, is_tail, combine);
    }
    template <class Flag> USMRT_FUNCTION T HeadSegmentedSum(T input, Flag is_head) {
        return HeadSegmentedReduce(input, is_head, Plus());
    }
    template <class Flag> USMRT_FUNCTION T TailSegmentedSum(T input, Flag is_tail) {
        return TailSegmentedReduce(input, is_tail, Plus());
    }
};

template <class T, int Threads> class ScanInWarp {
  public:
    struct TempStorage {};
    USMRT_FUNCTION ScanInWarp(TempStorage&) : warp_(logical_warp<Threads>()) {}

    USMRT_FUNCTION T Broadcast(T input, unsigned rank) { return warp_.from_rank(input, rank); }

    template <class Combine>
    USMRT_FUNCTION void InclusiveScan(T input, T& output, Combine combine) {
        output = warp_.inclusive_scan(input, combine);
    }
    template <class Combine>
    USMRT_FUNCTION void InclusiveScan(T input, T& output, Combine combine, T& total) {
        InclusiveScan(input, output, combine);
        total = Broadcast(output, Threads - 1);
    }

    // With no initial value, rank 0's output is undefined.
    template <class Combine>
    USMRT_FUNCTION void ExclusiveScan(T input, T& output, Combine combine) {
        output = warp_.from_previous(warp_.inclusive_scan(input, combine));
    }
    template <class Combine>
    USMRT_FUNCTION auto ExclusiveScan(T input, T& output, Combine combine, T& total)
        -> decltype(void(combine(input, input))) {
        InclusiveScan(input, input, combine, total);
        output = warp_.from_previous(input);
    }
    template <class Combine>
    USMRT_FUNCTION auto ExclusiveScan(T input, T& output, T initial, Combine combine)
        -> decltype(void(combine(input, input))) {
        ExclusiveScan(input, output, combine);
        output = warp_.rank ? T(combine(initial, output)) : initial;
    }
    template <class Combine>
    USMRT_FUNCTION void ExclusiveScan(T input, T& output, T initial, Combine combine, T& total) {
        ExclusiveScan(input, input, combine, total);
        output = warp_.rank ? T(combine(initial, input)) : initial;
    }

    template <class Combine>
    USMRT_FUNCTION void Scan(T input, T& inclusive, T& exclusive, Combine combine) {
        InclusiveScan(input, inclusive, combine);
        exclusive = warp_.from_previous(inclusive);
    }
    template <class Combine>
    USMRT_FUNCTION void Scan(T input, T& inclusive, T& exclusive, T initial, Combine combine) {
        Scan(input, inclusive, exclusive, combine);
        inclusive = combine(initial, inclusive);
        exclusive = warp_.rank ? T(combine(initial, exclusive)) : initial;
    }

    template <class... Total> USMRT_FUNCTION void InclusiveSum(T input, T& output, Total&... total) {
        InclusiveScan(input, output, Plus(), total...);
    }
    template <class... Total> USMRT_FUNCTION void ExclusiveSum(T input, T& output, Total&... total) {
        ExclusiveScan(input, output, T{}, Plus(), total...);
    }

  private:
    usmrt_lanes::Run warp_;
};

}  // namespace usmrt_collectives
