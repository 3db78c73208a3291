"""The interval map, range sets and copy geometry, each against a plain model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import usmrt
from usmrt.support.intervals import IntervalMap, clipped, pairs, with_range, without_range

quick = settings(derandomize=True, database=None, deadline=None, max_examples=200)
spans = st.tuples(st.integers(0, 40), st.integers(1, 12)).map(lambda s: (s[0], s[0] + s[1]))


def members(ranges):
    return {n for start, end in pairs(ranges) for n in range(start, end)}


@quick
@given(st.lists(st.tuples(st.booleans(), spans)), spans)
def test_range_sets(edits, window):
    ranges, model = (), set()
    for adds, span in edits:
        ranges = (with_range if adds else without_range)(ranges, *span)
        model = model | set(range(*span)) if adds else model - set(range(*span))
        assert members(ranges) == model
        assert list(ranges) == sorted(set(ranges))
    assert members(clipped(ranges, *window)) == model & set(range(*window))


@quick
@given(st.lists(spans), spans)
def test_interval_map(additions, window):
    intervals, model = IntervalMap(), {}
    for span in additions:
        if model.get(span[0]) == span:
            intervals.remove(span[0])
            model = {address: owner for address, owner in model.items() if owner != span}
        elif model.keys() & set(range(*span)):
            with pytest.raises(ValueError, match="overlaps"):
                intervals.add(*span, span)
        else:
            intervals.add(*span, span)
            model |= dict.fromkeys(range(*span), span)
    assert [intervals.find(n) for n in range(-1, 55)] == [model.get(n) for n in range(-1, 55)]
    inside = sorted({model[n] for n in range(*window) if n in model})
    assert [value for *_, value in intervals.overlapping(*window)] == inside


@st.composite
def two_views(draw):
    """Two ways to take one shape from a cube of 9."""
    shape = draw(st.lists(st.integers(1, 4), min_size=3, max_size=3))

    def view():
        order = draw(st.permutations(range(3)))
        key = []
        for extent in shape:
            step, start = draw(st.sampled_from([1, 1, 2])), draw(st.integers(0, 2))
            key.append(slice(start, start + (extent - 1) * step + 1, step))
        flip = tuple(slice(None, None, draw(st.sampled_from([1, 1, -1]))) for _ in shape)
        is_transposed = order[0] == 2
        return lambda cube: (cube.T if is_transposed else cube)[tuple(key)][flip]

    return view(), view()


@quick
@given(two_views(), st.sampled_from(["device", "shared"]), st.sampled_from(["u1", "f8"]))
def test_strided_copies_and_fills(views, kind, dtype):
    to, origin = views
    q = usmrt.Queue()
    data = np.arange(729).reshape(9, 9, 9).astype(dtype)
    expected = np.zeros_like(data)
    to(expected)[...] = origin(data)
    source = q.asarray(data, kind)
    uploaded, copied = (q.zeros(data.shape, dtype, kind) for _ in range(2))
    downloaded = np.zeros_like(data)
    q.copy(to(uploaded), origin(data))
    q.copy(to(copied), origin(source))
    q.copy(to(downloaded), origin(source)).wait()
    for result in (uploaded.to_host(), copied.to_host(), downloaded):
        np.testing.assert_array_equal(result, expected)
    q.fill(origin(source), 77)
    origin(data)[...] = 77
    np.testing.assert_array_equal(source.to_host(), data)


bounds = st.none() | st.integers(-6, 6)
key_items = st.integers(-6, 6) | st.builds(slice, bounds, bounds, st.sampled_from([None, None, 2]))


@quick
@given(
    st.lists(st.integers(0, 5), max_size=3), key_items | st.lists(key_items, max_size=4).map(tuple)
)
def test_integers_and_slices_select_what_numpys_do(shape, key):
    model = np.arange(np.prod(shape, dtype=int), dtype=np.int16).reshape(shape)
    array = usmrt.Queue("cpu").asarray(model)
    try:
        expected = model[key]
    except IndexError:
        with pytest.raises(IndexError):
            array[key]
        return
    part = array[key]
    assert isinstance(part, usmrt.Array) == isinstance(expected, np.ndarray)
    assert np.shape(part) == expected.shape
    assert np.array_equal(part, expected)
