"""Typed, possibly strided, memory inside one allocation."""

from __future__ import annotations

import ctypes
from collections import deque
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..errors import PointerError
from ..memory.block import LIVE, Allocation, Block, Slab, Use
from ..memory.pool import Pool
from ..runtime import Runtime
from ..support.dtypes import DType

NDArray = np.ndarray[Any, DType]

# A buffer over every address, so that NumPy can do the arithmetic of slices, even for memory
# that the host cannot read. It starts at 1 because NumPy allocates when it is given null.
_ADDRESS_SPACE = memoryview((ctypes.c_ubyte * 2**62).from_address(1))


class Region:
    __slots__ = ("allocation", "address", "shape", "strides", "dtype", "nbytes")

    def __init__(
        self,
        allocation: Allocation,
        address: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None,
        dtype: DType,
        nbytes: int,
    ) -> None:
        self.allocation = allocation
        self.address = address
        self.shape = shape
        self.strides = strides  # None when C-contiguous
        self.dtype = dtype
        self.nbytes = nbytes

    @property
    def runtime(self) -> Runtime:
        runtime: Runtime = self.allocation.context._runtime
        return runtime

    def block(self) -> Block:
        """Raises if the memory is gone."""
        self.runtime.timeline.check_open()
        if self.allocation.block is None:
            raise PointerError(f"the array of {self.describe()} at {self.address:#x} was freed")
        return self.allocation.block

    def use(self, mode: int) -> Use:
        if self.strides is None:
            return self.block(), self.address, self.address + self.nbytes, mode
        return self.block(), *byte_bounds(self.ghost()), mode

    def ghost(self) -> NDArray:
        """An array over the memory that holds nothing alive and tells no one it was touched."""
        offset = max(self.address - 1, 0)
        return np.ndarray(self.shape, self.dtype, _ADDRESS_SPACE, offset, self.strides)

    def part(self, ghost: NDArray) -> Region:
        """The region of a slice, or other view, of `self.ghost()`."""
        strides = None if ghost.flags.c_contiguous else ghost.strides
        address = ghost.ctypes.data if self.address else 0
        return Region(self.allocation, address, ghost.shape, strides, ghost.dtype, ghost.nbytes)

    def describe(self) -> str:
        return f"shape {self.shape} and dtype {self.dtype}"


class HasRegion:
    """The base of `Array`, for the modules beneath it."""

    __slots__ = ("_region",)
    _region: Region


def allocate(context: Any, pool: Pool, shape: tuple[int, ...], dtype: DType, nbytes: int) -> Region:
    runtime: Runtime = context._runtime
    with runtime.lock:
        runtime.timeline.check_open()
        block = runtime.heap.allocate(pool, nbytes) if nbytes else _empty_block(pool)
        return Region(Allocation(block, context), block.address, shape, None, dtype, nbytes)


def _empty_block(pool: Pool) -> Block:
    """Drivers disagree about zero bytes, so none is asked."""
    block = Block(Slab(0, 0, 0, pool.kind, pool.device, deque(maxlen=0)), 0)
    block.state = LIVE
    return block
