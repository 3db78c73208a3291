"""Copies and fills."""

import itertools

import numpy as np
import pytest

import usmrt

from .gates import is_held
from .support import KINDS, ints, only, over, rule

every_kind = pytest.mark.parametrize("kind", KINDS)
PAIRS = [pair for pair in itertools.product((*KINDS, "numpy"), repeat=2) if set(pair) != {"numpy"}]
every_direction = pytest.mark.parametrize(("to", "origin"), PAIRS)
s_ = np.s_


def make(q, kind, data):
    return data.copy() if kind == "numpy" else q.asarray(data, kind)


def contents(array):
    return array if isinstance(array, np.ndarray) else array.to_host()


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(1, 127, shape).astype(dtype)


@rule(1)
@every_direction
def test_a_copy_moves_exactly_its_bytes(q, to, origin):
    for size in (1, 7, 4097, (4 << 20) + 5):
        data = noise(size + 2)
        source, destination = make(q, origin, data), make(q, to, np.zeros(size + 6, np.uint8))
        q.copy(destination[3:-3], source[1:-1]).wait()
        assert np.array_equal(contents(destination), np.pad(data[1:-1], 3))
        assert np.array_equal(contents(source), data)


@rule(2)
@every_direction
def test_strided_slices_copy_in_every_direction(q, to, origin):
    data = noise(6, 7, 8, dtype=np.int16)
    source = make(q, origin, data)
    for into, out_of in [
        (s_[0, 1:4, 2:7], s_[5, 3:6, :5]),
        (s_[1:4, 2:6, 3:8], s_[3:6, :4, 1:6]),
        (s_[::2, ::3, 1], s_[:3, 2, 1:4]),
        (s_[::-1, 0, :], s_[:, 6, ::-1]),
        (s_[:, :, ::2], s_[:, :, 4:]),
        (s_[2, 3, 1:2], s_[4, 5:6, 7]),
    ]:
        expected = np.zeros_like(data)
        destination = make(q, to, expected)
        q.copy(destination[into], source[out_of]).wait()
        expected[into] = data[out_of]
        assert np.array_equal(contents(destination), expected), (into, out_of)


@rule(2)
@every_direction
def test_a_copy_can_transpose(q, to, origin):
    data = noise(5, 9, dtype=np.float64)
    destination = make(q, to, np.zeros((9, 5)))
    q.copy(destination, make(q, origin, data).T).wait()
    assert np.array_equal(contents(destination), data.T)


@rule(3)
@every_kind
def test_a_numpy_source_may_change_once_the_call_returns(q, hold_transfers, kind):
    a, data = ints(q, kind=kind), np.full(64, 5, np.int32)
    q.copy(a, data * 0).wait()
    with hold_transfers(q):
        event = q.copy(a, data)
        data[:] = -1
        assert is_held(event)
    assert only(a) == 5


@rule(3)
@every_kind
def test_a_numpy_destination_is_filled_by_the_next_wait(q, hold_transfers, kind):
    a, out = ints(q, kind=kind), np.zeros(64, np.int32)
    q.copy(out, a).wait()
    with hold_transfers(q):
        q.fill(a, 8)
        event = q.copy(out, a)
        q.fill(a, 9)
        assert is_held(event)
        assert only(out) == 0
    q.wait()
    assert only(out) == 8


@rule(3)
def test_a_numpy_array_can_relay_data_with_no_wait(q):
    first, second, relay = ints(q, 3, kind="device"), ints(q, kind="device"), np.zeros(64, "i4")
    q.copy(relay, first)
    q.copy(second, relay)
    assert only(second) == 3


@rule(3)
def test_copies_into_one_numpy_array_land_in_order_and_before_a_host_task(q, new_queue):
    other, out, seen = new_queue(), np.zeros(1 << 16, np.int32), []
    first, second = (ints(q, value, out.size, "device") for value in (1, 2))
    q.copy(out, first)
    other.copy(out, second)
    other.host_task(lambda: seen.append(only(out))).wait()
    q.wait()
    assert (seen, only(out)) == ([2], 2)


