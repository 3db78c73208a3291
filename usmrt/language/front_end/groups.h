// Cooperative groups.

namespace cooperative_groups {

struct thread_group {
    void sync() const;
    bool is_valid() const;
    unsigned size() const;
    unsigned num_threads() const;
    unsigned thread_rank() const;
};

struct thread_block : thread_group {
    void sync() const;
    unsigned size() const;
    unsigned num_threads() const;
    unsigned thread_rank() const;
    dim3 group_index() const;
    dim3 thread_index() const;
    dim3 group_dim() const;
    dim3 dim_threads() const;
};

struct grid_group {
    bool is_valid() const;
    uint64_t size() const;
    uint64_t num_threads() const;
    uint64_t num_blocks() const;
    uint64_t thread_rank() const;
    uint64_t block_rank() const;
    dim3 block_index() const;
    dim3 group_dim() const;
    dim3 dim_blocks() const;
};

struct coalesced_group : thread_group {
    template <class T> T shfl(T, unsigned) const;
    template <class T> T shfl_up(T, unsigned) const;
    template <class T> T shfl_down(T, unsigned) const;
    int any(int) const;
    int all(int) const;
    unsigned long long ballot(int) const;
    template <class T> unsigned long long match_any(T) const;
    template <class T> unsigned long long match_all(T, int&) const;
};

template <unsigned Size, class Parent = void> struct thread_block_tile;
template <unsigned Size> struct thread_block_tile<Size, void> : coalesced_group {
    static constexpr unsigned size() { return Size; }
    template <class T> T shfl_xor(T, unsigned) const;
    unsigned meta_group_rank() const;
    unsigned meta_group_size() const;
};
template <unsigned Size, class Parent> struct thread_block_tile : thread_block_tile<Size> {};

template <unsigned MaxBlockSize = 1024> struct block_tile_memory {};

thread_block this_thread_block();
template <unsigned Size> thread_block this_thread_block(block_tile_memory<Size>&);
grid_group this_grid();
thread_block_tile<1> this_thread();
coalesced_group coalesced_threads();
template <unsigned Size, class Parent>
thread_block_tile<Size, Parent> tiled_partition(const Parent&);
thread_group tiled_partition(const thread_group&, unsigned);
coalesced_group binary_partition(const coalesced_group&, bool);
template <class Label> coalesced_group labeled_partition(const coalesced_group&, Label);

void sync(const thread_group&);
template <class Group> auto thread_rank(const Group& group) -> decltype(group.thread_rank());
template <class Group> auto group_size(const Group& group) -> decltype(group.size());

#define USMRT_COMBINER(name) template <class T> struct name { T operator()(T, T) const; };
USMRT_COMBINER(plus) USMRT_COMBINER(less) USMRT_COMBINER(greater)
USMRT_COMBINER(bit_and) USMRT_COMBINER(bit_or) USMRT_COMBINER(bit_xor)
// Only these: a program's own combiner would be code that no call in the tree leads to.
#define USMRT_COLLECTIVE(name, Combine)                                                            \
    template <class T, class U> T name(const coalesced_group&, T, Combine<U>);
#define USMRT_COLLECTIVES(name)                                                                    \
    USMRT_COLLECTIVE(name, plus) USMRT_COLLECTIVE(name, less) USMRT_COLLECTIVE(name, greater)      \
    USMRT_COLLECTIVE(name, bit_and) USMRT_COLLECTIVE(name, bit_or) USMRT_COLLECTIVE(name, bit_xor) \
    template <class T> T name(const coalesced_group&, T);
USMRT_COLLECTIVES(reduce) USMRT_COLLECTIVES(inclusive_scan) USMRT_COLLECTIVES(exclusive_scan)

}  // namespace cooperative_groups
