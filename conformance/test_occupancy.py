"""Resident blocks, and the search for the best block size."""

import pytest

import usmrt

from .support import ints, needs, rule, source

pytestmark = needs("kernels")


@pytest.fixture
def program(q):
    return q.compile(source("arguments"))


def block_sizes(q, limit=None):
    return range(q.device.warp_size, (limit or q.device.max_block_size) + 1, q.device.warp_size)


@rule(1)
def test_occupancy_falls_as_blocks_grow(q, k):
    most = q.device.max_shared_memory
    by_threads = [k.mark.occupancy(block) for block in block_sizes(q)]
    by_bytes = [k.mark.occupancy(64, shared) for shared in (0, most // 8, most // 2, most)]
    for blocks in (by_threads, by_bytes):
        assert blocks == sorted(blocks, reverse=True)
        assert blocks[0] > blocks[-1] >= 1
    assert k.mark.occupancy((8, 8)) == k.mark.occupancy(64)


@rule(1)
def test_a_block_that_does_not_fit_has_no_occupancy(q, k, program):
    assert k.mark.occupancy(2 * q.device.max_block_size) == 0
    assert k.mark.occupancy(64, q.device.max_shared_memory + 1) == 0
    assert k.mark.occupancy(2**70) == k.mark.occupancy(64, 2**70) == 0
    assert program["bounded"].occupancy(256) == 0
    assert program["tiled"].occupancy(64, q.device.max_shared_memory - 4096) == 0


@rule(2)
@pytest.mark.parametrize("name", ["reverse_shared", "tiled", "bounded"])
def test_the_best_block_has_the_most_resident_threads_that_fit(q, program, name):
    kernel, most = program[name], q.device.max_shared_memory
    for shared in (
        0,
        most // 3,
        lambda block: 4 * block,
        lambda block: block * most // 300,
        lambda block: block * block // 8,
        lambda block: 0 if block == 2 * q.device.warp_size else most + 1,
    ):
        threads = {size: size * kernel.occupancy(size, shared) for size in block_sizes(q)}
        grid, block = kernel.best_block_size(shared)
        assert threads[block] == max(threads.values()) > 0
        assert grid == kernel.occupancy(block, shared) * q.device.compute_units


@rule(2)
def test_the_search_honours_launch_bounds_and_a_limit(k, program):
    assert program["bounded"].best_block_size()[1] <= 128
    for limit in (1, 20, 100, 256):
        assert 0 < k.mark.best_block_size(limit=limit)[1] <= limit


@rule(3)
def test_parallel_for_uses_the_best_block_and_remembers_it(q, k):
    asked = []

    def shared(block):
        asked.append(block)
        return block * q.device.max_shared_memory // 200

    best = k.mark.best_block_size(shared)[1]
    out = ints(q, size=best + 1)
    q.parallel_for(k.mark, 1, out, shared=shared)
    assert (out[0], out[best - 1], out[best]) == (best, best, 0)
    asked.clear()
    q.parallel_for(k.mark, 1, out, shared=shared)
    assert set(asked) <= {best}


@rule(4)
@pytest.mark.parametrize(
    ("shared", "cause"),
    [
        (lambda block: 1 // 0, "ZeroDivisionError"),
        (lambda block: 2**30, "no block size fits"),
        (lambda block: -8, "-8"),
        (lambda block: 2.5, "2.5"),
        (2**30, "no block size fits"),
        (2**70, "no block size fits"),
    ],
    ids=["raises", "never fits", "negative", "fraction", "too many bytes", "over 64 bits"],
)
def test_shared_memory_that_cannot_work_is_a_launch_error(q, k, shared, cause):
    with pytest.raises(usmrt.LaunchError, match=cause):
        k.nothing.best_block_size(shared)
    with pytest.raises(usmrt.LaunchError, match=cause):
        q.parallel_for(k.nothing, 10, shared=shared)
    q.parallel_for(k.nothing, 10).wait()
    assert q.context.stats.launches == 1
