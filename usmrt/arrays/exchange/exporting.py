"""An array's memory, handed to another library through DLPack or the CUDA array interface."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...device import index_of, info_of
from ...errors import ExchangeError
from ...memory.chunk import Chunk, new_use
from ...memory.ledger import WRITE
from ...memory.work import new_work
from ...streams import foreign
from ...streams.event import Event, place_of
from ...streams.foreign import DEFAULT_STREAM
from ...streams.stream import Stream, stream_of
from ...streams.timeline import any_deferred
from ...support.dtypes import brief
from ...support.section import shield
from .. import host, transfer
from ..region import NDArray, Region, allocate, like
from . import capsules
from .capsules import CPU, CUDA, ROCM, DLDevice

_HOST: DLDevice = (CPU, 0)
_NO_ORDER = -1  # the consumer's request that nothing be synchronised


class _Export:
    """The base of an exported array. While it lives, the memory stays, freed or not."""

    is_visit = False

    def __init__(self, region: Region) -> None:
        """Needs the section."""
        space = region.space()
        use = region.use(WRITE)
        chunk = use.chunk
        self._region = region
        self.host_view: NDArray | None = None
        self._offset = region.address - use.start
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (use.end - use.start,),
            "data": (use.start, chunk.slab.is_read_only),
        }
        self._chunk = chunk
        self._left = space.heap.visitors.left
        # Its range is empty, since the host is not let in.
        self._exposure = host.Exposure(
            region, new_use(chunk, chunk.address, chunk.address, 0, None)
        )

    def as_array(self) -> NDArray:
        region, memory = self._region, np.asarray(self)
        return np.ndarray(region.shape, region.element.dtype, memory, self._offset, region.strides)

    def __del__(self) -> None:
        if self.is_visit:
            self._left.append(self._chunk)


def dlpack_device(region: Region) -> DLDevice:
    """Shared memory is given as device memory, and pinned as plain: PyTorch takes no other."""
    slab = region.chunk().slab
    device_type = info_of(slab.device).dlpack_device_type
    return (
        _HOST if slab.kind == "host" or device_type == CPU else (device_type, index_of(slab.device))
    )


def to_dlpack(region: Region, stream: Any, max_version: Any, dl_device: Any, copy: Any) -> Any:
    slab, own_device = region.chunk().slab, dlpack_device(region)
    is_versioned = max_version is not None and _pair("max_version", max_version)[0] >= 1
    device = own_device if dl_device is None else _pair("dl_device", dl_device)
    if device not in (own_device, _HOST):
        raise ExchangeError(f"an array on DLPack device {own_device} cannot go to {device}")
    consumer = _consumer_stream(stream, device[0])
    capsules.check_dtype(region.element.dtype)

    needs_copy = _why_copy(region, device, is_versioned)
    if needs_copy and copy is not None and not copy:
        raise ExchangeError(f"{needs_copy}, and copy=False forbids a copy")
    is_copy = bool(copy or needs_copy)
    if is_copy and not copy and device == own_device:
        raise ExchangeError(f"{needs_copy}: ask for copy=True")

    if not region.nbytes:
        array = np.empty(region.shape, region.element.dtype)
    elif device != _HOST:
        array = _give_to_device(_device_copy(region) if is_copy else region, consumer)
    elif is_copy:
        array = host.read(region)
    elif slab.kind == "device":  # of the CPU device
        array = _give_to_host(region)
    else:
        array = host.view(region)
    return capsules.produce(array, device, is_versioned, is_copy)


def cuda_array_interface(region: Region) -> dict[str, Any]:
    """The interface has no deleter, so the visit lasts as long as the allocation."""
    if dlpack_device(region)[0] not in (CUDA, ROCM):
        raise AttributeError("only a GPU's shared and device arrays have __cuda_array_interface__")
    if region.nbytes:
        _begin_visit(region, None, _NO_ORDER).wait()
        if region.space().residency.memory == "managed":
            host.expose_for_good(region)  # the consumer's copies may move the pages
    dtype = region.element.dtype
    return {
        "version": 3,
        "shape": region.shape,
        "typestr": dtype.str,
        "descr": dtype.descr,
        "data": (region.address if region.nbytes else 0, region.chunk().slab.is_read_only),
        "strides": region.strides,
        "stream": None,
    }


def _why_copy(region: Region, device: DLDevice, is_versioned: bool) -> str | None:
    slab = region.chunk().slab
    if device == _HOST and slab.kind == "device" and info_of(slab.device).is_gpu:
        return "the host cannot view device memory"
    if slab.is_read_only and not is_versioned:
        return "the array is read-only, which DLPack before 1.0 cannot say"
    steps = zip(region.shape, region.strides or (), strict=False)
    if any(extent > 1 and stride % region.element.dtype.itemsize for extent, stride in steps):
        return f"DLPack cannot describe strides {region.strides} of dtype {region.element.dtype}"
    return None


def _device_copy(region: Region) -> Region:
    space, device = region.space(), region.chunk().slab.device
    copy = allocate(like(region), region.owner(), space.heap.pools[device, "device"])
    transfer.copy_region(space.services[device], copy, region, (), WRITE).wait()
    return copy


def _give_to_host(region: Region) -> NDArray:
    space = region.space()
    with space.section:
        shield()
        space.timeline.wait_inside(space.host_needs(region.use(WRITE)))
        region.allocation.publish()
        return _Export(region).as_array()


def _give_to_device(region: Region, consumer: int) -> NDArray:
    with region.space().section:
        shield()
        export = _Export(region)
    event = _begin_visit(region, export, consumer)
    if consumer == _NO_ORDER and region.chunk().slab.kind == "shared":
        # mpi4py asks in this way, and reads the address from the host or from the device.
        event.wait()
        export.host_view = host.view(region)
    return export.as_array()


def _begin_visit(region: Region, export: _Export | None, consumer: int) -> Event:
    """Queues the hand-over: behind all work on the bytes, they are brought to the device.

    With no export, the visit is for good.
    """
    space, use = region.space(), region.use(WRITE)
    chunk = use.chunk
    region.allocation.publish()  # so that an import of the export finds the allocation

    def hand_over(stream: Stream) -> None:
        shield()
        if chunk.placement is not None:
            space.residency.prefetch(stream, chunk)
        space.heap.visitors.begin(chunk)
        if export is not None:
            export.is_visit = True

    work = new_work([], [use])
    work.action, work.is_hint = hand_over, True
    event: Event = space.services[chunk.slab.device].submit(work, (), False)
    with space.section:
        shield()
        place = place_of(event)
        must_wait = any_deferred(place) or _has_views(chunk)
        for point in () if must_wait or consumer == _NO_ORDER else place.points:
            stream = stream_of(point)
            foreign.Precede(stream.events, consumer).issue(stream.driver, stream.handle)
    if must_wait:
        event.wait()  # which gives the views back to the host
    return event


def _has_views(chunk: Chunk) -> bool:
    return chunk.placement is not None and any(low < high for low, high in chunk.exposed_ranges())


def _consumer_stream(stream: Any, device_type: int) -> int:
    if stream is None:
        return DEFAULT_STREAM
    is_number = isinstance(stream, int) and not isinstance(stream, bool)
    if is_number and stream == _NO_ORDER:
        return _NO_ORDER
    refused = {CUDA: (0,), ROCM: (1, 2)}.get(device_type)
    if refused is None:
        raise ExchangeError(f"memory on the host takes stream=None, not {brief(stream)}")
    if not is_number or not 0 <= stream < 2**63 or stream in refused:
        raise ExchangeError(f"DLPack does not allow stream={brief(stream)} on this device")
    return foreign.handle_of(stream)


def _pair(name: str, value: Any) -> tuple[int, int]:
    try:
        first, second = value
        return int(first), int(second)
    except (TypeError, ValueError):
        raise ExchangeError(f"{name} is a pair of integers, not {brief(value)}") from None
