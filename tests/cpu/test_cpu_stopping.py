"""Kernels that never end, and faults that another signal handler would take."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import usmrt

ENDLESS = """
#define BEGIN atomicAdd(started, 1)
__global__ void empty(int* started) { BEGIN; while (true); }
__global__ void polls(int* started) { BEGIN; while (atomicAdd(started + 1, 0) == 0); }
__global__ void at_barriers(int* started) { BEGIN; while (true) __syncthreads(); }
__global__ void in_maths(int* started) {
    BEGIN;
    float x = threadIdx.x;
    while (x < 2000) x = lgammaf(sinf(x) + 3);
    started[1] = x;
}
__global__ void on_fibres(volatile int* started) {
    atomicAdd((int*)started, 1);
    if (threadIdx.x) while (started[1] == 0) __nanosleep(1);
    __syncwarp();
}
__global__ void in_the_heap(int* started) { BEGIN; while (true) free(malloc(8)); }
__global__ void put(int* cell) { *cell = 7; }
"""


def cancel(rig, *streams):
    while not all(map(rig.is_idle, streams)):
        rig.adapter.cancel([(0, stream) for stream in streams])


@pytest.mark.parametrize("mode", ["rig", "checked"])
@pytest.mark.parametrize(
    "name", ["empty", "polls", "at_barriers", "in_maths", "on_fibres", "in_the_heap"]
)
def test_a_kernel_that_never_ends_is_cancelled(request, mode, name):
    rig = request.getfixturevalue(mode)
    module, started, cell = rig.compile(ENDLESS), rig.zeros(2), rig.zeros(1)
    waiter = rig.new_stream()
    module.launch(name, 8, 64, started)
    module.launch("put", 1, 1, cell)
    rig.adapter.stream_wait(0, waiter, rig.mark())
    module.launch("put", 1, 1, cell, stream=waiter)
    while not started[0]:
        time.sleep(0.001)
    cancel(rig, rig.stream, waiter)
    assert cell[0] == 0
    module.run("put", 1, 1, cell)
    assert cell[0] == 7


@pytest.mark.parametrize("mode", ["rig", "checked"])
def test_the_host_sees_every_add_of_a_kernel_that_never_ends(request, mode):
    rig = request.getfixturevalue(mode)
    started, deadline = rig.zeros(2), time.monotonic() + 20
    source = """__global__ void k(int* started, int turns) {
        for (int i = 0; i < turns; ++i) atomicAdd(started, 1);
        while (true);
    }"""
    rig.compile(source).launch("k", 4096, 32, started, 3)
    while started[0] < 3 * 32 and time.monotonic() < deadline:
        time.sleep(0.001)
    cancel(rig, rig.stream)
    assert started[0] >= 3 * 32


def test_cancelling_leaves_other_streams_alone(rig):
    module, ours, theirs = rig.compile(ENDLESS), rig.zeros(2), rig.zeros(2)
    other = rig.new_stream()
    module.launch("polls", 1, 1, theirs, stream=other)
    module.launch("empty", 1, 1, ours)
    while not (ours[0] and theirs[0]):
        time.sleep(0.001)
    cancel(rig, rig.stream)
    assert not rig.is_idle(other)
    theirs[1] = 1
    rig.wait(other)


def start_endless(q, in_graph=False):
    """Gives the program, the kernel's event, and a cell of zero with a view of it."""
    program = q.compile(ENDLESS)
    started, cell = q.zeros(2, np.int32, "host"), q.zeros(1, np.int32, "host")
    seen, view = started.numpy(), cell.numpy()
    if in_graph:
        with q.capture() as graph:
            q.launch(program["empty"], 8, 64, started)
            q.launch(program["put"], 1, 1, cell)
        event = q.replay(graph)
    else:
        event = q.launch(program["empty"], 8, 64, started)
    while not seen[0]:
        time.sleep(0.001)
    return program, event, cell, view


