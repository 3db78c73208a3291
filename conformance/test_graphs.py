"""Capturing and replaying."""

import functools
import gc
import re
import subprocess
import sys
import threading

import numpy as np
import pytest

import usmrt

from .gates import comes_true, flag_for, is_held
from .routes import ROUTES
from .support import KINDS, THREADS, ints, live_allocations, needs, only, over, rule, source

either_order = pytest.mark.parametrize("in_order", [True, False], ids=["in order", "out of order"])


def edges_of(graph):
    return {(int(a), int(b)) for a, b in re.findall(r"n(\d+) -> n(\d+)", graph.to_dot())}


@rule(1)
@either_order
@pytest.mark.parametrize("kind", KINDS)
def test_captured_commands_run_at_each_replay_and_not_before(k, new_queue, in_order, kind):
    q, seen = new_queue(in_order=in_order), []
    a, b = ints(q, kind=kind), ints(q, kind=kind)
    with q.capture() as graph:
        node = over(q, k.append_digit, a, 1)
        q.fill(b, 2)
        over(q, k.combine, a, a, b, 1)
        last = q.copy(b, a)
        q.host_task(lambda: seen.append(only(b)), depends_on=last)
    assert isinstance(node, usmrt.Node)
    assert (only(a), seen, q.context.stats.launches) == (0, [], 0)
    for _ in range(3):
        q.replay(graph)
    q.wait()
    assert (seen, q.context.stats.launches) == ([3, 33, 333], 6)


@rule(1)
@pytest.mark.parametrize("kind", KINDS)
def test_a_graph_reads_and_writes_numpy_arrays_at_each_replay(q, kind):
    data, out, a = np.zeros((4, 6)), np.zeros((4, 3)), q.zeros((4, 6), float, kind)
    with q.capture() as graph:
        q.copy(a, data)
        q.fill(a[1:3, ::4], 0.1)
        q.copy(out, a[:, ::2])
    for value in (1, 2):
        data[...] = value
        q.replay(graph).wait()
        data[1:3, ::4] = 0.1
        assert np.array_equal(out, data[:, ::2])


@rule(1)
def test_graphs_nest_and_may_be_empty(q, k):
    a = ints(q)
    with q.capture() as empty:
        pass
    with q.capture() as inner:
        over(q, k.append_digit, a, 2)
        over(q, k.append_digit, a, 3)
    with q.capture() as outer:
        over(q, k.append_digit, a, 1)
        q.replay(inner)
        q.replay(empty)
        q.replay(inner)
    inner.close()
    q.replay(empty).wait()
    q.replay(outer)
    assert only(a) == 12323


@rule(1)
@pytest.mark.parametrize("shape", ["chain", "fan"])
def test_a_large_graph_needs_no_recursion(k, new_queue, shape):
    q, count = new_queue(in_order=shape == "chain"), 2 * sys.getrecursionlimit()
    a = ints(q, size=count)
    with q.capture() as graph:
        q.fill(a, 1)
        for index in range(count):
            over(q, k.add, a[index : index + 1], 1)
    q.replay(graph)
    assert (len(graph), only(a)) == (count + 1, 2)


@rule(2)
def test_edges_come_from_the_queues_ordering_rules(q, k, new_queue):
    a, b, c = ints(q), ints(q), ints(q)
    chain, diamond = {(0, 1), (1, 2), (2, 3)}, {(0, 1), (0, 2), (1, 3), (2, 3)}
    for queue, expected in ((q, chain), (new_queue(in_order=False), diamond)):
        with queue.capture() as graph:
            queue.fill(a, 1)
            over(queue, k.assign, b, a)
            over(queue, k.assign, c, a)
            over(queue, k.combine, b, b, c, 1)
        assert edges_of(graph) == expected
        assert graph.to_dot().count('"assign"') == 2
        queue.replay(graph)
        assert only(b) == 2


@rule(2)
@needs("graphs")
def test_independent_branches_run_side_by_side(k, new_queue):
    q = new_queue(in_order=False)
    out = ints(q, kind="host")
    view = out.numpy()
    with flag_for(q, k.wait_for_flag) as arguments:
        with q.capture() as graph:
            held = q.launch(k.wait_for_flag, 1, 1, *arguments)
            over(q, k.store, out[:32], 1)
            over(q, k.store, out[32:], 2, depends_on=held)
        event = q.replay(graph)
        assert comes_true(lambda: view[0] == 1)
        assert is_held(event) and view[32] == 0
    assert out.to_host().tolist() == [1] * 32 + [2] * 32


