"""Each algorithm gives what NumPy gives."""

import numpy as np
import pytest
from hypothesis import example, given

from usmrt import algorithms

from .samples import (
    ALL,
    EDGES,
    any_bits,
    assert_equal,
    assert_same_bits,
    dtypes,
    lengths,
    placed,
    seeded,
    seeds,
    whole_numbers,
    widened,
)

pytestmark = pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")


def any_length(test):
    for n in EDGES:
        test = example(n=n, seed=n)(test)
    return seeded(given(n=lengths, seed=seeds)(test))


@pytest.mark.parametrize("dtype", dtypes("i4"), ids=str)
@any_length
def test_sum(any_q, dtype, n, seed):
    rng = np.random.default_rng(seed)
    x = whole_numbers(rng, n, dtype)
    a, result = placed(any_q, rng, x), np.cumsum(x[:0]).dtype
    running = np.cumsum(np.concatenate([np.zeros(1, dtype), x]), dtype=widened(x[:0]).sum().dtype)
    assert_equal(algorithms.reduce(any_q, a), running[-1].astype(result))
    assert_equal(algorithms.scan(any_q, a), running[1:].astype(result))
    assert_equal(algorithms.scan(any_q, a, exclusive=True), running[:-1].astype(result))
    assert_equal(algorithms.reduce(any_q, a, init=5), (running[-1:] + 5)[0].astype(result))
    assert_equal(algorithms.scan(any_q, a, init=5), (running[1:] + 5).astype(result))


@pytest.mark.parametrize(
    ("dtype", "op"),
    [(dtype, "max" if i % 2 == 0 else "min") for i, dtype in enumerate(dtypes("f4"))],
    ids=str,
)
@any_length
def test_min_and_max(any_q, dtype, op, n, seed):
    rng = np.random.default_rng(seed)
    x = any_bits(rng, n + 1, dtype)
    is_nan = np.isnan(widened(x))
    x[is_nan & (np.arange(n + 1) < rng.integers(0, 2 * n + 1))] = 0  # an early NaN hides the rest
    ufunc = np.maximum if op == "max" else np.minimum
    a, running = placed(any_q, rng, x), ufunc.accumulate(widened(x)).astype(dtype)
    assert_equal(algorithms.reduce(any_q, a, op), running[-1])
    assert_equal(algorithms.scan(any_q, a, op), running)
    shifted = algorithms.scan(any_q, a, op, exclusive=True)
    assert_equal(shifted[1:], running[:-1])
    first = widened(shifted[:1].to_host())
    np.testing.assert_array_equal(ufunc(first, widened(x)), widened(x))  # it is neutral


AFFINE = np.dtype([("scale", "u4"), ("shift", "u4"), ("steps", "u4")])
THEN = "T{a.scale * b.scale, a.shift * b.scale + b.shift, a.steps + b.steps}"


@any_length
def test_an_operator_on_records_that_does_not_commute(any_q, n, seed):
    rng = np.random.default_rng(seed)
    x = np.ones(n, AFFINE)
    x["scale"], x["shift"] = rng.integers(0, 2**31, n) * 2 + 1, rng.integers(0, 2**32, n)
    running = [(3, 7, 0)]
    for scale, shift, _ in x.tolist():
        last = running[-1]
        running.append((last[0] * scale % 2**32, (last[1] * scale + shift) % 2**32, last[2] + 1))
    a = placed(any_q, rng, x)
    assert algorithms.reduce(any_q, a, THEN, init=(3, 7, 0)).to_host().item() == running[-1]
    assert algorithms.scan(any_q, a, THEN, init=(3, 7, 0), exclusive=True, out=a) is a
    assert a.to_host().tolist() == running[:-1]


def stable_order(x, descending):
    if not descending:
        return np.argsort(widened(x), kind="stable")
    return len(x) - 1 - np.argsort(widened(x)[::-1], kind="stable")[::-1]


VALUE_DTYPES = ["u4", "i8", "u1", "f2"]


