"""The host's reads, writes and views of a region, each after the queued work on its bytes."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from ..errors import ArgumentError, PointerError
from ..memory.block import READ, WRITE, Block
from ..support.dtypes import DType, brief, is_pointer, pointer_offsets
from . import holds, transfer
from .copying import assign
from .region import HasRegion, NDArray, Region
from .values import Mismatch, Pointees, StructValue, encode


class _Exposure:
    """The base of a NumPy view. While it lives, the memory stays and the host may touch it."""

    __slots__ = ("__array_interface__", "_region", "_span", "_closed_views")

    def __init__(self, region: Region, span: tuple[Block, int, int]) -> None:
        block, start, end = self._span = span
        self._region = region
        self._closed_views: deque[Any] = region.runtime.residency.closed_views
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (end - start,),
            "data": (start, block.slab.is_read_only),
        }

    def __del__(self) -> None:
        self._closed_views.append(self._span)


def view(region: Region) -> NDArray:
    block, start, end, _ = use = region.use(WRITE)
    if block.slab.kind == "device":
        raise PointerError(
            f"the host cannot view device memory (the array of {region.describe()}): "
            "to_host() makes a copy"
        )
    if not region.nbytes:
        return np.empty(region.shape, region.dtype)
    runtime = region.runtime
    runtime.wait_for_host_access(use)
    with runtime.lock:
        _prepare(region, writes=True, reads=True)
        runtime.residency.expose(block, (start, end))
        region.allocation.publish()  # so that an import of the view finds the allocation
        memory = np.asarray(_Exposure(region, (block, start, end)))
    return np.ndarray(region.shape, region.dtype, memory, region.address - start, region.strides)


def region_behind(array: NDArray, context: object) -> Region | None:
    """The region that a NumPy array is a view of, if it is one of this context's."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    if not isinstance(base, _Exposure):
        return None
    allocation = base._region.allocation
    is_ours = allocation.context is context and allocation.block is not None
    return base._region.part(array) if is_ours else None


def expose_for_good(region: Region) -> None:
    runtime = region.runtime
    with runtime.lock:
        block = region.block()
        if block.placement is not None and None not in (block.exposures or ()):
            runtime.residency.expose(block, None)
            runtime.residency.on_pointer_read(block)


def read(region: Region) -> NDArray:
    """A copy of the region's contents."""
    use = region.use(READ)
    result = np.empty(region.shape, region.dtype)
    if not region.nbytes:
        return result
    runtime, slab = region.runtime, use[0].slab
    runtime.wait_for_host_access(use)
    if slab.kind == "device":
        transfer.download(runtime.service(slab.device), result, region, any_order=True).wait()
        return result
    with runtime.lock:
        _prepare(region, writes=False, reads=True)
        assign(result, region.ghost())
    return result


def write(region: Region, values: NDArray, is_new: bool = False) -> None:
    """`values` have the region's shape and dtype. Nothing is queued on a new region."""
    use = transfer.written(region)
    if not region.nbytes:
        return
    runtime, slab = region.runtime, use[0].slab
    if not is_new:
        runtime.wait_for_host_access(use)
    if slab.kind == "device":
        transfer.upload(runtime.service(slab.device), region, values, any_order=True).wait()
        return
    with runtime.lock:
        _prepare(region, writes=True, reads=region.strides is not None)
        assign(region.ghost(), values)
        holds.note_store(region, region.ghost())
        runtime.residency.after_host_write(use[0])


def converted(value: Any, dtype: DType, pointees: Pointees) -> NDArray:
    """What `a[...] = value` stores: NumPy's conversion, with arrays and None as pointers."""
    try:
        if isinstance(value, HasRegion) and not is_pointer(dtype):
            value = read(value._region)
        if isinstance(value, np.ndarray) or not (dtype.names or pointer_offsets(dtype)):
            return np.asarray(value, dtype)
        shape: list[int] = []
        data = _encode_nested(value, dtype, pointees, shape, 0)
        return np.frombuffer(data, dtype).reshape(shape)
    except (Mismatch, TypeError, ValueError, OverflowError) as error:
        if isinstance(error, PointerError):
            raise
        raise ArgumentError(f"{brief(value)} cannot be stored as {dtype}: {error}") from None


def as_element(values: NDArray, region: Region, write_back: Any) -> Any:
    if region.dtype.names is None:
        return values[()]
    with region.runtime.lock:
        pointees = holds.pointees_of(region)
    return StructValue(region.dtype, values.tobytes(), pointees, write_back)


def _encode_nested(
    value: Any, dtype: DType, pointees: Pointees, shape: list[int], depth: int
) -> bytes:
    """Lists are dimensions. So are tuples, unless the element is a struct, as in NumPy."""
    if not isinstance(value, list if dtype.names else (list, tuple)):
        return encode(value, dtype, pointees, offset=len(pointees) * dtype.itemsize)
    if depth == len(shape):
        shape.append(len(value))
    if shape[depth] != len(value):
        raise Mismatch("its rows differ in length")
    return b"".join(_encode_nested(item, dtype, pointees, shape, depth + 1) for item in value)


def _prepare(region: Region, writes: bool, reads: bool) -> None:
    block, start, end, _ = region.use(READ)
    if block.placement is not None:
        region.runtime.residency.before_host(block, start, end, writes, reads)