@pytest.mark.parametrize("way", ["plain", "graph", "check", "trace", "out of order"])
def test_closing_with_cancel_ends_the_kernel_and_drops_all_behind_it(way):
    options = {"check": {"check": True}, "trace": {"trace": lambda record: None}}.get(way, {})
    context = usmrt.Context("cpu", **options)
    q, other = (usmrt.Queue(context=context, in_order=way != "out of order") for _ in range(2))
    finished, tasks = q.fill(q.malloc_shared(4, np.int32), 1), []
    finished.wait()
    program, endless, cell, view = start_endless(q, in_graph=way == "graph")
    events = [endless, q.launch(program["put"], 1, 1, cell, depends_on=endless)]
    events.append(other.launch(program["put"], 1, 1, cell, depends_on=endless))
    events.append(q.host_task(lambda: tasks.append(1), depends_on=endless))
    events.append(q.fill(cell, 9, depends_on=events[-1]))
    context.close(cancel=True)
    assert view[0] == 0 and not tasks
    finished.wait()
    for event in events:
        with pytest.raises(usmrt.DeviceError, match="cancelled"):
            event.wait()
    with pytest.raises(usmrt.DeviceError, match="closed"):
        q.zeros(1, np.int32)
    context.close(cancel=True)
    context.close()
    fresh = usmrt.Queue("cpu")
    fresh.launch(fresh.compile(ENDLESS)["put"], 1, 1, out := fresh.zeros(1, np.int32))
    assert out[0] == 7


@pytest.mark.parametrize("waiter", ["read", "close"])
def test_a_thread_that_waits_for_cancelled_work_gets_an_error(waiter):
    context = usmrt.Context("cpu")
    q = usmrt.Queue(context=context)
    program, _, cell, _ = start_endless(q)
    q.launch(program["put"], 1, 1, cell)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(cell.to_host if waiter == "read" else context.close)
        time.sleep(0.2)
        context.close(cancel=True)
        if waiter == "read":
            assert isinstance(waiting.exception(), usmrt.DeviceError)
        else:
            assert isinstance(waiting.exception(), usmrt.DeviceError | None)


def test_cancelling_waits_for_a_running_host_task_even_after_ctrl_c():
    context = usmrt.Context("cpu")
    q, began, may_end = usmrt.Queue(context=context), threading.Event(), threading.Event()
    view, order = q.zeros(1, np.int32, "host").numpy(), []

    def task():
        began.set()
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        may_end.wait()
        time.sleep(0.1)
        order.append("task")

    q.host_task(task)
    with pytest.raises(KeyboardInterrupt):
        began.wait()
        context.close(cancel=True)
    may_end.set()
    context.close()
    assert order == ["task"] and view[0] == 0


def test_cancel_refuses_bad_use():
    with usmrt.Context("cpu") as context:
        with pytest.raises(usmrt.ArgumentError, match="cancel must be True or False, not 'no'"):
            context.close(cancel="no")
        q = usmrt.Queue(context=context)
        with pytest.raises(usmrt.DeviceError, match="its own context"):
            q.host_task(lambda: context.close(cancel=True)).wait()
        assert q.zeros(1, np.int32)[0] == 0


FAULTING = """
import ctypes, faulthandler, signal, usmrt
rig = Rig(False)
module = rig.compile("__global__ void k(int* a) { *a = 1; }")
def faults():
    try:
        module.run("k", 1, 1, 0)
    except usmrt.KernelError as error:
        return "null" in str(error)
module.run("k", 1, 1, rig.zeros(1))
"""


def test_a_fault_stays_an_error_under_later_handlers(run_python):
    script = """
for _ in range(20):
    faulthandler.enable()
    print(faults())
    faulthandler.disable()
    print(faults())
signal.signal(signal.SIGSEGV, lambda *_: None)
print(faults())
signal.signal(signal.SIGSEGV, signal.SIG_DFL)
print(faults())
"""
    assert run_python(FAULTING + script).split() == ["True"] * 42


def test_the_later_handler_still_gets_the_hosts_own_crash(run_python, tmp_path):
    script = f"""
import os, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
faulthandler.enable(open({str(tmp_path / "report")!r}, "w"))
assert faults()
if (child := os.fork()) == 0:
    ctypes.string_at(0)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGSEGV)
"""
    assert run_python(FAULTING + script, PYTHONWARNINGS="ignore") == "True"
    assert (tmp_path / "report").read_text().count("Segmentation fault") == 1
