"""Copies between NumPy arrays. One core cannot keep a GPU's bus busy, so large ones use several."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING

import numpy as np

from .geometry import pieces
from .region import NDArray

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_SMALLEST_SHARE = 1 << 20  # bytes; waking a thread costs about as much as copying a quarter of it
_MOST_THREADS = 8


def assign(destination: NDArray, source: NDArray) -> None:
    """The dtypes have one layout, and `source` broadcasts to `destination`."""
    if destination.dtype.names is not None:
        # NumPy copies a struct field by field, which is slow and leaves out the padding.
        destination, source = (each.view(f"V{each.itemsize}") for each in (destination, source))
    threads = min(destination.nbytes // _SMALLEST_SHARE, _thread_count())
    if threads < 2 or np.may_share_memory(destination, source):
        np.copyto(destination, source)
        return
    source = np.broadcast_to(source, destination.shape)
    own, *others = pieces(destination, source, -(-destination.nbytes // threads) + 4096)
    started = []
    try:
        for share in others:
            try:
                started.append(_workers().submit(np.copyto, *share))
            except RuntimeError:  # the interpreter is exiting
                np.copyto(*share)
        np.copyto(*own)
    finally:
        for future in started:  # the memory may be reused as soon as this returns
            future.result()


@functools.cache
def _thread_count() -> int:
    return min(len(os.sched_getaffinity(0)), _MOST_THREADS)


@functools.cache
def _workers() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor  # late: slow to import

    return ThreadPoolExecutor(_thread_count() - 1, "usmrt-copy")
