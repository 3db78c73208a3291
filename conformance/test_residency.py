"""No atomic is lost, however the pointer arrives, and no needless prefetch is issued."""

import ctypes
import threading

import numpy as np
import pytest

import usmrt

from .routes import ROUTES
from .support import BLOCK, GRID, THREADS, ints, load_basics, needs, only, over, rule

pytestmark = needs("kernels")
every_route = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
safe_policies = pytest.mark.parametrize("policy", ["needed", "always"])


@pytest.fixture
def start(new_context):
    def queue_and_kernels(**options):
        q = usmrt.Queue(context=new_context(**options))
        return q, load_basics(q)

    return queue_and_kernels


def if_migrating(q, count):
    """With migration="none" there is nothing to prefetch."""
    return 0 if q.context.migration == "none" else count


def prefetches_of(q, action):
    before = q.context.stats.prefetches
    action()
    q.wait()
    return q.context.stats.prefetches - before


@rule(1, 2)
@needs("shared_atomics")
@safe_policies
@every_route
def test_a_counter_is_exact_after_each_way_of_resetting_it(start, policy, route):
    q, k = start(prefetch=policy)
    counter = q.zeros(4, np.uint32)
    launch = route(q, k, counter)
    launch()
    assert counter[0] == THREADS

    counter[0] = 7
    launch()
    launch()
    assert counter[0] == 7 + 2 * THREADS

    view = counter.numpy()
    for value in (0, 1000):
        view[0] = value
        launch().wait()
        assert view[0] == value + THREADS

    view[0] = 11
    del view
    launch()
    assert counter[0] == 11 + THREADS

    q.copy(counter[:1], np.uint32([13]))
    launch()
    assert counter[0] == 13 + THREADS


@rule(2)
@needs("shared_atomics")
@pytest.mark.parametrize("exposure", ["slice of a view", "memoryview", "ptr"])
def test_no_write_through_a_kept_view_or_ptr_is_missed(q, k, exposure):
    counter = q.zeros(4, np.uint32)
    q.launch(k.count, GRID, BLOCK, counter).wait()
    if exposure == "ptr":
        window = (ctypes.c_uint32 * 4).from_address(counter.ptr)
    else:
        window = counter.numpy().data if exposure == "memoryview" else np.asarray(counter)[:1]
    assert window[0] == THREADS
    for value in range(5):
        window[0] = value
        q.launch(k.count, GRID, BLOCK, counter).wait()
        assert window[0] == value + THREADS


@rule(2)
@needs("shared_atomics")
def test_a_host_task_may_reset_a_counter_between_launches(q, k):
    counter, seen = q.zeros(1, np.uint32), []
    view = counter.numpy()

    def reset():
        seen.append(int(view[0]))
        view[0] = len(seen)

    for _ in range(3):
        q.launch(k.count, GRID, BLOCK, counter)
        q.host_task(reset)
    q.wait()
    assert seen == [THREADS, THREADS + 1, THREADS + 2]


@rule(2)
@needs("shared_atomics")
def test_memory_that_is_reused_is_prefetched_again(q, k):
    for value in range(100):  # more than check mode keeps out of use
        counter = q.asarray(np.uint32([value]))
        q.launch(k.count, 1, 64, counter)
        assert counter[0] == value + 64


@rule(2)
@needs("shared_atomics")
def test_small_allocations_do_not_disturb_their_neighbours(q, k):
    counters = [q.asarray(np.uint32([0])) for _ in range(1200)][-40:]
    for counter in counters:
        q.launch(k.count, 1, 64, counter)
    for counter, neighbour in zip(counters[::2], counters[1::2], strict=True):
        neighbour[0] += 1
        q.launch(k.count, 1, 64, counter)
    assert [counter[0] for counter in counters] == [128, 65] * 20


@rule(3)
@needs("shared_atomics")
@pytest.mark.parametrize("argument", ["slice", "ptr", "device_ptr"])
def test_a_pointer_into_an_allocation_brings_all_of_it(q, k, argument):
    a = q.asarray(np.full(50_000, 3, np.uint32))
    pointer = a[1000:] if argument == "slice" else getattr(a, argument) + 4000
    q.launch(k.count_spread, GRID, BLOCK, pointer, 3000, 16).wait()
    expected = np.full(50_000, 3)
    expected[1000::3000][:16] += THREADS // 16
    assert np.array_equal(a.to_host(), expected)
    assert q.context.stats.prefetches == if_migrating(q, 1)
    assert q.context.stats.prefetched_bytes >= if_migrating(q, a.nbytes)


