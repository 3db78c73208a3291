"""Random numbers and collectives against models, on the CPU device, and in check mode."""

import numpy as np
import pytest

import usmrt

MASK = 2**32 - 1
DRAW = """
#include <curand_kernel.h>
template <class State> __device__ void draw(const unsigned long long* in, unsigned* out) {
    State state;
    curand_init(in[0], in[1], in[2], &state);
    for (int i = 0; i < 6; ++i) out[i] = curand(&state);
}
__global__ void k(const unsigned long long* in, unsigned* out) {
    draw<curandStatePhilox4_32_10_t>(in + 3 * threadIdx.x, out + 12 * threadIdx.x);
    draw<curandState>(in + 3 * threadIdx.x, out + 12 * threadIdx.x + 6);
}"""


@pytest.fixture(scope="module")
def q():
    with usmrt.Context("cpu", check=True) as context:
        yield usmrt.Queue(context=context)


def philox(seed, subsequence, position):
    counter = (subsequence << 64) + position // 4
    a, b, c, d = (counter >> shift & MASK for shift in (0, 32, 64, 96))
    low, high = seed & MASK, seed >> 32
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ low, second & MASK, first >> 32 ^ d ^ high, first & MASK
        low, high = (low + 0x9E3779B9) & MASK, (high + 0xBB67AE85) & MASK
    return (a, b, c, d)[position % 4]


def xorwow_step(register):
    oldest, newest = register & MASK, register >> 128
    oldest ^= oldest >> 2
    return register >> 32 | ((newest ^ newest << 4 ^ oldest ^ oldest << 1) & MASK) << 128


def times(columns, vector):
    result = 0
    for bit, column in enumerate(columns):
        result ^= column * (vector >> bit & 1)
    return result


def xorwow(powers, seed, subsequence, position):
    """Jumps with matrices, where the header uses polynomials."""
    low = ((seed & MASK) ^ 0xAAD26B49) * 1099087573 & MASK
    high = (seed >> 32 ^ 0xF7DCEFDD) * 2591861531 & MASK
    words = (123456789 + low, 362436069 ^ low, 521288629 + high, 88675123 ^ high, 5783321 + low)
    register = sum((word & MASK) << 32 * index for index, word in enumerate(words))
    steps = (subsequence << 67) + position + 1
    for bit, matrix in enumerate(powers):
        register = times(matrix, register) if steps >> bit & 1 else register
    return ((register >> 128) + 6615241 + low + high + 362437 * steps) & MASK


def test_both_generators_follow_their_definitions(q):
    powers = [[xorwow_step(1 << bit) for bit in range(160)]]
    for _ in range(67 + 24):
        powers.append([times(powers[-1], column) for column in powers[-1]])
    random = np.random.default_rng(15)
    cases = random.integers(0, [2**64, 2**24, 2**64], (8, 3), np.uint64)
    cases[:2] = [[0, 0, 0], [1234, 1, 3]]
    out = q.zeros((len(cases), 2, 6), np.uint32)
    q.launch(q.compile(DRAW)["k"], 1, len(cases), q.asarray(cases), out)
    for (seed, subsequence, offset), drawn in zip(cases.tolist(), out.to_host(), strict=True):
        positions = range(offset, offset + 6)
        assert drawn[0].tolist() == [philox(seed, subsequence, at) for at in positions]
        assert drawn[1].tolist() == [xorwow(powers, seed, subsequence, at) for at in positions]


COLLECTIVES = """
#include <cub/cub.cuh>
template <int X, int Y> __device__ void each(const int* in, int valid, long long* out) {
    int t = threadIdx.y * X + threadIdx.x;
    long long items[2] = {in[2 * t], in[2 * t + 1]};
    auto sum = cub::BlockReduce<long long, X, cub::BLOCK_REDUCE_RAKING, Y>().Sum(*items, valid);
    if (t == 0) out[2 * X * Y] = sum;
    cub::BlockScan<long long, X, cub::BLOCK_SCAN_RAKING, Y>().ExclusiveSum(items, items);
    out[2 * t] = items[0], out[2 * t + 1] = items[1];
}
"""
SHAPES = [(1, 1), (5, 3), (32, 1), (33, 1), (25, 8), (1024, 1)]


@pytest.mark.slow
def test_blocks_of_any_shape_reduce_and_scan(q):
    kernel = (
        "__global__ void k{0}_{1}(const int* a, int n, long long* b) {{ each<{0}, {1}>(a, n, b); }}"
    )
    program = q.compile(COLLECTIVES + "\n".join(kernel.format(*shape) for shape in SHAPES))
    random = np.random.default_rng(15)
    for x, y in SHAPES:
        values = random.integers(-(2**31), 2**31, 2 * x * y, np.int32)
        valid, out = random.integers(1, x * y + 1), q.zeros(2 * x * y + 1, np.int64)
        q.launch(program[f"k{x}_{y}"], 1, (x, y), q.asarray(values), valid, out)
        expected = [*(np.cumsum(values) - values), values[: 2 * valid : 2].sum()]
        assert out.to_host().tolist() == expected
