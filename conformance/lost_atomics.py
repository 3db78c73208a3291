"""Measures whether this hardware loses atomics, with and without usmrt's prefetch.

It is a measurement and not a test: a device that loses them with no prefetch still conforms.
"No prefetch" turns off every other protection too, so that it shows what the hardware does.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

import usmrt

from .support import BLOCK, GRID, THREADS, source

_TRIALS = 20


def measure(device: usmrt.Device) -> Iterator[str]:
    if "kernels" not in device.capabilities:
        yield "not measured: the device runs no kernels"
        return
    if "managed_memory" in device.capabilities:
        for policy, title in (("never", "no prefetch"), ("needed", "usmrt's prefetch")):
            yield f"managed memory, {title}: {_trials(device, 'shared', 'driver', policy)}"
    else:
        yield "managed memory: not measured; the device lacks it, or USMRT_MANAGED=0 forbids it"
    yield f"pinned host memory: {_trials(device, 'host', 'none', 'never')}"


def _trials(device: usmrt.Device, kind: Any, migration: Any, policy: Any) -> str:
    values = np.arange(THREADS - 1, dtype=np.uint32) * np.uint32(2654435761)
    exact = np.array([THREADS, 5, np.bitwise_xor.reduce(values)])
    wrong = np.zeros(3, int)
    with (
        usmrt.Context(device, prefetch=policy, migration=migration, check=False) as context,
        warnings.catch_warnings(category=usmrt.HostAtomicsWarning, action="ignore"),
    ):
        q = usmrt.Queue(context=context)
        is_unprotected = (kind, policy) == ("shared", "never")
        options = ["-DUSMRT_HARDWARE_ATOMICS"] if is_unprotected else []
        program = q.compile(source("basics"), options=options)
        counter, pair = q.zeros(1, np.uint32, kind), q.zeros(2, np.uint32, kind)
        for _ in range(_TRIALS):
            counter[0], pair[...] = 0, [2**31, 0]  # the host's writes bring the pages to it
            q.launch(program["count"], GRID, BLOCK, counter)
            # One thread short of a power of two, whose values would cancel.
            q.launch(program["min_and_xor"], GRID + 1, BLOCK - 1, pair)
            wrong += np.concatenate([counter.to_host(), pair.to_host()]) != exact
    if not wrong.any():
        return f"no atomic was lost in {_TRIALS} trials"
    counts = zip(("atomicAdd", "atomicMin", "atomicXor"), wrong, strict=True)
    listed = ", ".join(f"{name} in {count}" for name, count in counts if count)
    return f"ATOMICS WERE LOST: {listed} of {_TRIALS} trials"


if __name__ == "__main__":
    for line in measure(usmrt.Device()):
        print(line, flush=True)
