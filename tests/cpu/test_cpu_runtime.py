"""The runtime library: streams, events, memory, graphs and settings."""

import numpy as np
import pytest

from usmrt.adapter import Copy, Fill, Prefetch
from usmrt.adapters import hip
from usmrt.errors import AllocationError, ArgumentError, KernelError, PointerError

SOURCE = """
__global__ void hold(volatile int* gate) { while (!*gate) {} }
__global__ void put(int* target, int value) { *target = value; }
__global__ void mix(unsigned* state, unsigned value) { *state = *state * 31 + value; }
__global__ void add(unsigned* target, const unsigned* source) { atomicAdd(target, *source); }
struct Large { unsigned words[900]; };
__global__ void mix_large(unsigned* state, Large large) { *state = *state * 31 + large.words[899]; }
__global__ void meet(volatile int* arrived) {
    arrived[blockIdx.x] = 1;
    while (!arrived[1 - blockIdx.x]) {}
}
"""


@pytest.fixture(scope="module")
def module(rig):
    return rig.compile(SOURCE)


@pytest.fixture
def gate(rig):
    flag = rig.zeros(1)
    yield flag
    flag[0] = 1


def test_held_streams_stop_only_what_waits_for_them(rig, module, gate):
    held = [rig.new_stream() for _ in range(16)]
    for stream in held:
        module.launch("hold", 4, 1, gate, stream=stream)
    waiter, values = rig.new_stream(), rig.zeros(2)
    rig.adapter.stream_wait(0, waiter, rig.mark(held[7]))
    module.launch("put", 1, 1, values[1:], 2, stream=waiter)
    module.run("put", 1, 1, values, 1)
    assert not rig.is_idle(waiter, timeout=0.01)
    assert list(values) == [1, 0]
    gate[0] = 1
    rig.wait(waiter)
    assert list(values) == [1, 2]


def test_commands_of_any_size_keep_their_order_through_a_full_queue(rig, module):
    state, expected = rig.zeros(1, np.uint32), 0
    kinds = [module.command("mix", 1, 1, state, value) for value in range(5)]
    kinds += [module.command("mix_large", 1, 1, state, ([value] * 900,)) for value in range(5, 9)]
    for value in np.random.default_rng(0).integers(0, 9, 20_000).tolist():
        rig.enqueue(kinds[value])
        expected = (expected * 31 + value) % 2**32
    rig.wait()
    assert state[0] == expected


def test_a_fault_belongs_to_events_after_it(rig, module, gate):
    module.launch("hold", 1, 1, gate)
    before = rig.mark()
    module.launch("put", 1, 1, 0, 1)
    first, second = rig.mark(), rig.mark(timed=True)
    gate[0] = 1
    assert rig.adapter.wait_event(0, before, 60)
    with pytest.raises(KernelError, match="'put'"):
        rig.adapter.wait_event(0, second, 60)
    assert rig.adapter.wait_event(0, first, 0)
    assert rig.adapter.wait_event(0, second, 0)


def test_timed_events_are_stamped_in_stream_order(rig, module):
    start = rig.mark(timed=True)
    module.launch("put", 1, 1, rig.zeros(1), 1)
    end = rig.mark(timed=True)
    rig.wait()
    assert rig.adapter.elapsed_ns(0, start, end) == -rig.adapter.elapsed_ns(0, end, start) > 0


def test_a_module_may_be_unloaded_under_its_queued_kernels(rig, gate):
    module, value = rig.compile(SOURCE), rig.zeros(1)
    module.launch("hold", 1, 1, gate)
    module.launch("put", 1, 1, value, 3)
    rig.adapter.unload_module(0, module.handle)
    gate[0] = 1
    rig.wait()
    assert value[0] == 3


def test_random_pitched_copies_and_fills(rig):
    random = np.random.default_rng(1)
    source = rig.zeros(7 * 9 * 11, np.uint8).reshape(7, 9, 11)
    target = rig.zeros(8 * 10 * 12, np.uint8).reshape(8, 10, 12)
    source[...] = random.integers(0, 256, source.shape)
    expected = target.copy()
    for _ in range(100):
        size, at, to = random.integers(1, 5, 3), random.integers(0, 4, 3), random.integers(0, 4, 3)
        there, here = (tuple(map(slice, start, start + size)) for start in (to, at))
        addresses = target[there].ctypes.data, source[here].ctypes.data
        rig.enqueue(Copy(*addresses, *size[::-1].tolist(), (12, 120), (11, 99)))
        expected[there] = source[here]
        pattern, offset = random.bytes(random.choice([1, 2, 4])), 4 * int(random.integers(200))
        rig.enqueue(Fill(target.ctypes.data + offset, pattern, 3))
        expected.reshape(-1)[offset : offset + 3 * len(pattern)] = list(pattern * 3)
    rig.wait()
    assert np.array_equal(target, expected)