@rule(2)
def test_a_long_node_finishes_before_the_one_that_depends_on_it(k, new_queue):
    q = new_queue(in_order=False)
    a, tails = ints(q, size=1 << 19, kind="device"), ints(q, size=8, kind="device")
    with q.capture() as graph:
        for step in range(8):
            over(q, k.add, a, 1)
            q.copy(tails[step : step + 1], a[-1:])
    q.replay(graph)
    assert tails.to_host().tolist() == list(range(1, 9))


@rule(3)
@needs("shared_atomics")
@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_each_replay_prefetches_what_the_host_has_touched(q, k, route):
    counter = q.zeros(4, np.uint32)
    launch = route(q, k, counter)
    with q.capture() as graph:
        launch()
    for value in (1, 1000):
        counter[0] = value
        q.replay(graph)
        assert counter[0] == value + THREADS


@rule(3)
@needs("shared_atomics")
def test_a_host_task_in_a_graph_may_touch_shared_memory(q, k):
    counter = q.zeros(1, np.uint32)
    with q.capture() as graph:
        q.launch(k.count, 1, 10, counter)
        q.host_task(lambda: counter.__setitem__(0, counter[0] * 2))
        q.launch(k.count, 1, 1, counter)
    q.replay(graph)
    q.replay(graph)
    assert counter[0] == 63


@rule(3)
def test_replays_on_untouched_arrays_prefetch_nothing(q, k):
    a = ints(q)
    with q.capture() as graph:
        over(q, k.add, a, 1)
    before = q.context.stats.prefetches
    for _ in range(50):
        q.replay(graph)
    assert (only(a), q.context.stats.prefetches) == (50, before)


@rule(4)
def test_a_replay_is_ordered_by_what_it_reads_and_writes(q, k, new_queue, hold):
    a, b, unrelated = ints(q), ints(q), ints(q)
    replaying, other = new_queue(), new_queue(in_order=False)
    with q.capture() as graph:
        over(q, k.assign, b, a)
    replaying.replay(graph).wait()
    with hold(q):
        over(q, k.store, a, 1)
        replay = replaying.replay(graph)
        over(other, k.store, unrelated, 3).wait()
        assert is_held(replay, over(other, k.append_digit, b, 2), over(other, k.store, a, 4))
    assert (only(a), only(b)) == (4, 12)


@rule(4)
def test_a_replay_waits_for_events_named_in_the_capture_or_at_the_replay(q, new_queue, hold):
    first, second, a, b = new_queue(), new_queue(), ints(q), ints(q)
    with second.capture() as plain:
        second.fill(b, 2)
    second.replay(plain).wait()
    with hold(q) as gate:
        with first.capture() as following:
            first.host_task(lambda: a.__setitem__(..., 1), depends_on=gate)
        assert is_held(first.replay(following), second.replay(plain, depends_on=gate))
    first.wait()
    assert (only(a), only(b)) == (1, 2)


@rule(5)
@needs("kernels")
def test_a_graph_holds_its_memory_and_its_kernels(q):
    out, data = ints(q), ints(q, 7)
    with q.compile(source("basics")) as program, q.capture() as graph:
        over(q, program["assign"], out, data)
    del data, program
    gc.collect()
    q.context.trim()
    other = ints(q, -1)
    q.replay(graph)
    assert (only(out), only(other), live_allocations(q.context)) == (7, -1, 3)
    graph.close()
    assert live_allocations(q.context) == 2
    with pytest.raises(usmrt.DeviceError, match="closed"):
        q.replay(graph)


@rule(5)
@pytest.mark.parametrize("way", ["fill", "copy"])
def test_a_graph_holds_the_arrays_whose_pointers_it_stores(q, way):
    row, table = ints(q), q.zeros(1, usmrt.pointer)
    address, origin = row.device_ptr, q.asarray([row])
    with q.capture() as graph:
        q.fill(table, row) if way == "fill" else q.copy(table, origin)
    del row, origin
    table[0] = None
    q.replay(graph)
    assert table[0] == address
    assert q.context.pointer_info(address) is not None


@rule(5)
def test_a_graph_dropped_in_flight_still_finishes(q, k, hold):
    out, data = ints(q), ints(q, 7, kind="device")
    with q.capture() as graph:
        over(q, k.assign, out, data)
    q.replay(graph).wait()
    over(q, k.store, out, 0)
    with hold(q):
        q.replay(graph)
        del graph, data
    assert only(out) == 7


@rule(5)
def test_replaying_a_graph_whose_array_was_freed_is_refused(q):
    a, b = ints(q), ints(q)
    with q.capture() as graph:
        q.fill(b, 1)
        q.fill(a[1:], 1)
    a.free()
    with pytest.raises(usmrt.PointerError, match="freed"):
        q.replay(graph)
    assert only(b) == 0


