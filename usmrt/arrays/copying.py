"""Copies on the host. One core cannot keep a GPU's bus busy, so large ones use several.

The caller is in the section, whether or not it has the lock.
"""

from __future__ import annotations

import os
from collections import deque
from queue import SimpleQueue
from typing import Any, Final, final

import numpy as np

from ..support.raw import address_of, copy_memory, is_contiguous
from ..support.section import shield
from ..support.workers import hand_over
from . import geometry
from .region import NDArray, Region

_SMALLEST_SHARE: Final = 512 << 10  # bytes; waking a thread costs as much as copying half of it
_MOST_THREADS = min(len(os.sched_getaffinity(0)), 8)


def store(destination: Region, values: NDArray) -> None:
    """The dtypes have one layout, and `values` broadcast to the region."""
    nbytes: int = values.nbytes
    if destination.strides is None and nbytes == destination.nbytes and is_contiguous(values):
        copy_memory(destination.address, address_of(values), nbytes)
    else:
        _assign(destination.ghost(), values)


def load(destination: NDArray, source: Region) -> None:
    if source.strides is None and is_contiguous(destination):
        copy_memory(address_of(destination), source.address, source.nbytes)
    else:
        _assign(destination, source.ghost())


def repeat(address: int, size: int, nbytes: int) -> None:
    """Fills memory with copies of its first bytes."""
    while size < nbytes:
        width = min(size, nbytes - size)
        copy_memory(address + size, address, width)
        size += width


def _assign(destination: NDArray, source: NDArray) -> None:
    if destination.dtype.names is not None:
        # NumPy copies a struct field by field, which is slow and leaves out the padding.
        opaque = f"V{destination.itemsize}"
        destination, source = destination.view(opaque), source.view(opaque)
    threads = min(destination.nbytes // _SMALLEST_SHARE, _MOST_THREADS)
    if threads < 2:
        destination[...] = source
        return
    shield()
    if np.may_share_memory(destination, source):
        destination[...] = source
        return
    source = np.broadcast_to(source, destination.shape)
    shares = geometry.pieces(destination, source, -(-destination.nbytes // threads) + 4096)
    _Shares(list(shares)).run(threads)


@final
class _Shares:
    """Parts of one strided copy, each done by whichever thread comes first."""

    _waiting: deque[tuple[Any, ...]]
    _done: SimpleQueue[BaseException | None]

    def __init__(self, shares: list[tuple[Any, ...]]) -> None:
        self._waiting = deque(shares)
        self._done = SimpleQueue()

    def run(self, threads: int) -> None:
        count = len(self._waiting)
        shield()  # the memory may be reused as soon as this returns, so it must not return early
        try:
            for _ in range(threads - 1):
                hand_over(self.help)
        except RuntimeError:
            pass  # the interpreter is exiting
        self.help()
        for error in [self._done.get() for _ in range(count)]:
            if error is not None:
                raise error

    def help(self) -> None:
        while True:
            try:
                share = self._waiting.popleft()
            except IndexError:
                return
            try:
                np.copyto(*share)
            except BaseException as error:
                self._done.put(error)
            else:
                self._done.put(None)
