// Values that are not one machine word move once, after their indices were sorted with the keys.
// Given: Word, which divides a value's size and address.

__global__ void __launch_bounds__(THREADS) number_rows(Index* rows, Index n, Index chunk) {
    for (Index at = chunk_begin(chunk) + threadIdx.x, end = chunk_end(chunk, n); at < end; at += THREADS) {
        rows[at] = at;
    }
}

__global__ void __launch_bounds__(THREADS)
    gather_rows(const void* in, const Index* rows, Index width, Index words, Index chunk, void* out) {
    for (Index at = chunk_begin(chunk) + threadIdx.x, end = chunk_end(chunk, words); at < end; at += THREADS) {
        static_cast<Word*>(out)[at] = static_cast<const Word*>(in)[rows[at / width] * width + at % width];
    }
}
