"""Seeded arrays. Each dtype is a compile, so most wait for USMRT_TEST_ALL_DTYPES=1."""

import os

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

ALL = os.environ.get("USMRT_TEST_ALL_DTYPES") == "1"
NUMBERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]

# Around a warp, a block, the longest short sort, a tile, and the chunks of a GPU and the CPU.
EDGES = [0, 1, 2, 31, 33, 64, 255, 1000, 2048, 2049, 4096, 8193, 30_001, 65_537]

seeded = settings(
    max_examples=8, derandomize=True, database=None, deadline=None,
    suppress_health_check=list(HealthCheck),
)  # fmt: skip
lengths = st.integers(0, 300) | st.integers(0, 20_000)
seeds = st.integers(0, 2**32)


def dtypes(*quick):
    if not ALL:
        return [np.dtype(name) for name in quick]
    import ml_dtypes

    return [np.dtype(name) for name in (*NUMBERS, ml_dtypes.bfloat16)]


def any_bits(rng, n, dtype):
    """The whole range, with many ties. Floats include both zeros, infinities and odd NaNs."""
    if dtype.kind == "b":
        return rng.random(n) < 0.5
    if dtype.kind == "c":
        return any_bits(rng, 2 * n, np.dtype(f"f{dtype.itemsize // 2}")).view(dtype)
    values = np.frombuffer(rng.bytes(n * dtype.itemsize), dtype).copy()
    if dtype.kind in "iu":
        special = [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max]
    else:
        special = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, -np.nan]
    chosen = rng.random(n) < rng.choice([0.02, 0.6])
    values[chosen] = rng.choice(np.array(special, dtype), chosen.sum())
    return values


def whole_numbers(rng, n, dtype):
    """Floats whose sum is exact in any grouping, and integers whose sum overflows."""
    if dtype.kind in "biu":
        return any_bits(rng, n, dtype)
    parts = rng.integers(-9, 10, (2, n))
    return (parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype)


def widened(x):
    """Short floats as float32, in which they are summed, and for which NumPy is dependable."""
    is_short = x.dtype.itemsize == 2 and x.dtype.kind not in "iu"
    with np.errstate(invalid="ignore"):
        return x.astype(np.float32) if is_short else x


def placed(q, rng, x):
    """In any kind of memory, and often not aligned to 16 bytes."""
    offset = rng.choice([0, 0, 1, 3])
    padded = np.concatenate([np.zeros((offset, *x.shape[1:]), x.dtype), x])
    return q.asarray(padded, str(rng.choice(["shared", "device", "host"])))[int(offset) :]


def assert_same_bits(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(
        found.to_host().view("u1"), np.ascontiguousarray(expected).view("u1")
    )


def assert_equal(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(widened(found.to_host()), widened(expected))
