// Values that are not one machine word move once, after their indices were sorted with the keys.
// Given: Word, which divides a value's size and address.

__global__ void __launch_bounds__(THREADS) number_rows(Index* rows, Index n, Index chunk) {
    Index end = chunk_end(chunk, n);
    for (Index at = chunk_begin(chunk) + threadIdx.x; at < end; at += THREADS) rows[at] = at;
}

// A row has `width` words, and all of them together have n.
__global__ void __launch_bounds__(THREADS)
    gather_rows(const void* in, const Index* rows, Index width, Index n, Index chunk, void* out) {
    Index end = chunk_end(chunk, n);
    for (Index at = chunk_begin(chunk) + threadIdx.x; at < end;) {
        Index row = at / width, source = rows[row] * width + at % width;
        // The rest of this row needs no division.
        for (Index stop = lesser((row + 1) * width, end); at < stop;
             at += THREADS, source += THREADS) {
            static_cast<Word*>(out)[at] = static_cast<const Word*>(in)[source];
        }
    }
}