@rule(6)
@either_order
def test_device_memory_dropped_in_a_capture_is_reused_by_later_nodes(k, new_queue, in_order):
    q = new_queue(in_order=in_order)
    total = ints(q, size=1000)
    with q.capture() as graph:
        for value in range(1, 11):
            scratch = q.malloc_device(1000, np.int32)
            over(q, k.store, scratch, value)
            over(q, k.combine, total, total, scratch, 1)
            del scratch
    assert live_allocations(q.context) == 2
    bystander = ints(q, -1, 1000, "device")
    q.replay(graph)
    q.replay(graph)
    assert (only(total), only(bystander)) == (110, -1)


@rule(6)
@pytest.mark.parametrize("kind", KINDS)
def test_zeros_made_in_a_capture_are_zero_at_each_replay(q, k, kind):
    with q.capture() as graph:
        total, ones = q.zeros(64, np.int32, kind), q.asarray(np.ones(64, np.int32), kind)
        over(q, k.combine, total, total, ones, 1)
    q.replay(graph)
    q.replay(graph)
    assert only(total) == 1


@rule(7)
def test_allocating_and_collecting_do_not_harm_a_capture(q, new_queue):
    a, other, cycle = ints(q), new_queue(), [ints(q, size=1 << 20, kind="device")]
    cycle.append(cycle)
    del cycle

    def disturb():
        gc.collect()
        q.context.trim()
        other.zeros(1 << 20, np.int32, "device").free()
        other.wait()

    with q.capture() as graph:
        q.fill(a[:32], 1)
        disturb()
        thread = threading.Thread(target=disturb)
        thread.start()
        thread.join()
        q.fill(a[32:], 1)
    q.replay(graph)
    assert (len(graph), only(a)) == (2, 1)


@rule(8)
@pytest.mark.parametrize("kind", KINDS)
def test_captured_work_cannot_be_waited_for_or_read(q, kind):
    a, b = ints(q, kind=kind), ints(q, 5, kind=kind)
    with q.capture() as graph:
        node = q.copy(a, b)
        for action in (q.wait, node.wait, a.to_host, lambda: a[0], lambda: q.replay(graph)):
            with pytest.raises(usmrt.DeviceError, match="captur"):
                action()
        assert only(b) == 5
    with pytest.raises(usmrt.ArgumentError, match="Node"):
        q.barrier(depends_on=node)
    q.replay(graph)
    assert only(a) == 5


@rule(8)
def test_an_exception_in_a_capture_leaves_the_queue_usable(q):
    a = ints(q)
    with pytest.raises(ZeroDivisionError), q.capture() as graph:
        q.fill(a, 1)
        q.fill(a, 1 // 0)
    with pytest.raises(usmrt.DeviceError, match="exception"):
        q.replay(graph)
    assert only(a) == 0
    q.fill(a, 2).wait()
    assert only(a) == 2


@rule(8)
def test_only_a_graph_of_this_context_can_be_replayed(q, new_context):
    with usmrt.Queue(context=new_context()).capture() as foreign:
        pass
    for graph, cause in ((foreign, "another context"), ("graph", "'graph'")):
        with pytest.raises(usmrt.ArgumentError, match=cause):
            q.replay(graph)


# A driver may fix the heap's size at the first malloc, so this needs a process of its own.
FIRST_REPLAY_WITH_A_HEAP = """
import pathlib, sys, usmrt
q = usmrt.Queue(context=usmrt.Context(sys.argv[1], heap_size="64M"))
borrow = q.compile(pathlib.Path(sys.argv[2]))["borrow"]
out = q.asarray([-1] * 6, "device", dtype="int32")
with q.capture() as graph:
    q.launch(borrow, 1, 4, out[:4], 100)
    q.launch(borrow, 1, 1, out[4:5], 24 << 20)
    q.launch(borrow, 1, 1, out[5:], 128 << 20)
q.replay(graph)
print(*out.to_host())
"""


@functools.cache
def borrowed_on_the_first_replay(device):
    command = [sys.executable, "-c", FIRST_REPLAY_WITH_A_HEAP, device.selector, source("heap")]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@rule(9)
@needs("kernels", "device_heap")
def test_kernels_can_malloc_on_the_first_replay(q):
    assert borrowed_on_the_first_replay(q.device)[:5] == ["1", "2", "3", "4", "1"]


@rule(9)
@needs("kernels", "device_heap")
def test_kernels_can_malloc_on_the_first_replay_from_a_heap_of_a_set_size(q):
    assert borrowed_on_the_first_replay(q.device)[4:] == ["1", "0"]
