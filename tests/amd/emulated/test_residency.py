"""Where shared memory is, what it costs, and the kernels that usmrt did not compile."""

import random
import threading
import time
import warnings

import numpy as np
import pytest

import usmrt
from usmrt.adapters.hip.platforms.amd.atomics import Machine
from usmrt.memory import pool

from . import machine, raw_hip
from .machine import NAME, location, only_on
from .test_atomics import EXACT, HARDWARE, MIN_AND_XOR, TALK, UNTOUCHED
from .test_runtime import WAIT

WITH_HMM = ("single", "xnack", "linked-pair", "unlinked-pair", "evicting", "no-pcie-atomics")
COUNT = """
__global__ void count(unsigned* counter) { atomicAdd(counter, 1); }
__global__ void count_all(unsigned** counters, int n) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) atomicAdd(counters[i], 1);
}"""
FOREIGN = (
    MIN_AND_XOR
    + """
extern "C" __global__ void through(unsigned** table) {
    atomicMin(&table[blockIdx.x][0], threadIdx.x + 5);
    atomicXor(&table[blockIdx.x][1], 1u << threadIdx.x);
}
extern "C" __global__ void add_reals(float* sum) { unsafeAtomicAdd(sum, 1.0f); }
extern "C" __global__ void add_and_poll(float* sum) {
    unsafeAtomicAdd(sum, ((volatile float*)sum)[1]);
}
extern "C" __global__ void flip_and_poll(unsigned* pair) {
    for (int polls = 0; polls < 100; ++polls) ((volatile unsigned*)pair)[0];
    atomicXor(&pair[1], 1u << threadIdx.x);
}
extern "C" __global__ void add_and_use(float* sum) {
    if (unsafeAtomicAdd(sum, 1.0f) < 0) sum[0] = 0;
}
static __device__ __noinline__ void add_one(float* sum) { unsafeAtomicAdd(sum, 1.0f); }
extern "C" __global__ void add_in_a_call(float* sum) { add_one(sum); }
extern "C" __global__ void add_integers(unsigned* sum) { atomicAdd(sum, 1u); }
extern "C" __global__ void reset(unsigned* pair) { pair[1] = 0; }
extern "C" __global__ void look(unsigned* pair) { ((volatile unsigned*)pair)[0]; }
"""
)


@pytest.fixture
def foreign(q):
    """Kernels as hiprtc compiles them by itself."""
    return q.load(raw_hip.code_object(FOREIGN), FOREIGN)


@only_on("single", "linked-pair")
def test_the_prefetch_brings_each_array_back_after_a_neighbour_was_touched(q):
    count = q.compile(COUNT)["count"]
    first, second, large = (q.zeros(size, np.uint32) for size in (1, 1, 1 << 20))
    for touched in (first, second, large):
        for array in (first, second, large):
            touched[0] += 1
            q.launch(count, 1, 1, array).wait()
            assert location(array.device_ptr) == location(array.device_ptr + array.nbytes - 1) == 0


@only_on("single", "unlinked-pair", "no-pcie-atomics")
@pytest.mark.parametrize("way", ["each in turn", "as they are made", "through a table"])
def test_a_thousand_small_arrays_cost_little_memory_and_few_prefetches(q, way):
    program = q.compile(COUNT)
    before = {name: machine.count(name) for name in ("managed_bytes", "prefetches")}
    arrays = []
    for index in range(1000):
        arrays.append(q.zeros(1 + index % 2000, np.uint32))
        if way == "as they are made":
            q.launch(program["count"], 1, 1, arrays[-1])
    if way == "through a table":
        q.launch(program["count_all"], 1, 64, q.asarray(arrays), len(arrays))
    for array in arrays if way == "each in turn" else ():
        q.launch(program["count"], 1, 1, array)
    assert [array[0] for array in arrays] == [1] * 1000
    assert machine.count("managed_bytes") - before["managed_bytes"] <= 16 << 20
    assert 1 <= machine.count("prefetches") - before["prefetches"] <= 20


@only_on("single")
@pytest.mark.parametrize("blocking", ["prefetch", "copy"])
def test_a_call_that_blocks_holds_up_no_other_thread(q, blocking):
    wait, count = q.compile(WAIT)["wait"], q.compile(COUNT)["count"]
    other, words = usmrt.Queue(context=q.context), q.zeros(2, np.int32, "host")
    held, flag = q.asarray(np.zeros(1 << 16, np.uint32)), words.numpy()
    calls = {
        "prefetch": lambda: q.launch(count, 1, 1, held),
        "copy": lambda: q.copy(held, np.ones(held.shape, np.uint32)),
    }
    q.launch(wait, 1, 1, words)
    blocked = threading.Thread(target=calls[blocking])
    blocked.start()
    blocked.join(0.2)  # only so that it has reached the driver
    mine = other.asarray(np.uint32([4]))
    other.launch(count, 1, 1, mine)
    assert mine[0] == 5
    flag[0] = 1
    blocked.join()
    assert (words[1], held[0]) == (1, 1)


