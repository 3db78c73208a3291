"""More than 2^32 elements. It takes 9 GB, so it runs only with USMRT_TEST_LONG=1."""

import os

import numpy as np
import pytest

import usmrt
from usmrt import algorithms

PERIOD = np.random.default_rng(0).integers(0, 255, 1_000_003, np.uint8)
REPEATS = 2**32 // PERIOD.size + 30


@pytest.mark.skipif(os.environ.get("USMRT_TEST_LONG") != "1", reason="needs USMRT_TEST_LONG=1")
def test_every_algorithm():
    with usmrt.Context() as context:
        q = usmrt.Queue(context=context)
        a, period = q.malloc_device((REPEATS, PERIOD.size), "u1"), q.asarray(PERIOD, "device")

        def refilled():
            for row in range(REPEATS):
                q.copy(a[row], period)
            a[-1, -1] = 255  # the only one
            return a.reshape(-1)

        last = np.append(PERIOD[:-1], np.uint8(255))
        flat, before_last = refilled(), (REPEATS - 1) * int(PERIOD.sum())
        assert int(algorithms.reduce(q, flat)) == before_last + int(last.sum())
        assert algorithms.select(q, flat, "x == 255").to_host().tolist() == [255]
        kept = algorithms.select(q, flat, "x != 0")
        assert (
            kept.size == (REPEATS - 1) * np.count_nonzero(PERIOD) + np.count_nonzero(last) > 2**32
        )
        assert (kept[-1000:].to_host() == last[last != 0][-1000:]).all()
        kept.free()
        q.wait()
        context.trim()

        algorithms.scan(q, flat, out=flat)
        assert (a[-1].to_host() == (before_last + last.cumsum()) % 256).all()

        algorithms.sort(q, refilled())
        counts = (REPEATS - 1) * np.bincount(PERIOD, minlength=256) + np.bincount(last)
        for key, end in enumerate(counts.cumsum()):
            assert (flat[end - counts[key]], flat[end - 1]) == (key, key)
        assert int(algorithms.reduce(q, flat)) == before_last + int(last.sum())
