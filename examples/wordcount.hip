// One thread for each byte. The thread on a word's first byte adds the word to a hash table.

struct Slot {
    unsigned long long first;  // 1 + the offset of one occurrence; 0 while the slot is empty
    unsigned long long length;
    unsigned long long count;
};

constexpr unsigned MAX_PROBES = 256;

__device__ bool is_space(unsigned char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

// The text ends in a space, so no scan runs past it.
__device__ bool is_same_word(const unsigned char* a, const unsigned char* b, size_t length) {
    for (size_t i = 0; i < length; ++i)
        if (a[i] != b[i]) return false;
    return is_space(b[length]);
}

extern "C" __global__ void count_words(const unsigned char* text, size_t size, Slot* table,
                                       size_t slot_count, unsigned* is_full) {
    size_t start = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (start >= size || is_space(text[start]) || (start > 0 && !is_space(text[start - 1]))) return;

    size_t length = 0;
    unsigned long long hash = 14695981039346656037ull;  // FNV-1a
    for (; !is_space(text[start + length]); ++length)
        hash = (hash ^ text[start + length]) * 1099511628211ull;
    hash ^= hash >> 32;

    for (unsigned probe = 0; probe < MAX_PROBES; ++probe) {
        Slot* slot = &table[(hash + probe * (probe + 1) / 2) & (slot_count - 1)];
        unsigned long long first = *(volatile unsigned long long*)&slot->first;
        // Once set it never changes, so most words need only that read.
        if (first == 0) first = atomicCAS(&slot->first, 0ull, start + 1ull);
        if (first == 0) slot->length = length;
        if (first == 0 || is_same_word(text + start, text + first - 1, length)) {
            atomicAdd(&slot->count, 1ull);
            return;
        }
    }
    atomicOr(is_full, 1u);
}
