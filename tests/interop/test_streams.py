"""Queues on streams that they did not make, on the CPU device."""

import numpy as np
import pytest

import usmrt


def test_two_contexts_on_one_stream_run_in_its_order(q, kernels):
    data = np.zeros(64, np.int32)
    with usmrt.Context("cpu", check=False) as context:
        guest = usmrt.Queue(context=context, stream=q)
        assert guest.__cuda_stream__() == q.__cuda_stream__() == (0, q.stream)
        ours, theirs = usmrt.from_dlpack(data, q), usmrt.from_dlpack(data, guest)
        result = guest.zeros(64, np.int32)
        q.launch(kernels["add_late"], 1, 64, ours, 7, 64, 300_000)
        guest.copy(result, theirs)  # nothing but the stream orders it
        assert (result.numpy() == 7).all()
    q.fill(ours, 1).wait()  # closing the guest left the stream alone
    assert (data == 1).all()


@pytest.mark.parametrize("stream", ["0", -1, 2**64, 1.0, True, object()])
def test_what_is_no_stream(q, stream):
    with pytest.raises(usmrt.ArgumentError, match="a stream is an integer"):
        usmrt.Queue(context=q.context, stream=stream)


def test_a_handle_that_the_driver_refuses_harms_nothing(q):
    with pytest.raises(usmrt.ArgumentError, match="0xdead0 is no stream of cpu:0"):
        usmrt.Queue(context=q.context, stream=0xDEAD0)
    assert q.zeros(1, kind="device")[0] == 0


def test_the_per_thread_default_stream_cannot_be_wrapped(q):
    with pytest.raises(usmrt.ArgumentError, match="per-thread"):
        usmrt.Queue(context=q.context, stream=2)


def test_only_an_open_in_order_queue_has_a_stream(q):
    with pytest.raises(usmrt.ArgumentError, match="in_order=False"):
        usmrt.Queue(context=q.context, in_order=False, stream=q.stream)
    with pytest.raises(usmrt.DeviceError, match="out-of-order"):
        usmrt.Queue(context=q.context, in_order=False).__cuda_stream__()
    q.close()
    with pytest.raises(usmrt.DeviceError, match="closed"):
        q.__cuda_stream__()