@pytest.mark.parametrize(
    ("dtype", "value_dtype"),
    [(dtype, VALUE_DTYPES[i % 4]) for i, dtype in enumerate(dtypes("f4"))],
    ids=str,
)
@any_length
def test_sort_with_values(any_q, dtype, value_dtype, n, seed):
    rng = np.random.default_rng(seed)
    x, y = any_bits(rng, n, dtype), any_bits(rng, n, np.dtype(value_dtype))
    if seed % 3 == 0:  # passes in which every key has the same digit are skipped
        x.view("u1").reshape(n, dtype.itemsize)[:, rng.random(dtype.itemsize) < 0.5] = 0
    descending = bool(rng.integers(2))
    keys, values = placed(any_q, rng, x), placed(any_q, rng, y)
    algorithms.sort(any_q, keys, values, descending=descending)
    assert_same_bits(keys, x[stable_order(x, descending)])
    assert_same_bits(values, y[stable_order(x, descending)])


@pytest.mark.parametrize("dtype", ["i4", "u1", "f8"] if ALL else ["i4"])
@any_length
def test_sort_keys_alone(any_q, dtype, n, seed):
    rng = np.random.default_rng(seed)
    x, descending = any_bits(rng, n, np.dtype(dtype)), bool(rng.integers(2))
    keys = placed(any_q, rng, x)
    algorithms.sort(any_q, keys, descending=descending)
    assert_same_bits(keys, x[stable_order(x, descending)])


@pytest.mark.parametrize(
    ("n", "at", "descending"),
    [
        (300, None, False),
        (300, None, True),
        (300, 0, False),
        (300, 255, True),
        (300, 298, False),
        (65_537, 65_535, False),
    ],  # between two chunks
)
def test_sort_of_keys_in_order_but_for_one_pair(q, n, at, descending):
    x = np.arange(n, dtype="f4")
    if at is not None:
        x = x[::-1].copy() if descending else x
        x[[at, at + 1]] = x[[at + 1, at]]
    keys, values = q.asarray(x), q.asarray(x.view("u4"))
    algorithms.sort(q, keys, values, descending=descending)
    assert_same_bits(keys, x[stable_order(x, descending)])
    assert_same_bits(values, x.view("u4")[stable_order(x, descending)])


@pytest.mark.parametrize(("dtype", "has_values"), [("f4", True), ("i4", False), ("f4", False)])
@pytest.mark.parametrize("flaw", ["none", "tie", "swap"])
@pytest.mark.parametrize(("n", "descending"), [(2, False), (301, True), (131_074, False)])
def test_sort_of_keys_that_are_backwards(q, dtype, has_values, flaw, n, descending):
    x = (np.arange(n) - n // 2).astype(dtype) * (1 if descending else -1)
    pair = [n // 2 - 1, n // 2]
    if flaw != "none":
        x[pair] = [0.0, -0.0] if flaw == "tie" else x[pair[::-1]]
    keys, values = q.asarray(x), q.asarray(np.arange(n, dtype="u4")) if has_values else None
    algorithms.sort(q, keys, values, descending=descending)
    assert_same_bits(keys, x[stable_order(x, descending)])
    if has_values:
        assert_same_bits(values, stable_order(x, descending).astype("u4"))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.reshape(330, 420).T,
        lambda x: x.reshape(420, 330)[::-1, 3:-4:2].T,
        lambda x: x.reshape(60, 77, 30).T,
        lambda x: x.reshape(7, 900, 22)[:, :, ::-1].T[:, 5:],
        lambda x: x.reshape(-1, 2).T,
    ],
)
def test_scan_from_and_into_a_transpose(q, view):
    x = np.random.default_rng(0).integers(-9, 10, 138_600, dtype="i4")
    a = q.asarray(x)
    algorithms.scan(q, view(a), out=view(a))
    view(x)[...] = np.cumsum(view(x)).reshape(view(x).shape)
    assert_same_bits(a, x)


@pytest.mark.parametrize("dtype", dtypes("f4")[::2], ids=str)
@any_length
def test_select(any_q, dtype, n, seed):
    rng = np.random.default_rng(seed)
    x = any_bits(rng, n, dtype)
    selected = algorithms.select(any_q, placed(any_q, rng, x), "!(x > T(0))")
    assert_same_bits(selected, x[~(widened(x) > 0)])