@rule(4)
def test_a_copy_within_the_device_does_not_block_the_host(q, hold):
    a, b = ints(q, 1, 1 << 18, "device"), ints(q, 0, 1 << 18, "device")
    with hold(q):
        assert is_held(q.copy(b, a))
    assert only(b) == 1


@rule(4)
def test_chunks_are_copied_while_a_kernel_is_held_back(q, k, new_queue, hold):
    queue = new_queue(in_order=False)
    data, result = noise(2, 1 << 16, dtype=np.int32), np.zeros((2, 1 << 16), np.int32)
    chunks = q.malloc_device(data.shape, np.int32)

    def process(row, **how):
        upload = queue.copy(chunks[row], data[row])
        over(queue, k.add, chunks[row], 1, **how)
        return upload, queue.copy(result[row], chunks[row])

    process(0)[1].wait()
    result[...] = 0
    with hold(q) as gate:
        upload, download = process(0, depends_on=gate)
        upload.wait()
        process(1)[1].wait()
        assert is_held(download)
        assert not result[0].any()
    queue.wait()
    assert np.array_equal(result, data + 1)


@rule(5)
@every_kind
def test_mismatched_or_overlapping_ranges_are_refused(q, kind):
    data = np.arange(10, dtype=np.int32)
    a = q.asarray(data, kind)
    for destination, source, cause in [
        (a[:4], a[5:], r"\(5,\).*\(4,\)"),
        (a, data.astype(np.float32), "float32.*int32"),
        (a[:6], a[4:], "overlap"),
        (a[::-1], a, "overlap"),
        (np.broadcast_to(data, 10), a, "read-only"),
        (data.copy(), data, "usmrt.Array"),
        (a, list(data), "usmrt.Array"),
    ]:
        with pytest.raises(usmrt.ArgumentError, match=cause):
            q.copy(destination, source)
    q.copy(a[::2], a[1::2])
    assert a.to_host().tolist() == [1, 1, 3, 3, 5, 5, 7, 7, 9, 9]


@rule(6)
@every_kind
def test_a_fill_sets_exactly_its_elements(q, kind):
    pair = np.dtype([("a", "u1"), ("b", "<u2")])
    values = [
        ("?", True), ("u1", 0xA5), ("i2", -2), ("u2", 0x1234), ("f2", 1.5), ("u4", 0xDEADBEEF),
        ("f4", -0.0), ("i8", -(2**40) - 3), ("f8", 0.1), ("c16", 1 - 2j), (pair, (1, 515)),
    ]  # fmt: skip
    for (dtype, value), size in itertools.product(values, (1, 40_001)):
        a, expected = q.zeros(size + 2, dtype, kind), np.zeros(size + 2, dtype)
        q.fill(a[1:-1], value)
        expected[1:-1] = value
        assert a.to_host().tobytes() == expected.tobytes(), (dtype, size)


@rule(6)
@every_kind
def test_a_fill_can_be_strided(q, kind):
    expected = np.zeros((5, 6, 7), np.int32)
    a = q.asarray(expected, kind)
    for value, key in enumerate([s_[1:4, 2:5, 3:6], s_[::2, 0], s_[4, ::-2, ::3]], 1):
        q.fill(a[key], value)
        expected[key] = value
    assert np.array_equal(a.to_host(), expected)


@rule(6)
@pytest.mark.parametrize("value", [2.5, 256, -1, "text", None])
def test_a_value_that_does_not_fit_is_refused(q, value):
    a = q.zeros(4, np.uint8)
    with pytest.raises(usmrt.ArgumentError, match=str(value)):
        q.fill(a, value)
    assert only(a) == 0


@rule(6)
@pytest.mark.parametrize(
    ("dtype", "value"),
    [("M8[s]", np.datetime64("2020-01-01")), ("m8[ms]", np.timedelta64(3, "s")), ("S3", b"ab"),
     ("U3", "ab"), ("g", 2)],
    ids=["date", "duration", "bytes", "text", "long double"],
)  # fmt: skip
def test_a_fill_converts_its_value_as_an_assignment_does(q, dtype, value):
    a = q.zeros(3, dtype)
    q.fill(a, value)
    assert np.array_equal(a.to_host(), np.full(3, value, dtype))
