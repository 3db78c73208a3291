"""Host tasks, and threads that must not hold each other up."""

import contextlib
import threading
import time
import tracemalloc

import numpy as np
import pytest

import usmrt
from usmrt.adapter import Fill
from usmrt.trace.forwarding import Forwarding

from .stand_in import LateDevice
from .support import KERNELS, run_python

PATIENCE = 30


@pytest.fixture
def q():
    with usmrt.Context("cpu", check=False) as context:
        yield usmrt.Queue(context=context)


@contextlib.contextmanager
def in_background(action):
    thread = threading.Thread(target=action, daemon=True)
    thread.start()
    yield thread
    thread.join(PATIENCE)
    assert not thread.is_alive()


class Pausing(Forwarding):
    """Stops in one method, as a driver does that waits for the device."""

    def __init__(self, inner, method):
        super().__init__(inner)
        self.has_stopped, self.may_go_on = threading.Event(), threading.Event()
        self.is_armed = self.gave_up = False
        real = getattr(self, method)

        def pausing(*arguments):
            is_only_asking = method == "wait_event" and not arguments[-1]
            if self.is_armed and not is_only_asking:
                self.is_armed = False
                self.has_stopped.set()
                self.gave_up = not self.may_go_on.wait(PATIENCE)
            return real(*arguments)

        setattr(self, method, pausing)

    def native_launch(self, device):
        return None


def read_beside_atomics(q, add):
    a = q.zeros(64, np.uint32)
    q.launch(add, 1, 1, a[:4], 1, 1)
    return lambda: a[32]


def bring_back_in_bulk(q, add):
    a = q.zeros(1 << 16, np.uint32)
    q.launch(add, 1, 1, a, 1, 1).wait()
    return a.to_host


def trim(q, add):
    q.malloc_device(1 << 20, np.uint32)
    return q.context.trim


def evict(q, add):
    first, second = (q.malloc_shared(3 << 18, np.uint32) for _ in range(2))
    q.launch(add, 1, 1, first, 1, 1)
    return lambda: (first, q.launch(add, 1, 1, second, 1, 1))


def run_out_of_memory(q, add):
    q.launch(add, 1, 1, q.malloc_device(3 << 18, np.uint32), 1, 1)
    return lambda: q.malloc_device(3 << 18, np.uint32)


def launch_on_shared(q, add):
    a = q.zeros(1, np.uint32)
    return lambda: q.launch(add, 1, 1, a, 1, 1)


@pytest.mark.parametrize(
    ("prepare", "method", "has_mirrors"),
    [
        (read_beside_atomics, "wait_event", False),
        (bring_back_in_bulk, "prefetch", False),
        (bring_back_in_bulk, "wait_event", False),
        (bring_back_in_bulk, "wait_event", True),
        (trim, "free", False),
        (evict, "wait_event", True),
        (run_out_of_memory, "wait_event", False),
        (lambda q, add: lambda: q.malloc_host(1 << 20), "allocate", False),
        (launch_on_shared, "prefetch", False),
        (launch_on_shared, "enqueue", False),
        (lambda q, add: q.malloc_shared(8).numpy, "pin_mirror", True),
    ],
)
def test_no_wait_holds_up_another_thread(prepare, method, has_mirrors):
    late = LateDevice(has_mirrors=has_mirrors)
    late.random.randrange = lambda _: 0  # asking after an event runs nothing
    adapter = Pausing(late, method)
    context = usmrt.Context(adapter, check=False, memory_limit="6M")
    q, other = usmrt.Queue(context=context), usmrt.Queue(context=context)
    add, unrelated = q.compile(KERNELS)["add"], other.zeros(1, np.uint32, "device")
    action = prepare(q, add)
    adapter.is_armed = True
    with in_background(action):
        assert adapter.has_stopped.wait(PATIENCE)
        other.launch(add, 1, 1, unrelated, 1, 7)
        assert unrelated[0] == 7
        adapter.may_go_on.set()
    assert not adapter.gave_up
    context.close()


def test_a_host_read_is_not_starved_by_atomics_on_its_page(q):
    add, a = q.compile(KERNELS)["add"], q.zeros(64, np.uint32)
    has_read, launches = threading.Event(), []

    def keep_launching():
        while not has_read.is_set():
            launches.append(q.launch(add, 1, 1, a[:4], 1, 1) is not None)

    with in_background(keep_launching):
        values = [a[32] for _ in range(50)]
        has_read.set()
    assert values == [0] * 50 and a[0] == len(launches)


