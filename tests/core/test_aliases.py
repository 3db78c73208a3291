"""NumPy arrays on the context's memory, and copies of awkward shapes."""

import ctypes

import numpy as np
import pytest

import usmrt

from .stand_in import LateDevice
from .support import KERNELS


@pytest.fixture
def q():
    with usmrt.Context("cpu", check=False) as context:
        yield usmrt.Queue(context=context)


def aliases(q):
    a = q.zeros(4, np.uint32)
    yield a, np.frombuffer(a.numpy().data, np.uint32)
    yield a, np.lib.stride_tricks.as_strided(a.numpy())
    yield a, np.ctypeslib.as_array((ctypes.c_uint32 * 4).from_address(a.ptr))
    data = np.zeros(4, np.uint32)
    yield usmrt.from_dlpack(data, q), data


def test_a_copy_through_any_alias_is_ordered_as_one_of_the_array():
    with usmrt.Context(LateDevice(), check=False) as context:
        q = usmrt.Queue(context=context)
        add = q.compile(KERNELS)["add"]
        for a, alias in aliases(q):
            other = q.asarray(np.full(4, 7, np.uint32), "device")
            q.copy(alias, other)
            q.launch(add, 1, 4, a, 4, 1)
            q.copy(other, alias)
            assert other.to_host().tolist() == a.to_host().tolist() == [8] * 4


def test_importing_an_array_refuses_no_copy_into_it(q):
    data = np.zeros(70_000, np.uint32)
    imported = usmrt.from_dlpack(data, q)
    q.copy(data[::-1], q.asarray(np.arange(data.size, dtype=np.uint32))).wait()
    assert (imported.to_host()[::-1] == np.arange(data.size)).all()


def test_imports_are_found_by_address_among_others(q):
    data = np.zeros(100, np.uint8)
    spans = [(0, 10), (5, 40), (8, 9), (20, 60), (20, 60), (70, 100)]
    imports = [usmrt.from_dlpack(data[low:high], q) for low, high in spans]
    while imports:
        for at in range(100):
            sizes = [high - low for low, high in spans if low <= at < high]
            info = q.context.pointer_info(data.ctypes.data + at)
            assert (info and info.nbytes) == max(sizes, default=None)
        del imports[-1], spans[-1]
        q.wait()


def test_a_destination_that_is_frozen_later_is_still_filled():
    with usmrt.Context(LateDevice(), check=False) as context:
        q = usmrt.Queue(context=context)
        result = np.zeros(8)[::2]
        q.copy(result, q.asarray(np.ones(4), "device"))
        result.flags.writeable = False
        q.wait()
        assert result.tolist() == [1] * 4


def test_tall_strided_arrays_are_copied_along_their_long_axis(q):
    data = np.arange(70_000 * 5, dtype=np.uint32).reshape(70_000, 5)
    a = q.asarray(data, "device")
    for select in (lambda x: x[:, ::2], lambda x: x[:, ::-1], lambda x: x.reshape(5, -1).T):
        assert (select(a).to_host() == select(data)).all()
        assert (select(a).copy().to_host() == select(data)).all()
    q.fill(a[:, ::2], 1)
    data[:, ::2] = 1
    assert (a.to_host() == data).all()