@only_on(*WITH_HMM)
@pytest.mark.parametrize("way", ["launch", "table", "graph"])
def test_a_loaded_kernel_loses_no_atomic_on_shared_memory(q, foreign, way):
    pairs = [q.asarray(np.uint32(UNTOUCHED)) for _ in range(3)]
    total, bystander = q.zeros(1, np.float32), q.zeros(1, np.uint32)
    table = q.asarray(pairs)

    def launch():
        q.launch(foreign["add_reals"], 1, 16, total)
        if way == "table":
            q.launch(foreign["through"], len(pairs), 16, table)
        for pair in pairs if way != "table" else ():
            q.launch(foreign["min_and_xor"], 1, 16, pair)

    view = bystander.numpy()
    with q.capture() as graph:
        launch()
    for _ in range(3):  # so that each bit is flipped an odd number of times
        q.replay(graph) if way == "graph" else launch()
    assert [pair.to_host().tolist() for pair in pairs] == [EXACT] * 3
    assert total[0] == 48 and view[0] == 0


@only_on("single", "unlinked-pair")
@pytest.mark.parametrize("history", ["plain", "reused", "viewed"])
def test_memory_that_was_coarse_grained_can_talk_to_the_host_again(q, foreign, history):
    words, lowest = q.zeros(3, np.uint32), q.asarray(np.uint32([99]))
    view = words.numpy() if history == "viewed" else None
    q.launch(foreign["add_reals"], 1, 16, words.view(np.float32)).wait()
    assert words.view(np.float32)[0] == 16
    if history == "reused":
        words.free()
        words = q.malloc_shared(3, np.uint32)
    view = words.numpy() if view is None else view
    view[:] = 0
    done = q.launch(q.compile(TALK)["talk"], 1, 1, words, lowest)
    while not (view[0] or done.done):
        time.sleep(0.001)
    view[1] = 41
    assert words.to_host().tolist() == [2, 41, 42]


@only_on("single", "unlinked-pair")
def test_a_view_leaves_its_neighbours_protected(q, foreign):
    viewed, total = q.zeros(1, np.float32), q.zeros(1, np.float32)
    view = viewed.numpy()
    for step in range(3):
        q.launch(foreign["add_reals"], 1, 16, total)
        view[0] = step
    assert (total[0], viewed[0]) == (48, 2)


@only_on("single")
def test_a_pointer_read_after_a_launch_does_not_expose_that_launch(q, foreign):
    total, gate = q.zeros(1, np.float32), threading.Event()
    q.host_task(gate.wait)
    q.launch(foreign["add_reals"], 1, 16, total)
    assert total.ptr
    gate.set()
    assert total[0] == 16


@only_on("single")
def test_a_view_that_closes_before_a_queued_launch_is_issued(q, foreign):
    total, neighbour, gate = q.zeros(1, np.float32), q.zeros(1, np.uint32), threading.Event()
    view = total.numpy()
    held = q.host_task(gate.wait)
    q.launch(foreign["add_reals"], 1, 16, total)
    del view
    usmrt.Queue(context=q.context).launch(foreign["add_integers"], 1, 1, neighbour).wait()
    assert not held.done
    gate.set()
    assert total[0] == 16


@only_on("single", "evicting")
def test_a_graph_of_kernels_that_never_poll_is_protected_under_a_view(q, foreign):
    pair = q.asarray(np.uint32(UNTOUCHED))
    with q.capture() as graph:
        for _ in range(3):
            q.launch(foreign["min_and_xor"], 1, 16, pair)
    view = pair.numpy()
    q.replay(graph).wait()
    assert view.tolist() == EXACT


@only_on("single", "evicting")
def test_a_plain_kernel_is_read_once_and_only_for_a_graph_with_atomics(q, foreign, monkeypatch):
    read, may_poll = [], Machine.may_poll
    monkeypatch.setattr(Machine, "may_poll", lambda *all: read.append(all[2]) or may_poll(*all))
    pair = q.asarray(np.uint32(UNTOUCHED))
    with q.capture() as plain:
        q.launch(foreign["reset"], 1, 1, pair)
    q.replay(plain)
    assert read == []
    view = pair.numpy()
    for _ in range(2):
        with q.capture() as mixed:
            q.replay(plain)
            q.launch(foreign["min_and_xor"], 1, 16, pair)
        q.replay(mixed).wait()
        assert view.tolist() == EXACT
    assert read == ["min_and_xor", "reset"]


