"""Changing a node between replays."""

import numpy as np
import pytest

import usmrt

from .gates import is_held
from .support import ints, live_allocations, needs, only, over, rule


@pytest.fixture(params=[False, True], ids=["before a replay", "after a replay"])
def warm_up(request, q):
    """A driver's graph is made at the first replay, so an update may come before or after it."""

    def replay_and_reset(graph, *arrays):
        if request.param:
            q.replay(graph)
        for array in arrays:
            array[...] = 0

    return replay_and_reset


@rule(10)
def test_the_next_replay_uses_new_arguments(q, k, warm_up):
    a, b = ints(q), ints(q)
    with q.capture() as graph:
        node = over(q, k.add, a, 1)
    warm_up(graph, a)
    node.update(args=(b, 5, 64))
    b[...] = 10
    q.replay(graph)
    assert (only(a), only(b)) == (0, 15)


@rule(10)
def test_the_next_replay_uses_a_new_grid_and_block(q, k, warm_up):
    a = ints(q)
    with q.capture() as graph:
        node = q.launch(k.mark, 1, 2, a)
    warm_up(graph, a)
    node.update(grid=3)
    q.replay(graph)
    assert a.to_host().tolist() == [2] * 6 + [0] * 58
    node.update(block=5)
    q.replay(graph)
    assert a.to_host().tolist() == [5] * 15 + [0] * 49


@rule(10)
def test_the_kernel_can_change_to_one_with_larger_parameters(q, k, warm_up):
    out, a, b = ints(q), ints(q, 1), ints(q, 2)
    with q.capture() as graph:
        node = q.launch(k.nothing, 1, 64)
        over(q, k.append_digit, out, 7)
    warm_up(graph, out)
    node.update(kernel=k.combine, args=(out, a, b, 2.0, 64))
    q.replay(graph)
    assert only(out) == 67


@rule(10)
def test_new_arguments_bring_new_edges(k, new_queue):
    q = new_queue(in_order=False)
    large, other, last = (ints(q, size=size, kind="device") for size in (1 << 19, 1, 1))
    with q.capture() as graph:
        over(q, k.add, large, 1)
        node = over(q, k.assign, last, other)
    q.replay(graph)
    assert "->" not in graph.to_dot()
    node.update(args=(last, large[-1:], 1))
    q.replay(graph)
    assert "n0 -> n1" in graph.to_dot()
    assert last[0] == 2


@rule(10)
@needs("shared_atomics")
def test_a_node_can_become_indirect(q, k, warm_up):
    first, second = q.zeros(1, np.uint32), q.zeros(1, np.uint32)
    with q.capture() as graph:
        node = q.launch(k.count, 1, 64, first)
    warm_up(graph, first)
    node.update(kernel=k.count_through, args=(q.asarray([second]),))
    second[0] = 100
    q.replay(graph)
    assert (first[0], second[0]) == (0, 164)


@rule(11)
def test_an_update_does_not_disturb_a_replay_in_flight(q, k, hold):
    a, b = ints(q), ints(q)
    with q.capture() as graph:
        node = over(q, k.append_digit, a, 1)
    q.replay(graph).wait()
    with hold(q):
        events = [q.replay(graph)]
        node.update(args=(a, 2, 64))
        events.append(q.replay(graph))
        node.update(kernel=k.mark, grid=2, block=3, args=(b,))
        assert is_held(*events)
    assert (only(a), only(b)) == (112, 0)
    q.replay(graph)
    assert (only(a), only(b[:6]), only(b[6:])) == (112, 3, 0)


@rule(11)
def test_a_nested_graph_stays_as_it_was_captured(q, k):
    a = ints(q)
    with q.capture() as inner:
        node = over(q, k.append_digit, a, 1)
    with q.capture() as outer:
        q.replay(inner)
    node.update(args=(a, 2, 64))
    q.replay(outer)
    q.replay(inner)
    assert only(a) == 12


@rule(12)
def test_a_refused_update_leaves_the_node_as_it_was(q, k, warm_up):
    a, freed = ints(q), ints(q)
    freed.free()
    with q.capture() as graph:
        fill = q.fill(a, 1)
        node = over(q, k.append_digit, a, 2)
    warm_up(graph)
    for change, error in [
        ({"args": (a, 2.5, 64), "grid": 9}, usmrt.ArgumentError),
        ({"args": (freed, 3, 64)}, usmrt.PointerError),
        ({"args": (a, 3, 64), "block": 4096}, usmrt.LaunchError),
        ({"grid": 0}, usmrt.LaunchError),
        ({"kernel": k.mark}, usmrt.ArgumentError),
    ]:
        with pytest.raises(error):
            node.update(**change)
    with pytest.raises(usmrt.ArgumentError, match="only a launch"):
        fill.update(grid=1)
    q.replay(graph)
    assert only(a) == 12


@rule(12)
def test_an_update_lets_go_of_the_old_arguments(q, k):
    total = ints(q)
    with q.capture() as graph:
        node = over(q, k.combine, total, total, q.asarray(np.zeros(64, np.int32)), 1)
    for value in range(200):
        node.update(args=(total, total, ints(q, value), 1, 64))
        q.replay(graph)
    assert (only(total), live_allocations(q.context)) == (sum(range(200)), 2)
