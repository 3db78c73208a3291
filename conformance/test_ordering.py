"""Order from the bytes that commands touch, and overlap where they touch none in common."""

import threading

import numpy as np
import pytest

from .gates import is_held, kernel_gate
from .support import KINDS, ints, needs, only, over, rule


@pytest.fixture(params=["two queues", "out of order"])
def pair(request, new_queue):
    """Two queues with no order between their commands. They may be the same queue."""
    if request.param == "two queues":
        return new_queue(), new_queue()
    return (new_queue(in_order=False),) * 2


@rule(1)
@pytest.mark.parametrize("hazard", ["read after write", "write after read", "write after write"])
def test_a_launch_waits_for_an_earlier_one_that_it_conflicts_with(q, k, pair, hold, hazard):
    first, second = pair
    a, b, c = ints(q, 1), ints(q, 2), ints(q)
    with hold(q) as gate:
        over(first, k.combine, a, a, b, 1, depends_on=gate)  # writes a, reads b
        if hazard == "read after write":
            event, expected = over(second, k.assign, c, a), (3, 2, 3)
        elif hazard == "write after read":
            event, expected = over(second, k.store, b, 9), (3, 9, 0)
        else:
            event, expected = over(second, k.store, a, 9), (9, 2, 0)
        assert is_held(event)
    assert (only(a), only(b), only(c)) == expected


@rule(1)
@pytest.mark.parametrize("kind", KINDS)
def test_copies_and_fills_are_ordered_the_same_way(q, pair, hold_transfers, kind):
    first, second = pair
    a, b = ints(q, 1, kind=kind), ints(q, 2, kind=kind)
    with hold_transfers(q) as gate:
        first.fill(a, 3, depends_on=gate)
        assert is_held(second.copy(b, a), first.fill(a, 4))
    assert (only(a), only(b)) == (4, 3)


@rule(1)
def test_a_short_copy_does_not_overtake_the_long_fills_that_it_follows(q, pair):
    # The only hold on a driver's stream that a device without kernels has.
    first, second = pair
    large, tails = ints(q, 0, 2 << 20, "device"), ints(q, 0, 8, "device")
    for step in range(8):
        first.fill(large, step + 1)
        second.copy(tails[step : step + 1], large[-1:])
    assert tails.to_host().tolist() == list(range(1, 9))


@rule(1)
def test_a_chain_through_many_queues_and_slices_runs_in_order(q, k, new_queue):
    queues = [q, new_queue(), new_queue(in_order=False)]
    a, expected = ints(q, size=1000), np.zeros(1000, np.int32)
    for step in range(600):
        part = slice(step * 37 % 900, step * 37 % 900 + 100)
        if step % 7:
            over(queues[step % 3], k.add, a[part], step)
            expected[part] += step
        else:
            queues[step % 3].fill(a[part], step)
            expected[part] = step
    assert np.array_equal(a.to_host(), expected)


@rule(2)
def test_readers_of_one_array_overlap(q, k, pair, hold):
    first, second = pair
    source, held, free = ints(q, 5), ints(q), ints(q)
    with hold(q) as gate:
        event = over(first, k.assign, held, source, depends_on=gate)
        over(second, k.assign, free, source).wait()
        assert (only(free), only(source), event.done) == (5, 5, False)
    assert only(held) == 5


@rule(2)
def test_a_copy_overlaps_an_unrelated_held_one(q, pair, hold):
    first, second = pair
    a, b, source = (ints(q, value, kind="device") for value in (0, 0, 5))
    with hold(q) as gate:
        event = first.copy(a, source, depends_on=gate)
        second.copy(b, source).wait()
        assert not event.done
    assert (only(a), only(b)) == (5, 5)


@rule(3)
def test_a_slice_stands_for_its_own_bytes(q, k, pair, hold):
    first, second = pair
    a = ints(q, size=192)
    with hold(q) as gate:
        over(first, k.store, a[64:128], 1, depends_on=gate)
        over(second, k.store, a[:64], 2).wait()
        over(second, k.store, a[128:], 3).wait()
        assert is_held(over(second, k.append_digit, a[127:129], 4))
    assert a.to_host().tolist() == [2] * 64 + [1] * 63 + [14, 34] + [3] * 63


@rule(3)
def test_an_address_stands_for_its_allocation(q, k, pair, hold):
    first, second = pair
    a = ints(q, size=128)
    with hold(q) as gate:
        first.launch(k.store, 1, 1, a.device_ptr + 400, 1, 1, depends_on=gate)
        assert is_held(over(second, k.store, a[:8], 2))
    assert (a[0], a[100]) == (2, 1)