@only_on("evicting")
def test_a_prefetch_that_atomics_rely_on_does_not_overtake_the_kernel_before_it(q, foreign):
    pair, lost_before = q.zeros(2, np.uint32), machine.count("lost_atomics")
    view = pair.numpy()
    for _ in range(21):
        q.launch(foreign["flip_and_poll"], 1, 16, pair)
    q.wait()
    assert (view[1], machine.count("lost_atomics")) == (0xFFFF, lost_before)


@only_on("single")
def test_a_replay_warns_where_another_node_may_poll_through_a_view(q, foreign):
    total = q.zeros(1, np.float32)
    with q.capture() as graph:
        q.launch(foreign["add_reals"], 1, 16, total)
        node = q.launch(foreign["add_integers"], 1, 1, q.zeros(1, np.uint32))
    view = total.numpy()
    q.replay(graph).wait()
    assert view[0] == 16
    node.update(kernel=foreign["look"])
    with pytest.warns(usmrt.HostAtomicsWarning, match="NumPy view"):
        q.replay(graph).wait()


@only_on(*WITH_HMM)
@pytest.mark.parametrize("private_pages", [0, pool.PRIVATE_PAGES])
def test_no_order_of_launches_views_and_frees_loses_an_atomic(private_pages, monkeypatch):
    monkeypatch.setattr(pool, "PRIVATE_PAGES", private_pages)
    lost_before = machine.count("lost_atomics")
    for seed in range(8):
        with usmrt.Context("amd") as context:
            take_random_steps(usmrt.Queue(context=context), random.Random(seed))
        assert machine.count("lost_atomics") == lost_before, seed


def take_random_steps(q, generator):
    program = q.load(raw_hip.code_object(FOREIGN), FOREIGN)
    pairs, views = [q.zeros(2, np.uint32) for _ in range(4)], {}
    for _ in range(60):
        index, action = generator.randrange(len(pairs)), generator.randrange(8)
        if action < 2:
            q.launch(program["min_and_xor"], 1, 16, pairs[index])
        elif action == 2:
            q.launch(program["through"], len(pairs), 16, q.asarray(pairs))
        elif action == 3:
            q.launch(program["add_integers"], 1, 16, pairs[index])
        elif action == 4:
            pairs[index][0] = 99
        elif action == 5 and generator.random() < 0.4:
            views[index] = pairs[index].numpy()
        elif action == 6:
            views.pop(index, None)
        else:
            pairs[index] = q.zeros(generator.choice([2, 2, 5000, 1 << 19]), np.uint32)


def warnings_of(q, kernel, array):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            q.launch(kernel, 1, 16, array)
    assert all(warning.category is usmrt.HostAtomicsWarning for warning in caught)
    return len(caught)


@only_on("single", "unlinked-pair", "no-hmm")
@pytest.mark.parametrize("kind", ["host", "shared"])
@pytest.mark.parametrize(
    ("name", "start", "exact"),
    [
        ("min_and_xor", np.uint32(UNTOUCHED), EXACT),
        ("add_integers", np.uint32([0]), [48]),
        ("add_reals", np.float32([0]), [48]),
        ("add_and_use", np.float32([0]), [48]),
        ("add_in_a_call", np.float32([0]), [48]),
        ("add_and_poll", np.float32([0, 1]), [48, 1]),
    ],
)
def test_a_loaded_kernel_warns_once_exactly_when_its_atomics_are_lost(
    q, foreign, kind, name, start, exact
):
    array = q.asarray(start, kind)
    view = array.numpy()
    count = warnings_of(q, foreign[name], array)
    q.wait()
    assert count == (view.tolist() != exact)
    is_pinned = kind == "host" or NAME == "no-hmm"
    assert count == (name == "add_and_poll" or (is_pinned and name != "add_integers"))


@only_on("unlinked-pair")
def test_the_prefetch_alone_loses_min_and_xor_beside_an_unlinked_gpu():
    with usmrt.Context("amd", prefetch="never") as context:
        q = usmrt.Queue(context=context)
        pair = q.asarray(np.uint32(UNTOUCHED))
        q.prefetch(pair)
        q.launch(q.compile(MIN_AND_XOR, options=HARDWARE)["min_and_xor"], 1, 16, pair)
        assert (context.stats.prefetches, pair.to_host().tolist()) == (1, UNTOUCHED)


@only_on("single")
def test_a_code_object_that_would_crash_the_runtime_is_refused(q):
    stripped = raw_hip.code_object(FOREIGN).replace(b".strtab\0", b".absent\0")
    with pytest.raises(usmrt.DeviceError, match=r"stripped of its \.strtab"):
        q.load(stripped, FOREIGN)
