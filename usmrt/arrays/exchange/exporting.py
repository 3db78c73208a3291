"""An array's memory, handed to another library through DLPack or the CUDA array interface."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...errors import ExchangeError
from ...memory.block import WRITE, Block
from ...memory.visitors import DEFAULT_STREAM
from ...scheduler import Work
from ...streams import foreign as streams
from ...streams.lane import Lane
from ...support.dtypes import brief
from .. import host, transfer
from ..region import NDArray, Region, allocate
from . import capsules
from .capsules import CPU, CUDA, ROCM, DLDevice

_HOST: DLDevice = (CPU, 0)
_NO_ORDER = -1  # the consumer's request that nothing be synchronised


class _Export:
    """The base of an exported array. While it lives, the memory stays, freed or not."""

    def __init__(self, region: Region, is_visit: bool) -> None:
        runtime = region.runtime
        self._region = region
        self._left = runtime.heap.visitors.left if is_visit else None
        self._closed_views = runtime.residency.closed_views
        self.host_view: NDArray | None = None
        block, start, end, _ = region.use(WRITE)
        self._offset = region.address - start
        self._span = (block, block.address, block.address)  # empty: the host is not let in
        runtime.residency.expose(block, self._span[1:])
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (end - start,),
            "data": (start, block.slab.is_read_only),
        }

    def as_array(self) -> NDArray:
        region, memory = self._region, np.asarray(self)
        return np.ndarray(region.shape, region.dtype, memory, self._offset, region.strides)

    def __del__(self) -> None:
        if self._left is not None:
            self._left.append(self._span[0])
        self._closed_views.append(self._span)


def dlpack_device(region: Region) -> DLDevice:
    """Shared memory is given as device memory, and pinned as plain: PyTorch takes no other."""
    slab = region.block().slab
    device_type = slab.device._info.dlpack_device_type
    return _HOST if slab.kind == "host" or device_type == CPU else (device_type, slab.device._index)


def to_dlpack(region: Region, stream: Any, max_version: Any, dl_device: Any, copy: Any) -> Any:
    slab, own_device = region.block().slab, dlpack_device(region)
    is_versioned = max_version is not None and _pair("max_version", max_version)[0] >= 1
    device = own_device if dl_device is None else _pair("dl_device", dl_device)
    if device not in (own_device, _HOST):
        raise ExchangeError(f"an array on DLPack device {own_device} cannot go to {device}")
    consumer = _consumer_stream(stream, device[0])
    capsules.check_dtype(region.dtype)

    needs_copy = _why_copy(region, device, is_versioned)
    if needs_copy and copy is not None and not copy:
        raise ExchangeError(f"{needs_copy}, and copy=False forbids a copy")
    is_copy = bool(copy or needs_copy)
    if is_copy and not copy and device == own_device:
        raise ExchangeError(f"{needs_copy}: ask for copy=True")

    if not region.nbytes:
        array = np.empty(region.shape, region.dtype)
    elif device != _HOST:
        array = _lend_to_device(_device_copy(region) if is_copy else region, consumer)
    elif is_copy:
        array = host.read(region)
    elif slab.kind == "device":  # of the CPU device
        array = _lend_to_host(region)
    else:
        array = host.view(region)
    return capsules.produce(array, device, is_versioned, is_copy)


def cuda_array_interface(region: Region) -> dict[str, Any]:
    """The interface has no deleter, so the visit lasts as long as the allocation."""
    if dlpack_device(region)[0] not in (CUDA, ROCM):
        raise AttributeError("only a GPU's shared and device arrays have __cuda_array_interface__")
    if region.nbytes:
        _begin_visit(region, for_good=True)[0].wait()
        if region.runtime.residency.memory == "managed":
            host.expose_for_good(region)  # the consumer's copies may move the pages
    dtype = region.dtype
    return {
        "version": 3,
        "shape": region.shape,
        "typestr": dtype.str,
        "descr": dtype.descr,
        "data": (region.address if region.nbytes else 0, region.block().slab.is_read_only),
        "strides": region.strides,
        "stream": None,
    }


def _why_copy(region: Region, device: DLDevice, is_versioned: bool) -> str | None:
    slab = region.block().slab
    if device == _HOST and slab.kind == "device" and slab.device._info.is_gpu:
        return "the host cannot view device memory"
    if slab.is_read_only and not is_versioned:
        return "the array is read-only, which DLPack before 1.0 cannot say"
    steps = zip(region.shape, region.strides or (), strict=False)
    if any(extent > 1 and stride % region.dtype.itemsize for extent, stride in steps):
        return f"DLPack cannot describe strides {region.strides} of dtype {region.dtype}"
    return None


def _device_copy(region: Region) -> Region:
    runtime, device = region.runtime, region.block().slab.device
    pool = runtime.heap.pools[device, "device"]
    copy = allocate(region.allocation.context, pool, region.shape, region.dtype, region.nbytes)
    _refuse_if_captured(region)
    transfer.copy(runtime.service(device), copy, region, ()).wait()
    return copy


def _lend_to_host(region: Region) -> NDArray:
    region.runtime.wait_for_host_access(region.use(WRITE))
    with region.runtime.lock:
        region.allocation.publish()
        return _Export(region, is_visit=False).as_array()


def _lend_to_device(region: Region, consumer: int) -> NDArray:
    block = region.block()
    event, export = _begin_visit(region, for_good=False)
    assert export is not None
    if consumer != _NO_ORDER:
        streams.order_after(event, consumer)
    elif block.slab.kind == "shared":
        # mpi4py asks in this way, and reads the address from the host or from the device.
        event.wait()
        export.host_view = host.view(region)
    return export.as_array()


def _begin_visit(region: Region, for_good: bool) -> tuple[Any, _Export | None]:
    """Queues the hand-over: behind all work on the bytes, they are brought to the device."""
    runtime = region.runtime
    with runtime.lock:
        use = region.use(WRITE)
        block = use[0]
        _refuse_if_captured(region)
        region.allocation.publish()  # so that an import of the export finds the allocation

        def hand_over(lane: Lane) -> None:
            if block.placement is not None:
                runtime.residency.prefetch(lane, block)
            runtime.heap.visitors.begin(block)

        work = Work(uses=[use], action=hand_over, is_hint=True)
        event = runtime.service(block.slab.device).submit(work)
        export = None if for_good else _Export(region, is_visit=True)
        must_wait = event._lane.is_held or _has_views(block)
    if must_wait:
        event.wait()  # which gives the views back to the host
    return event, export


def _has_views(block: Block) -> bool:
    return block.placement is not None and any(low < high for low, high in block.exposed_ranges())


def _refuse_if_captured(region: Region) -> None:
    for recording in region.runtime.recordings:
        recording.refuse_host_access(region.use(WRITE))


def _consumer_stream(stream: Any, device_type: int) -> int:
    if stream is None:
        return DEFAULT_STREAM
    is_number = isinstance(stream, int) and not isinstance(stream, bool)
    if is_number and stream == _NO_ORDER:
        return _NO_ORDER
    refused = {CUDA: (0,), ROCM: (1, 2)}.get(device_type)
    if refused is None:
        raise ExchangeError(f"memory on the host takes stream=None, not {brief(stream)}")
    if not is_number or not 0 <= stream < 2**64 or stream in refused:
        raise ExchangeError(f"DLPack does not allow stream={brief(stream)} on this device")
    return streams.handle_of(stream)


def _pair(name: str, value: Any) -> tuple[int, int]:
    try:
        first, second = value
        return int(first), int(second)
    except (TypeError, ValueError):
        raise ExchangeError(f"{name} is a pair of integers, not {brief(value)}") from None