@rule(3)
def test_an_allocation_is_prefetched_once_for_a_launch_and_only_if_shared(start):
    q, k = start(prefetch="always")
    a = q.asarray(np.ones(192, np.int32))
    device, host = ints(q, kind="device"), ints(q, kind="host")
    assert prefetches_of(q, lambda: over(q, k.assign, device, host)) == 0
    issued = prefetches_of(q, lambda: over(q, k.combine, a[:64], a[64:128], a[128:], 1))
    assert (issued, only(a[:64])) == (if_migrating(q, 1), 2)


@rule(4)
def test_ten_thousand_launches_issue_one_prefetch_for_each_array(q, k):
    # Sizes far apart, since the prefetches of neighbours would be merged.
    out, a, b = (q.asarray(np.ones(size, np.int32)) for size in (8, 5000, 50_000))
    for _ in range(10_000):
        q.launch(k.combine, 1, 1, out, a, b, 2, 1)
    q.wait()
    assert (q.context.stats.prefetches, q.context.stats.launches) == (if_migrating(q, 3), 10_000)
    assert out[0] == 4


@rule(4)
def test_prefetching_stops_once_the_last_view_is_gone(q, k, new_queue):
    a = ints(q)
    view = a.numpy()
    for _ in range(3):
        assert prefetches_of(q, lambda: over(q, k.add, a, 1)) == if_migrating(q, 1)
    del view
    over(q, k.add, a, 1).wait()
    assert a.device_ptr
    assert prefetches_of(q, lambda: over(new_queue(), k.add, a, 1).wait()) == 0
    assert only(a) == 5


@rule(4)
def test_an_explicit_prefetch_spares_the_launch_its_own(q, k):
    a = q.asarray(np.ones(64, np.int32))
    assert prefetches_of(q, lambda: q.prefetch(a)) == if_migrating(q, 1)
    assert prefetches_of(q, lambda: over(q, k.add, a, 1)) == 0


@rule(5)
@needs("shared_atomics")
def test_an_indirect_launch_prefetches_only_what_needs_it(q, k):
    counters = [q.asarray(np.uint32([0])) for _ in range(200)]
    table = q.asarray(counters)
    merged = prefetches_of(q, lambda: q.launch(k.count_through, 1, 64, table))
    assert if_migrating(q, 1) <= merged <= 10
    assert prefetches_of(q, lambda: q.launch(k.count_through, 1, 64, table)) == 0
    counters[100][0] = 1
    issued = prefetches_of(q, lambda: q.launch(k.count_through, 1, 64, table[100:]))
    assert (issued, counters[0][0], counters[100][0]) == (if_migrating(q, 1), 128, 65)


@rule(5)
@needs("shared_atomics")
def test_a_list_of_arrays_narrows_an_indirect_launch(q, k):
    counter, bystander = q.zeros(1, np.uint32), q.asarray(np.ones(1 << 20, np.uint8))
    q.launch(k.count_through, 1, 64, q.asarray([counter]), indirect=[counter])
    assert counter[0] == 64
    assert q.context.stats.prefetched_bytes < bystander.nbytes


@rule(6)
@needs("managed_memory")
def test_always_prefetches_at_every_launch(start):
    q, k = start(prefetch="always", migration="driver")
    a = ints(q)
    assert prefetches_of(q, lambda: [over(q, k.add, a, 1) for _ in range(10)]) == 10


@rule(6)
@needs("shared_atomics")
def test_never_leaves_prefetching_to_the_user(start):
    q, k = start(prefetch="never")
    counter = q.asarray(np.uint32([5]))
    assert prefetches_of(q, lambda: over(q, k.store, q.zeros(64, np.int32), 1)) == 0
    q.prefetch(counter)
    q.launch(k.count, GRID, BLOCK, counter)
    assert counter[0] == 5 + THREADS


def count_after_a_reset_with_no_prefetch(q, k, route):
    counter = q.asarray(np.uint32([7, 0, 0, 0]))
    launch = route(q, k, counter)
    q.prefetch(counter).wait()
    counter[0] = 1000
    launch().wait()
    return counter[0]