@rule(3)
@needs("shared_atomics")
def test_an_indirect_kernel_stands_for_everything(q, k, pair, hold):
    first, second = pair
    counter, unrelated = ints(q, size=1), ints(q)
    table = q.asarray([counter], "device")
    q.wait()
    with hold(q) as gate:
        over(first, k.store, counter, 10, depends_on=gate)
        indirect = second.launch(k.count_through, 1, 5, table)
        assert is_held(indirect, over(first, k.store, unrelated, 1))
    assert counter[0] == 15


@rule(3)
@needs("shared_atomics")
def test_a_narrowed_kernel_or_a_struct_stands_for_the_arrays_named(q, k, pair, hold):
    first, second = pair
    counters, unrelated = ints(q, size=2).view(np.uint32), ints(q)
    table = q.asarray([counters[:1]], "device")
    target = k.program.struct("Target")(counter=counters[1:])
    q.wait()
    with hold(q) as gate:
        first.launch(k.count_through, 1, 5, table, indirect=[counters[:1]], depends_on=gate)
        first.launch(k.count_target, 1, 6, target, depends_on=gate)
        over(second, k.store, unrelated, 1).wait()
        assert is_held(*(over(second, k.add, counters[i : i + 1].view("i4"), 1) for i in (0, 1)))
    assert counters.to_host().tolist() == [6, 7]


@rule(4)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("access", ["index", "to_host", "assign"])
def test_host_access_waits_for_queued_work_on_its_bytes(q, hold_transfers, kind, access):
    a, seen = ints(q, kind=kind), []
    action = {
        "index": lambda: seen.append(a[3]),
        "to_host": lambda: seen.append(only(a)),
        "assign": lambda: (a.__setitem__(3, 6), seen.append(a[3] + a[4] - 6)),
    }
    reader = threading.Thread(target=action[access])
    with hold_transfers(q):
        q.fill(a, 5)
        reader.start()
        reader.join(0.02)
        assert seen == []
    reader.join()
    assert seen == [5]


@rule(4)
def test_a_result_read_with_no_wait_is_the_finished_one(q, k, new_queue):
    a, queue = ints(q, size=1 << 18), new_queue(in_order=False)
    for expected, read in enumerate([lambda: a.numpy()[-1], lambda: np.asarray(a)[-1]], 1):
        for _ in range(10):
            over(queue, k.add, a, 1)
        assert read() == 10 * expected


@rule(4)
@pytest.mark.parametrize("kind", KINDS)
def test_host_access_does_not_wait_for_other_bytes(q, hold_transfers, kind):
    a = ints(q, 1, 1 << 16, kind)
    a[-1] = a[-2]
    with hold_transfers(q):
        event = q.fill(a[:100], 2)
        a[-1] = 3
        assert (a[-2], a[-1], event.done) == (1, 3, False)
    assert (a[0], a[100], a[-1]) == (2, 1, 3)


@rule(5)
def test_an_any_order_launch_overtakes_its_queue(q, k, hold):
    a, b = ints(q), ints(q)
    with hold(q):
        ordinary = over(q, k.store, a, 1)
        over(q, k.store, b, 2, any_order=True).wait()
        assert (only(b), ordinary.done) == (2, False)
    assert only(a) == 1


@rule(5)
@pytest.mark.parametrize("in_order", [True, False])
def test_any_order_launches_overlap_each_other_even_on_the_same_bytes(q, k, new_queue, in_order):
    queue, a = new_queue(in_order=in_order), ints(q)
    with kernel_gate(queue, k.wait_for_flag, any_order=True) as running:
        last = over(queue, k.append_digit, a, 1, any_order=True, depends_on=running)
        over(queue, k.append_digit, a, 2, any_order=True).wait()
        assert is_held(running, last)
    assert only(a) == 21


@rule(5)
@pytest.mark.parametrize("kind", KINDS)
def test_an_any_order_launch_sees_a_new_arrays_contents(q, k, kind):
    for a, start in (
        (q.zeros(1 << 19, np.int32, kind), 0),
        (q.asarray(np.full(1 << 19, 4, np.int32), kind), 4),
    ):
        over(q, k.add, a, 1, any_order=True)
        assert only(a) == start + 1


@rule(6)
def test_the_next_ordinary_command_waits_for_any_order_launches(q, k, new_queue, hold):
    a, b = ints(q), ints(q)
    with hold(new_queue()) as gate:
        over(q, k.store, a, 1, any_order=True, depends_on=gate)
        over(q, k.store, b, 2, any_order=True).wait()
        assert is_held(q.launch(k.nothing, 1, 1), q.barrier())
    q.wait()
    assert (only(a), only(b)) == (1, 2)
