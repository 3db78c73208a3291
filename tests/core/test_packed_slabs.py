"""Shared memory on a device whose unit of migration is large, and whose atomics survive a move."""

import numpy as np
import pytest

import usmrt

from .stand_in import LateDevice
from .support import KERNELS
from .test_memory_model import explore

pytestmark = pytest.mark.skipif(
    "managed_memory" not in usmrt.Device("cpu").capabilities, reason="needs managed memory"
)


def packing_context():
    return usmrt.Context(LateDevice(page_size=2 << 20, atomics_survive_migration=True))


@pytest.fixture
def q():
    with packing_context() as context:
        yield usmrt.Queue(context=context)


@pytest.fixture
def prefetches_for(q):
    add = q.compile(KERNELS)["add"]

    def launch_on_each(*arrays, **options):
        before = q.context.stats.prefetches
        for array in arrays:
            q.launch(add, 1, 1, array, 1, 1, **options)
        return q.context.stats.prefetches - before

    return launch_on_each


def test_new_zeros_leave_their_slab_on_the_device(q, prefetches_for):
    arrays, prefetches = [], 0
    for _ in range(1000):
        arrays.append(q.zeros(1, np.uint32))
        prefetches += prefetches_for(arrays[-1])
    assert (prefetches, q.context.stats.driver_allocations) == (6, 2)
    assert [array[0] for array in arrays] == [1] * 1000


def test_reused_memory_is_zeroed_again(q):
    used = q.malloc_shared(4, np.uint32)
    address, used[...] = used.device_ptr, 7
    used.free()
    fresh = q.zeros(4, np.uint32)
    assert (fresh.device_ptr, fresh.to_host().tolist()) == (address, [0] * 4)


def test_touching_an_array_moves_its_neighbours(q, prefetches_for):
    a, b = q.zeros(1, np.uint32), q.zeros(1, np.uint32)
    assert prefetches_for(a, b) == 1
    b[0] = 5
    assert prefetches_for(a, b, a) == 1


def test_a_view_costs_its_neighbours_one_prefetch_at_each_end(q, prefetches_for):
    a, viewed = q.zeros(1, np.uint32), q.zeros(1, np.uint32)
    prefetches_for(a)
    view = viewed.numpy()
    assert prefetches_for(a, a, a) == 1
    assert prefetches_for(viewed, viewed) == prefetches_for(a, a, indirect=True) == 2
    del view
    assert prefetches_for(a, a, viewed) == 1
    assert prefetches_for(a, indirect=True) == 0


def test_an_indirect_launch_finds_a_new_array_in_a_slab_that_was_empty(q, prefetches_for):
    other = q.zeros(1, np.uint32, "device")
    q.zeros(1, np.uint32).free()
    assert prefetches_for(other, indirect=True) == 0
    q.wait()
    _kept = q.malloc_shared(1, np.uint32)
    assert prefetches_for(other, indirect=True) == 1


def test_matches_the_model():
    explore(packing_context, 15)