@rule(7)
@needs("check", "managed_memory")
@every_route
def test_check_mode_reports_an_atomic_on_a_page_that_was_not_prefetched(start, route):
    q, k = start(prefetch="never", migration="driver", check=True)
    with pytest.raises(usmrt.KernelError, match=r"atomic.*prefetch"):
        count_after_a_reset_with_no_prefetch(q, k, route)


@rule(7)
@needs("mirrored_memory")
@pytest.mark.parametrize("name", ["array", "address", "struct", "declared"])
def test_under_runtime_migration_a_missed_prefetch_gives_a_wrong_count(start, name):
    # Only routes with no stored pointer: a stale one could send the kernel anywhere.
    q, k = start(prefetch="never", migration="runtime")
    lost_the_reset, lost_the_atomics = 7 + THREADS, 1000
    count = count_after_a_reset_with_no_prefetch(q, k, ROUTES[name])
    assert count in (lost_the_reset, lost_the_atomics)


@rule(8)
@needs("managed_memory")
def test_a_prefetch_comes_after_the_commands_that_its_launch_waits_for(start, hold):
    q, k = start(migration="driver")
    other, counter = usmrt.Queue(context=q.context), q.zeros(1, np.uint32)
    view = counter.numpy()
    with hold(other) as gate:
        # On a thread, because a driver's prefetch may block until it has run.
        launcher = threading.Thread(
            target=q.launch, args=(k.count, GRID, BLOCK, counter), kwargs={"depends_on": gate}
        )
        launcher.start()
        launcher.join(0.5)
        assert not gate.done
        view[0] = 1000
    launcher.join()
    assert counter[0] == 1000 + THREADS


@rule(8)
@needs("shared_atomics")
def test_a_launch_does_not_rely_on_a_prefetch_that_is_still_queued_elsewhere(q, k, new_queue, hold):
    other, counters = new_queue(), q.asarray(np.uint32([1, 2]))
    with hold(other):
        first = threading.Thread(target=other.launch, args=(k.count, 1, 64, counters[:1]))
        first.start()
        first.join(0.5)
        second = q.launch(k.count, 1, 64, counters[1:])
        second.wait()
    first.join()
    assert counters.to_host().tolist() == [65, 66]


@rule(9)
def test_the_default_migration_is_one_that_the_device_allows(q, new_context):
    has = q.device.capabilities
    allowed = {"driver": "managed_memory" in has, "runtime": "mirrored_memory" in has, "none": True}
    default = new_context(migration=None).migration
    assert allowed[default] and (default == "driver") == allowed["driver"]
    for migration, is_allowed in allowed.items():
        if not is_allowed:
            with pytest.raises(usmrt.DeviceError, match=migration):
                new_context(migration=migration)
            continue
        queue = usmrt.Queue(context=new_context(migration=migration))
        a = queue.asarray(np.int32([1]))
        queue.prefetch(a)
        over(queue, load_basics(queue).add, a, 1)
        assert a[0] == 2


@rule(10)
@needs("mirrored_memory")
def test_runtime_migration_brings_back_only_what_is_asked_for_and_was_written(start):
    q, k = start(migration="runtime")
    out, constant = ints(q, 0, 2 << 20), ints(q, 7, 2 << 20)
    over(q, k.assign, out, constant).wait()
    before = q.context.stats.migrated_bytes
    assert only(constant) == 7
    assert q.context.stats.migrated_bytes == before
    assert out[1 << 20] == 7
    assert 0 < q.context.stats.migrated_bytes - before <= 2 << 20


@rule(10)
@needs("mirrored_memory")
def test_runtime_migration_evicts_idle_arrays_and_loses_nothing(start):
    q, k = start(migration="runtime", memory_limit="16M")
    arrays = [q.asarray(np.full(1 << 20, value, np.int32)) for value in range(8)]
    for a in arrays * 2:
        over(q, k.add, a, 10)
    too_large = q.asarray(np.ones(5 << 20, np.int32))
    with pytest.raises(usmrt.AllocationError):
        over(q, k.add, too_large, 1)
    assert [only(a) for a in (*arrays, too_large)] == [*range(20, 28), 1]
