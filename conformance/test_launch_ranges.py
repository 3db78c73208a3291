"""`parallel_for` over ranges of up to three dimensions, and views that are not contiguous."""

import math
import random

import numpy as np
import pytest

import usmrt

from .support import KINDS, needs, only, rule, source

pytestmark = needs("kernels")


@pytest.fixture
def program(q):
    return q.compile(source("ranges"))


def shape_of(q, program, n, **how):
    """The grid and the block."""
    shape = q.zeros((2, 3), np.uint32)
    q.parallel_for(program["count_threads"], n, None, shape, 0, 0, **how)
    return shape.to_host()


def some_ranges():
    rng = random.Random(3)
    shapes = [(8,), (1,), (1031,), (4096,), (7, 1), (1, 1, 130), (640, 48), (3, 70000)]
    for dimensions in (1, 2, 2, 3, 3) * 3:
        shapes.append(
            tuple(rng.randint(1, round(40000 ** (1 / dimensions))) for _ in range(dimensions))
        )
    return shapes


@rule(3)
def test_an_exact_range_runs_each_of_its_threads_once_and_no_other(q, program):
    for n in some_ranges():
        (nx, ny, _), count = (*n, 1, 1)[:3], math.prod(n)
        visits, shape = q.zeros(count + 1024, np.int32), q.zeros((2, 3), np.uint32)
        q.parallel_for(program["count_threads"], n, visits, shape, nx, ny, exact=True)
        assert (only(visits[:count]), only(visits[count:])) == (1, 0), n
        assert shape.to_host().prod(0).tolist() == [*n, 1, 1][:3]


@rule(3)
def test_a_range_is_covered_with_less_than_a_block_to_spare_on_each_axis(q, program):
    for n in some_ranges():
        grid, block = shape_of(q, program, n)
        spare = grid * block - np.array([*n, 1, 1][:3])
        assert (spare >= 0).all() and (spare < block).all(), n
    _, block = shape_of(q, program, (512, 512))
    assert block[0] >= q.device.warp_size and block[1] > 1


@rule(3)
def test_a_given_block_is_used(q, program):
    assert shape_of(q, program, 100, block=32).tolist() == [[4, 1, 1], [32, 1, 1]]
    assert shape_of(q, program, [20, 9], block=(8, 4)).tolist() == [[3, 3, 1], [8, 4, 1]]
    assert shape_of(q, program, (16, 9), block=8, exact=True).tolist() == [[2, 9, 1], [8, 1, 1]]
    assert not shape_of(q, program, (5, 0), exact=True).any()
    sizes = []
    shape_of(q, program, (8, 8), block=(4, 2), shared=lambda size: sizes.append(size) or 0)
    assert sizes == [8]


@rule(3)
def test_a_range_is_judged_afresh_after_an_equal_one(q, program):
    assert shape_of(q, program, (12, 4), block=4, exact=True).tolist() == [[3, 4, 1], [4, 1, 1]]
    assert shape_of(q, program, (12, 4), block=8).tolist() == [[2, 4, 1], [8, 1, 1]]
    for n, how, cause in [
        ((12.0, 4), {"block": 8}, "12.0"),
        ((12, 4), {"block": 8.0}, "8.0"),
        ((12, 4), {"block": 8, "exact": True}, "does not divide"),
        ((12, 4), {"block": 8, "shared": 2**30}, "shared"),
        ((12, 4), {"exact": np.ones(2, bool)}, "True or False"),
    ]:
        with pytest.raises(usmrt.LaunchError, match=cause):
            shape_of(q, program, n, **how)


@rule(3)
def test_an_impossible_range_is_refused(q, program):
    for n, how, cause in [
        (100, {"block": 32, "exact": True}, "32 does not divide 100"),
        ((1, 2**61 - 1), {"exact": True}, "exactly.*limit"),
        ((1, 1, 1, 1), {}, "three"),
        ((), {}, "three"),
        ((4, -1), {}, "-1"),
        ((4, 1.5), {}, "1.5"),
        (4, {"block": 0}, "block.*at least 1"),
        (4, {"block": (64, 64)}, "4096"),
        (4, {"exact": "yes"}, "yes"),
    ]:
        with pytest.raises(usmrt.LaunchError, match=cause):
            shape_of(q, program, n, **how)
    assert q.context.stats.launches == 0


@rule(6)
@pytest.mark.parametrize("kind", KINDS)
def test_a_strided_view_is_passed_by_its_address_as_the_refusal_says(q, program, kind):
    kernel = program["number_pitched"]
    for select in (lambda x: x[2:14, 1:21], lambda x: x[::-2, ::3], lambda x: x.T):
        a, model = q.zeros((16, 24), np.int32, kind), np.zeros((16, 24), np.int32)
        view = select(a)
        with pytest.raises(usmrt.ArgumentError, match=r"device_ptr.*strides"):
            q.parallel_for(kernel, view.shape[::-1], view, *view.strides, exact=True)
        q.parallel_for(kernel, view.shape[::-1], view.device_ptr, *view.strides, exact=True)
        y, x = np.indices(view.shape)
        select(model)[...] = 100 * y + x + 1
        assert np.array_equal(a.to_host(), model)
