"""Allocating and dropping from a warm pool, beside CuPy's; and the bookkeeping of small arrays."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from comparing import at_most, medians, resident_bytes, show, timed

import usmrt

BATCH = 2000


def churn(allocate: Callable[..., object]) -> Callable[[], None]:
    def run() -> None:
        dtype = np.float32
        for _ in range(BATCH):
            allocate(1000, dtype)

    return run


def allocate_and_drop() -> None:
    q = usmrt.Queue(context=usmrt.Context())
    allocators = {kind: getattr(q, f"malloc_{kind}") for kind in ("shared", "device", "host")}
    if q.device.platform == "nvidia":
        import cupy

        allocators["cupy.empty"] = cupy.empty
    for allocate in allocators.values():
        churn(allocate)()
    warm = q.context.stats.driver_allocations
    times = medians({name: timed(churn(allocate)) for name, allocate in allocators.items()}, 50)
    show("Allocate and drop", times, "us", 1e6 / BATCH)
    at_most("driver allocations once warm", q.context.stats.driver_allocations - warm, 0)
    for kind in ("shared", "device", "host") if "cupy.empty" in times else ():
        at_most(f"{kind} / CuPy", times[kind] / times["cupy.empty"], 0.5)


def bookkeeping() -> None:
    q = usmrt.Queue(context=usmrt.Context())
    q.malloc_shared(4, np.uint32)
    before = resident_bytes()
    arrays = [q.malloc_shared(4, np.uint32) for _ in range(1_000_000)]
    each = (resident_bytes() - before) / len(arrays)
    # Pinned memory is resident from the start, and managed memory only once it is touched.
    blocks = 0 if q.context.migration == "driver" else 64 * (1 + (q.context.migration == "runtime"))
    print(f"\nA million live shared arrays of 16 bytes: {each:.0f} resident bytes each")
    at_most(f"less {blocks} for the mappings of the array's own block", each - blocks, 500)


if __name__ == "__main__":
    print(f"{usmrt.Device().name}, migration: {usmrt.Context().migration}")
    allocate_and_drop()
    bookkeeping()
