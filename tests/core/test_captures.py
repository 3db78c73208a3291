"""What happens outside a graph while it is captured, and what a large one costs."""

import threading

import numpy as np
import pytest

import usmrt

from .support import KERNELS


@pytest.fixture
def q():
    with usmrt.Context("cpu", check=False) as context:
        yield usmrt.Queue(context=context)


@pytest.mark.parametrize("writer", ["host", "queue", "graph"])
def test_memory_filled_outside_the_graph_is_not_lent_again(q, writer):
    mix, out = q.compile(KERNELS)["mix"], q.zeros(4, np.uint32)
    other = usmrt.Queue(context=q.context)
    with q.capture() as graph:
        constants = q.malloc_device(4, np.uint32)
        if writer == "host":
            constants[:] = 5
        elif writer == "queue":
            other.fill(constants, 5)
        else:
            with other.capture() as setup:
                other.fill(constants, 5)
        q.launch(mix, 1, 4, constants, out, 4)
        del constants
        q.fill(q.malloc_device(4, np.uint32), 0)
    if writer == "graph":
        other.replay(setup)
    q.replay(graph)
    q.replay(graph)
    assert out.to_host().tolist() == [30] * 4


def test_an_image_made_in_a_capture_lasts(q):
    source = "__global__ void k(hipTextureObject_t t, float* o) { *o = tex1Dfetch<float>(t, 1); }"
    kernel, out = q.compile(source)["k"], q.zeros(1, np.float32)
    with q.capture() as graph:
        node = q.launch(kernel, 1, 1, q.image(np.float32([1, 2, 3])), out)
        q.image(np.float32([4, 5, 6]))
    node.update(grid=1)
    q.replay(graph)
    assert out[0] == 2


def test_a_capture_refuses_only_what_it_may_write(q):
    add, a = q.compile(KERNELS)["add"], q.zeros(8, np.uint32)
    is_captured, is_done = threading.Event(), threading.Event()

    def earlier_task():
        is_captured.wait()
        try:
            a[2] = 10
        finally:
            is_done.set()

    q.host_task(earlier_task)
    with q.capture() as graph:
        for start in (2, 6, 3):
            q.launch(add, 1, 1, a[start : start + 1], 1, 1)
        is_captured.set()
        is_done.wait()
        assert (a[1], a[4:6].to_host().tolist(), a[7]) == (0, [0, 0], 0)
        for part in (a[:3], a[3:4], a[5:]):
            with pytest.raises(usmrt.DeviceError, match="captured work"):
                part.to_host()
        q.launch(add, 1, 1, a, 1, 1, indirect=True)
        new = q.asarray(np.ones(2), "device")
    q.replay(graph)
    assert (a.to_host().tolist(), new[0]) == ([1, 0, 11, 1, 0, 0, 1, 0], 1)


def test_each_part_of_a_replay_carries_only_its_own_uses(q):
    add, arrays = q.compile(KERNELS)["add"], [q.zeros(1, np.uint32) for _ in range(20)]
    with q.capture() as graph:
        for a in arrays:
            q.launch(add, 1, 1, a, 1, 1)
            q.host_task(lambda a=a: a.__setitem__(0, a[0] * 10))
    other = usmrt.Queue(context=q.context, in_order=False)
    q.replay(graph)
    other.launch(add, 1, 1, arrays[9], 1, 5)
    other.replay(graph)
    assert [int(a[0]) for a in arrays] == [110] * 9 + [160] + [110] * 10
    instance = graph._recording._instances[q.device]
    assert [len(instance.uses_of(segment)) for segment in instance.segments] == [1] * 20
