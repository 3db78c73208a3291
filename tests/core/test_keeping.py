"""What pointers keep alive, and when memory and programs are given back."""

import gc
import threading

import numpy as np
import pytest

import usmrt
from usmrt.memory.residency import host_copies
from usmrt.trace.forwarding import Forwarding

from .stand_in import LateDevice
from .support import KERNELS

KINDS = ["shared", "device"]


@pytest.fixture
def q():
    with usmrt.Context("cpu", check=False) as context:
        yield usmrt.Queue(context=context)


def leaf(q, size):
    """Known by its size."""
    return q.zeros(size, np.uint8)


def sizes_behind(q, table):
    found = [q.context.pointer_info(address) for address in table.to_host()]
    return [info and info.nbytes for info in found]


@pytest.mark.parametrize("kind", KINDS)
def test_swapping_pointers_keeps_both(q, kind):
    table = q.asarray([leaf(q, 1), leaf(q, 2)], kind)
    table[0], table[1] = table[1], table[0]
    assert sizes_behind(q, table) == [2, 1]
    node = q.compile("struct Node { char* next; };").struct("Node")
    nodes = q.asarray([node(leaf(q, 3)), node(leaf(q, 4))], kind)
    nodes[0].next, nodes[1].next = nodes[1].next, nodes[0].next
    assert sizes_behind(q, nodes["next"]) == [4, 3]
    nodes[0], nodes[1] = nodes[1], nodes[0]
    assert sizes_behind(q, nodes["next"]) == [3, 4]


def test_a_dead_address_is_refused(q):
    table = q.asarray([leaf(q, 1), None])
    address = int(table[0])
    table[1] = address + 1  # one past the end
    table[0] = None
    with pytest.raises(usmrt.PointerError, match="no live allocation"):
        table[1] = address
    assert table[1] == address + 1


@pytest.mark.parametrize("kind", KINDS)
def test_stores_behind_a_task_count_in_the_order_that_they_run(q, kind):
    table, copied = q.asarray([leaf(q, 1)], kind), q.zeros(1, usmrt.pointer, kind)
    all_queued, seen = threading.Event(), []

    def task():
        all_queued.wait()
        seen.extend(sizes_behind(q, table))
        table[0] = leaf(q, 2)

    q.host_task(task)
    q.copy(copied, table)
    q.fill(table, leaf(q, 3))
    all_queued.set()
    q.wait()
    assert (seen, sizes_behind(q, copied), sizes_behind(q, table)) == ([1], [2], [3])
    assert q.context.stats.live_allocations == 4


@pytest.mark.parametrize("kind", KINDS)
def test_a_graphs_stores_count_at_each_replay(q, kind):
    table, copied, staged = (q.asarray([leaf(q, 1)], kind) for _ in range(3))
    addresses = np.zeros(1, usmrt.pointer)
    with q.capture() as graph:
        q.copy(copied, table)
        q.fill(table, None)
        q.copy(staged, addresses)
    assert sizes_behind(q, table) == sizes_behind(q, copied) == sizes_behind(q, staged) == [1]
    for size in (2, 3):
        table[0], other = leaf(q, size), leaf(q, 10 * size)
        addresses[0] = other.device_ptr
        q.replay(graph).wait()
        del other
        assert sizes_behind(q, copied) + sizes_behind(q, staged) == [size, 10 * size]
        assert q.context.stats.live_allocations == 5


@pytest.mark.parametrize("kind", ["shared", "device", "host"])
@pytest.mark.parametrize("is_replay", [False, True])
def test_memory_dropped_under_a_running_indirect_kernel_is_not_reused(kind, is_replay):
    device = LateDevice()
    device.random.randrange = lambda _: 0  # nothing runs before a wait
    q, other = (usmrt.Queue(context=c) for c in [usmrt.Context(device, check=False)] * 2)
    source = "__global__ void k(int* const* table, int* out) { *out = *table[0]; }"
    kernel, target, out = q.compile(source)["k"], q.asarray(np.int32([7]), kind), q.zeros(1, "i4")
    table, address = q.asarray(np.uint64([target.device_ptr])), target.device_ptr
    with q.capture() as graph:
        q.launch(kernel, 1, 1, table, out)
    running = q.replay(graph) if is_replay else q.launch(kernel, 1, 1, table, out)
    del target
    others = [getattr(other, f"malloc_{kind}")(1, np.int32) for _ in range(600)]
    assert not running.done
    assert address not in [each.device_ptr for each in others]
    assert out[0] == 7
    assert getattr(other, f"malloc_{kind}")(1, np.int32).device_ptr == address


class Counting(Forwarding):
    def __init__(self, inner):
        super().__init__(inner)
        self.modules, self.slabs, self.pinned, self.may_pin = 0, 0, [], True

    def load_module(self, device, code):
        self.modules += 1
        return super().load_module(device, code)

    def unload_module(self, device, module):
        self.modules -= 1
        super().unload_module(device, module)

    def allocate(self, device, memory, nbytes):
        self.slabs += 1
        return super().allocate(device, memory, nbytes)

    def free(self, device, memory, address):
        self.slabs -= 1
        super().free(device, memory, address)

    def pin_mirror(self, device, mirror, offset, nbytes):
        self.pinned.append((offset, nbytes))
        return self.may_pin


@pytest.mark.parametrize("how", ["closed", "closed while running", "dropped"])
def test_a_program_is_unloaded_with_no_later_allocation(how):
    adapter = Counting(LateDevice())
    q = usmrt.Queue(context=usmrt.Context(adapter, check=False))
    program = q.compile("__device__ int total; __global__ void k() { total += 1; }")
    q.launch(program["k"], 1, 1)
    if how == "closed":
        q.wait()
    if how == "dropped":
        del program
    else:
        program.close()
    if how != "closed":
        q.wait()
    assert adapter.modules == 0


def test_a_dropped_context_is_freed_by_any_wait(q):
    adapter = Counting(LateDevice())
    assert usmrt.Queue(context=usmrt.Context(adapter)).zeros(4, kind="device")[0] == 0
    gc.collect()
    assert adapter.slabs
    q.wait()
    assert adapter.slabs == 0


@pytest.mark.parametrize("may_pin", [True, False])
def test_the_host_copy_is_pinned_only_where_it_is_used(monkeypatch, may_pin):
    piece = 1 << 17
    monkeypatch.setattr(host_copies, "PIECE_BYTES", piece)
    late = LateDevice(has_mirrors=True)
    adapter = Counting(late)
    adapter.may_pin = may_pin
    q = usmrt.Queue(context=usmrt.Context(adapter, check=False))
    a = q.zeros(16 * piece // 4, np.uint32)
    q.launch(q.compile(KERNELS)["add"], 1, 1, a[-1:], 1, 3).wait()
    assert adapter.pinned == []
    assert a[-1] == 3
    assert adapter.pinned == [(15 * piece, piece)]
    a[...] = np.arange(a.size)
    q.fill(a[:1], 5)
    assert a.to_host()[[0, 1, -1]].tolist() == [5, 1, a.size - 1]
    assert len(adapter.pinned) == 16
    assert max(getattr(command, "width", 0) for command in late.log) == piece


@pytest.mark.parametrize("kind", KINDS)
def test_copies_keep_an_array_that_points_into_itself(q, kind):
    original = q.zeros(3, usmrt.pointer, kind)
    original[0] = original[1:]
    last = original.copy().copy()
    del original
    q.fill(last[1:], None).wait()
    assert sizes_behind(q, last) == [24, None, None]
    assert q.context.stats.live_allocations == 2
    q.fill(last, None).wait()
    assert q.context.stats.live_allocations == 1
