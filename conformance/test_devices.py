"""Several devices in one context."""

import numpy as np
import pytest

import usmrt

from . import target
from .gates import is_held
from .routes import ROUTES
from .support import THREADS, ints, load_basics, needs, only, over, rule, source

pytestmark = needs("several_devices")


@pytest.fixture
def queues(q, new_context):
    """One queue on each of two devices. Runtime migration serves one device only."""
    devices = [q.device, target.siblings(q.device)[0]]
    migration = None if q.context.migration == "runtime" else q.context.migration
    context = new_context(devices, migration=migration)
    return [usmrt.Queue(device, context=context) for device in devices]


@rule(1)
def test_memory_belongs_to_its_queues_device(queues):
    for q in queues:
        a = q.malloc_device(4)
        assert q.context.pointer_info(a.device_ptr).device is a.device is q.device
    assert queues[0].context.devices == tuple(q.device for q in queues)


@rule(1)
def test_a_queue_needs_a_device_of_its_context(q):
    other = target.siblings(q.device)[0]
    with pytest.raises(usmrt.ArgumentError, match=other.selector):
        usmrt.Queue(other, context=q.context)


@rule(2)
@needs("kernels", "shared_atomics")
@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_shared_memory_follows_the_kernel_from_device_to_device(queues, route):
    k, counter = load_basics(queues[0]), queues[0].zeros(4, np.uint32)
    first, second = (route(q, k, counter) for q in queues)
    for launch in (first, second, second, first, second):
        launch()
    assert counter[0] == 5 * THREADS


@rule(2)
@needs("kernels")
def test_residency_is_tracked_for_each_device(queues):
    context, k, a = queues[0].context, load_basics(queues[0]), ints(queues[0])
    before = context.stats.prefetches
    for q in (queues[0], queues[1], queues[0]):
        for digit in (1, 2, 3):
            over(q, k.append_digit, a, digit)
    assert only(a) == 123123123
    assert context.stats.prefetches - before == (2 if context.migration == "driver" else 0)


@rule(3)
@pytest.mark.parametrize("copier", [0, 1])
def test_either_device_copies_between_the_two(queues, copier):
    data = np.arange(6000).reshape(60, 100)
    source, destination = (
        queues[0].asarray(data, "device"),
        queues[1].zeros((60, 100), int, "device"),
    )
    queues[copier].copy(destination[:30], source[:30])
    queues[copier].copy(destination[30:, ::2], source[30:, ::2])
    data[30:, 1::2] = 0
    assert np.array_equal(destination.to_host(), data)


@rule(3)
@needs("kernels")
def test_a_kernel_uses_a_peers_memory_or_is_refused_by_name(queues):
    k, a = load_basics(queues[0]), ints(queues[0], 1, kind="device")
    try:
        over(queues[1], k.add, a, 1)
    except usmrt.PointerError as error:
        assert queues[0].device.selector in str(error)
        assert only(a) == 1
    else:
        assert only(a) == 2


@rule(4)
def test_events_and_conflicts_order_commands_across_devices(queues, hold_transfers):
    first, second = queues
    third = usmrt.Queue(second.device, context=second.context)
    a, b, c = (ints(first, kind="host") for _ in range(3))
    with hold_transfers(first) as gate:
        first.fill(a, 1)
        second.fill(c, 2).wait()
        assert is_held(second.copy(b, a), third.fill(c, 3, depends_on=gate))
    assert (only(b), only(c)) == (1, 3)


@rule(5)
@needs("kernels")
def test_each_device_has_its_own_globals(queues):
    program = queues[0].compile(source("globals"))
    program.variable("weights", queues[1].device)[0] = 2
    for q in queues:
        q.launch(program["weigh"], 1, 1)
    assert [program.variable("total", q.device)[()] for q in queues] == [40, 42]


@rule(6)
@needs("kernels", "shared_atomics")
def test_a_graph_captured_on_one_device_replays_on_another(queues):
    first, second = queues
    k, counter = load_basics(first), first.zeros(2, np.uint32)
    with first.capture() as graph:
        node = first.launch(k.count, 1, 10, counter)
        first.copy(counter[1:], counter[:1])
    for q in (second, first, second):
        q.replay(graph)
    node.update(block=100)
    for q in queues:
        q.replay(graph)
    assert counter.to_host().tolist() == [230, 230]
