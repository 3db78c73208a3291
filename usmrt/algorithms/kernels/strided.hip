// Copies between a strided array and a contiguous one, which has n words.
// Given: Word, which divides every stride, size and address, and the number of AXES.

// In words, from the array's lowest address.
struct Layout {
    long long first;
    Index extents[AXES];
    long long strides[AXES];
};

// Moves the next whole rows a square at a time, if it is they that lie side by side, as in a
// transpose. A CPU then uses all of each cache line that it reads. Gives the number of words.
template <class Move>
__device__ inline Index move_band(const Layout& layout, long long place, Index at, Index end,
                                  Move move) {
    constexpr int LAST = AXES - 1, ABOVE = LAST ? LAST - 1 : 0;
    constexpr Index SIDE = 64 / sizeof(Word);
    Index width = layout.extents[LAST], height = layout.extents[ABOVE];
    long long across = layout.strides[LAST], down = layout.strides[ABOVE];
    if (THREADS > 1 || llabs(down) >= llabs(across) || at % width) return 0;
    Index rows = lesser(lesser(SIDE, (end - at) / width), height - at / width % height);
    for (Index left = 0; left < width; left += SIDE) {
        for (Index row = 0; row < rows; ++row) {
            for (Index column = left, stop = lesser(left + SIDE, width); column < stop; ++column) {
                move(place + (long long)row * down + (long long)column * across,
                     at + row * width + column);
            }
        }
    }
    return rows * width;
}

// Calls move(place, at) for the block's words, with their place in the strided array.
template <class Move>
__device__ inline void for_each_word(const Layout& layout, Index n, Index chunk, Move move) {
    constexpr int LAST = AXES - 1;
    for (Index at = chunk_begin(chunk) + threadIdx.x, end = chunk_end(chunk, n); at < end;) {
        long long place = layout.first;
        Index rest = at, column = LAST ? at % layout.extents[LAST] : at;
#pragma unroll
        for (int axis = LAST; axis > 0; --axis) {
            place += (long long)(rest % layout.extents[axis]) * layout.strides[axis];
            rest /= layout.extents[axis];
        }
        place += (long long)rest * layout.strides[0];
        if (Index moved = move_band(layout, place, at, end, move)) {
            at += moved;
            continue;
        }
        // The rest of this row needs no division.
        for (Index stop = lesser(at - column + layout.extents[LAST], end); at < stop;
             at += THREADS, place += THREADS * layout.strides[LAST]) {
            move(place, at);
        }
    }
}

__global__ void __launch_bounds__(THREADS)
    pack(const void* strided, Layout layout, Index n, Index chunk, void* packed) {
    for_each_word(layout, n, chunk, [=](long long place, Index at) {
        static_cast<Word*>(packed)[at] = static_cast<const Word*>(strided)[place];
    });
}

__global__ void __launch_bounds__(THREADS)
    unpack(void* strided, Layout layout, Index n, Index chunk, const void* packed) {
    for_each_word(layout, n, chunk, [=](long long place, Index at) {
        static_cast<Word*>(strided)[place] = static_cast<const Word*>(packed)[at];
    });
}