def test_threads_that_share_queues_and_arrays_lose_nothing(q):
    queues = [q, usmrt.Queue(context=q.context, in_order=False)]
    a = q.zeros(1, np.uint32, "device")
    add = q.compile("__global__ void add(unsigned* a) { a[0] += 1; }")["add"]

    def work(index):
        for turn in range(500):
            event = queues[(index + turn // 7) % 2].launch(add, 1, 1, a)
            if turn % 50 == index:
                event.wait()
                queues[0].host_task(lambda: a[0])

    with contextlib.ExitStack() as threads:
        for index in range(4):
            threads.enter_context(in_background(lambda index=index: work(index)))
    assert a[0] == 2000


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("in_one_context", [True, False])
def test_tasks_that_wait_for_each_other_get_one_refusal(q, count, in_one_context):
    contexts = [q.context if in_one_context else usmrt.Context("cpu") for _ in range(count)]
    queues = [usmrt.Queue(context=context) for context in contexts]
    all_queued, refusals = threading.Barrier(count + 1), []

    def wait_for(other):
        all_queued.wait()
        try:
            other.wait()
        except usmrt.DeviceError as error:
            refusals.append(str(error))

    for index, each in enumerate(queues):
        each.host_task(lambda other=queues[index - 1]: wait_for(other))
    all_queued.wait()
    for each in queues:
        each.wait()
    assert len(refusals) == 1 and "never end" in refusals[0]


@pytest.mark.parametrize("kind", ["shared", "device", "host"])
@pytest.mark.parametrize("size", [4, 1 << 18, 5 << 20])
@pytest.mark.parametrize("in_order", [True, False])
def test_an_array_made_in_a_task_has_its_contents_there(q, kind, size, in_order):
    q = usmrt.Queue(context=q.context, in_order=in_order)
    q.asarray(np.full(size, 7, np.int32), kind).to_host()
    made = []

    def task():
        made.extend([q.zeros(size, np.int32, kind), q.asarray(np.ones(size, np.int32), kind)])
        assert (made[0][-1], made[1][-1]) == (0, 1)
        made[0][-1] = made[1][-1] = 9

    event = q.host_task(task)
    q.barrier()
    event.wait()
    q.wait()
    assert made[0][-1] == made[1][-1] == 9


def test_a_task_waits_for_a_kernel_that_a_later_command_stands_for():
    context = usmrt.Context(LateDevice(), check=False)
    q, other = usmrt.Queue(context=context), usmrt.Queue(context=context)
    add, a = q.compile(KERNELS)["add"], q.zeros(1, np.uint32, "host")
    other.launch(add, 1, 1, a, 1, 5)
    all_queued, seen = threading.Event(), []
    q.host_task(lambda: (all_queued.wait(), seen.append(a[0])))
    q.fill(a, 1)
    all_queued.set()
    q.wait()
    assert seen == [5] and a[0] == 1


def test_exit_finishes_what_tasks_queue():
    result = run_python(
        """
        import time, usmrt
        first, second = (usmrt.Queue(context=usmrt.Context("cpu")) for _ in range(2))
        def later(q, then):
            return lambda: (time.sleep(0.1), q.host_task(then))
        second.host_task(later(second, later(first, later(second, lambda: print("saved")))))
        """
    )
    assert (result.stdout, result.stderr) == ("saved\n", "")


def test_each_failure_is_raised_once_and_in_order_through_a_chain_of_queues(q):
    def fail(number):
        raise ValueError(number)

    count, last = 1200, q  # more than Python could recurse through
    events = [q.host_task(lambda number=number: fail(number)) for number in range(count)]
    with pytest.raises(ValueError, match=r"^0$"):
        events[-1].wait()
    event = events[-1]
    chain = []
    for _ in range(count):
        chain.append(last := usmrt.Queue(context=q.context))
        event = last.barrier(depends_on=event)
    raised = []
    for _ in range(count - 1):
        with pytest.raises(ValueError) as caught:
            last.wait()
        raised += caught.value.args
    assert raised == list(range(1, count))
    last.wait()
    q.wait()


@pytest.mark.parametrize("is_behind_task", [False, True])
def test_queues_on_one_array_each_wait_for_one_other(is_behind_task):
    device, count = LateDevice(), 60
    context = usmrt.Context(device, migration="none", check=False)
    queues = [usmrt.Queue(context=context) for _ in range(count)]
    a, gate = queues[0].zeros(1, np.uint32), threading.Event()
    if is_behind_task:
        queues[0].host_task(gate.wait)
    for value, q in enumerate(queues):
        q.fill(a, value)
    gate.set()
    assert a[0] == count - 1
    assert device.log.count("wait") <= count
    assert sum(isinstance(command, Fill) for command in device.log) == count


@pytest.mark.slow
def test_commands_that_nobody_waits_for_leave_memory_flat(q):
    other, add = usmrt.Queue(context=q.context), q.compile(KERNELS)["add"]
    a, data = q.zeros(64, np.uint32, "device"), np.zeros(64, np.uint32)
    progress = q.zeros(1, np.uint32, "host")
    reached = progress.numpy()

    def run(first, last):
        for turn in range(first, last):
            q.launch(add, 1, 1, a[turn % 60 :], 1, 1)
            other.copy(a, data)
            q.copy(np.empty(1, np.uint32), a[:1])
            q.fill(progress, turn)
            while turn % 100 == 0 and reached[0] != turn:  # unseen by usmrt
                time.sleep(0)

    tracemalloc.start()
    try:
        run(0, 10_000)
        before = tracemalloc.get_traced_memory()[0]
        run(10_000, 20_000)
        assert tracemalloc.get_traced_memory()[0] - before < 1 << 20
    finally:
        tracemalloc.stop()


def test_a_task_sees_its_own_commands_on_the_arrays_that_it_makes():
    with usmrt.Context("cpu", check=False) as context:
        q, other = usmrt.Queue(context=context), usmrt.Queue(context=context)
        seen = []

        def task(queue, kind):
            a = queue.zeros(1, "int32", kind)
            queue.host_task(lambda: time.sleep(0.01))
            queue.fill(a, 5)
            seen.append(a[0])

        for kind in ("shared", "device"):
            q.host_task(lambda kind=kind: task(other, kind)).wait()
            with pytest.raises(usmrt.DeviceError, match="would never end"):
                q.host_task(lambda kind=kind: task(q, kind)).wait()
        assert seen == [5, 5]


def test_closing_a_queue_waits_for_what_its_tasks_add():
    with usmrt.Context("cpu", check=False) as context:
        result = np.zeros(4)
        with usmrt.Queue(context=context) as q:
            a = q.asarray(np.ones(4), "device")
            q.host_task(lambda: (time.sleep(0.02), q.copy(result, a)))
        assert result.tolist() == [1] * 4