def test_what_amd_refuses_is_refused(rig):
    managed, device = rig.slab(4096), rig.slab(4096, "device")
    for command in (
        Prefetch(0, 8, 0),
        Prefetch(managed, 0, 0),
        Prefetch(managed + 8, 4096, 0),
        Prefetch(device, 8, 0),
        Copy(managed, device + 1, 4096),
        Fill(device, b"ab", 2049),
    ):
        with pytest.raises((PointerError, ArgumentError)):
            rig.enqueue(command)
    for memory in ("managed", "device", "pinned"):
        with pytest.raises(AllocationError):
            rig.adapter.allocate(0, memory, 2**46)


def test_random_graphs_respect_their_edges(rig, module):
    random = np.random.default_rng(2)
    for _ in range(10):
        cells = rig.zeros(40, np.uint32)
        cells[:] = 1
        expected, nodes, complete = cells.copy(), [(None, [])], [0]
        for cell in range(1, 40):
            adds = []
            for source in random.choice(cell, min(cell, 3), replace=False):
                adds.append(len(nodes))
                add = module.command("add", 1, 1, cells[cell:], cells[source:])
                nodes.append((add, [complete[source]]))
                expected[cell] += expected[source]
            complete.append(len(nodes))
            nodes.append((None, adds))
        graph = rig.adapter.create_graph(0, nodes)
        rig.adapter.launch_graph(0, rig.stream, graph)
        rig.wait()
        rig.adapter.destroy_graph(0, graph)
        assert np.array_equal(cells, expected)


def test_an_update_does_not_disturb_a_launch_in_flight(rig, module, gate):
    state = rig.zeros(1, np.uint32)
    first, second = module.command("hold", 1, 1, gate), module.command("mix", 1, 1, state, 1)
    graph = rig.adapter.create_graph(0, [(first, []), (second, [0])])
    rig.adapter.launch_graph(0, rig.stream, graph)
    larger = module.command("mix_large", 1, 1, state, ([2] * 900,))
    assert rig.adapter.update_graph(0, graph, 1, larger)
    rig.adapter.launch_graph(0, rig.stream, graph)
    gate[0] = 1
    rig.wait()
    assert state[0] == 31 + 2


@pytest.mark.parametrize("is_chain", [True, False])
@pytest.mark.slow
def test_a_graph_of_100000_nodes(rig, module, is_chain):
    cells = rig.zeros(2, np.uint32)
    cells[1] = 1
    add = module.command("add", 1, 1, cells, cells[1:])
    nodes = [(add, [index - 1] if is_chain and index else []) for index in range(100_000)]
    graph = rig.adapter.create_graph(0, nodes)
    rig.adapter.launch_graph(0, rig.stream, graph)
    rig.wait()
    rig.adapter.destroy_graph(0, graph)
    assert cells[0] == 100_000


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("USMRT_CPU_THREADS", "0"),
        ("USMRT_CPU_THREADS", "many"),
        ("USMRT_CPU_DEVICES", "65"),
        ("USMRT_CPU_WARP_SIZE", "48"),
    ],
)
def test_bad_settings_are_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ArgumentError, match=f"{name} must be .*'{value}'"):
        hip.load("cpu")


def test_threads_start_on_demand_work_together_and_do_not_hold_up_exit(run_python):
    script = f"""
    import glob
    from usmrt.adapters import hip

    def workers():
        names = (open(path).read() for path in glob.glob("/proc/self/task/*/comm"))
        return sum(name.startswith("usmrt") for name in names)

    print(len(hip.load("cpu").devices()), workers())
    rig = Rig(check=False)
    module = rig.compile({SOURCE!r})
    module.run("meet", 2, 1, rig.zeros(2))  # needs two blocks at once

    gate = rig.zeros(1)  # needs two branches at once
    hold, open_gate = module.command("hold", 1, 1, gate), module.command("put", 1, 1, gate, 1)
    graph = rig.adapter.create_graph(0, [(hold, []), (open_gate, [])])
    rig.adapter.launch_graph(0, rig.stream, graph)
    rig.wait()
    print(workers())

    module.launch("hold", 1, 1, rig.zeros(1))
    other = rig.adapter.create_stream(2)
    rig.adapter.stream_wait(2, other, rig.mark())
    event = rig.adapter.create_event(2, False)
    rig.adapter.record_event(2, other, event)
    print(rig.adapter.wait_event(2, event, 0.01))
    """
    output = run_python(script, USMRT_CPU_DEVICES="3", USMRT_CPU_THREADS="2")
    assert output.split() == ["3", "0", "2", "False"]
