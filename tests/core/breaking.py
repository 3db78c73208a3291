"""The model tests can fail. These replace parts of the engine, so it must not be compiled."""

import threading

import numpy as np
import pytest

import usmrt
from usmrt.arrays import staging
from usmrt.memory.residency.driver import DriverResidency
from usmrt.memory.residency.mirrored import MirroredResidency
from usmrt.streams.stream import Stream

from .stand_in import LateDevice
from .support import checked_context
from .test_memory_model import explore, needs_managed_checks, small_slabs, two_copies  # noqa: F401
from .test_ordering_model import gives_the_in_order_result


def test_dropping_one_inferred_edge_is_caught(monkeypatch):
    real_follow = Stream.follow
    edges = []

    def follow_but_one(self, other, number):
        if not self.is_after(other, number):
            edges.append(number)
            if len(edges) == 6:
                return
        real_follow(self, other, number)

    monkeypatch.setattr(Stream, "follow", follow_but_one)
    results = []
    for seed in range(30):
        edges.clear()
        context = usmrt.Context(LateDevice(seed))
        results.append(gives_the_in_order_result(context, seed, (True, False, False), ()))
    assert not all(results)


@pytest.mark.usefixtures("needs_managed_checks")
@pytest.mark.parametrize(
    ("method", "broken"),
    [
        ("_will_stay", lambda self, pages, stream: True),
        ("before_host", lambda self, *access: None),
    ],
    ids=["views are forgotten", "host writes are forgotten"],
)
def test_a_broken_residency_rule_is_caught(monkeypatch, method, broken):
    monkeypatch.setattr(DriverResidency, method, broken)
    with pytest.raises(usmrt.KernelError, match="prefetch"):
        explore(checked_context, 300)


@pytest.mark.usefixtures("needs_managed_checks")
def test_an_indirect_kernel_that_is_not_prefetched_for_is_caught(monkeypatch):
    real = DriverResidency.before_kernel

    def direct_only(self, stream, uses):
        real(self, stream, [use for use in uses if use.chunk is not self.history.everything])

    monkeypatch.setattr(DriverResidency, "before_kernel", direct_only)
    with pytest.raises(usmrt.KernelError, match="prefetch"):
        explore(checked_context, 300)


@pytest.mark.usefixtures("small_slabs")
@pytest.mark.parametrize("method", ["after_wait", "upload", "_download"])
def test_a_missed_move_is_caught(monkeypatch, method):
    real = getattr(MirroredResidency, method)
    # Only for the data: a stale table of pointers would crash, not miscount.
    broken = {
        "after_wait": lambda self: None,
        "upload": lambda self, chunks: real(self, [each for each in chunks if each.nbytes != 6000]),
        "_download": lambda self, on, chunk, *span: (
            chunk.nbytes != 6000 and real(self, on, chunk, *span)
        ),
    }
    monkeypatch.setattr(MirroredResidency, method, broken[method])
    with pytest.raises(AssertionError):
        explore(two_copies, 300)


def test_closing_in_the_middle_of_an_upload_leaves_its_staging(monkeypatch):
    q = usmrt.Queue(context=usmrt.Context())
    slabs, staged_in = q.context._owner.space.heap.slabs, []

    def close_first(region, _):
        closer = threading.Thread(target=q.context.close)
        closer.start()
        closer.join()
        staged_in.append(slabs.find(region.address))

    monkeypatch.setattr(staging, "store", close_first)
    with pytest.raises(usmrt.DeviceError, match="closed"):
        q.copy(q.malloc_device(100_000, np.int32), np.ones(100_000, np.int32))
    assert [slab and slab.kind for slab in staged_in] == ["staging"]
    q.context.close()
