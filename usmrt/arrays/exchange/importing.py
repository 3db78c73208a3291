"""Another library's array, taken in with no copy through DLPack or the CUDA array interface."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from ...device import Device
from ...errors import ArgumentError, Error, ExchangeError, PointerError
from ...memory.block import WRITE, Allocation, Block
from ...runtime import Runtime
from ...streams import foreign as streams
from ...support.dtypes import brief, checked_dtype, checked_layout
from ..region import HasRegion, Region, allocate
from . import capsules
from .capsules import CPU, CUDA, CUDA_HOST, CUDA_MANAGED, ROCM, ROCM_HOST, Description, DLDevice

_PINNED = {CUDA_HOST: CUDA, ROCM_HOST: ROCM}
_ADDRESS_LIMIT = 2**62


def is_exchangeable(value: object) -> bool:
    """Asks the type, since reading the interface may synchronise or raise."""
    return any(
        hasattr(type(value), name) or name in getattr(value, "__dict__", ())
        for name in ("__dlpack__", "__cuda_array_interface__")
    )


def is_on_host(place: DLDevice) -> bool:
    return place[0] == CPU or place[0] in _PINNED


def take(context: Any, device: Device, array: Any, is_visit: bool) -> Region:
    """Its first use follows the producer's work. A visit follows the default stream from then on.

    Runs the producer's code, so the lock must not be held.
    """
    if isinstance(array, HasRegion) and array._region.allocation.context is context:
        array._region.block()
        return array._region
    runtime: Runtime = context._runtime
    runtime.timeline.check_open()
    if capsules.is_capsule(array):
        description, claimed = capsules.consume(array), None
    elif hasattr(array, "__dlpack__"):
        claimed = _asked(array, "__dlpack_device__", lambda: tuple(array.__dlpack_device__()))
        description = _by_dlpack(runtime, device, array, claimed)
    elif is_exchangeable(array):
        description, claimed = _by_cuda_interface(runtime, device, array), None
    else:
        raise ArgumentError(
            f"{brief(array)} has neither __dlpack__ nor __cuda_array_interface__; q.asarray(it) "
            "makes a copy"
        )
    # PyTorch says that memory is pinned only when asked: its capsule says "CPU".
    if claimed and claimed[0] in _PINNED and description.device[0] == CPU:
        description.device = (claimed[0], 0)
    with runtime.lock:
        runtime.timeline.check_open()
        return _track(context, device, description, is_visit)


def _by_dlpack(runtime: Runtime, device: Device, array: Any, claimed: DLDevice) -> Description:
    request: dict[str, Any] = {}
    if not is_on_host(claimed):
        home = _home(runtime, device, claimed)[1]
        with runtime.lock:
            request["stream"] = runtime.heap.visitors.arrivals(home).stream

    def export() -> Any:
        try:
            return array.__dlpack__(**request, max_version=capsules.VERSION, copy=False)
        except TypeError:  # a producer from before DLPack 1.0
            return array.__dlpack__(**request)

    return capsules.consume(_asked(array, "__dlpack__", export))


def _by_cuda_interface(runtime: Runtime, device: Device, array: Any) -> Description:
    """The interface names no device, so the memory is taken to be on the queue's."""
    if device._info.dlpack_device_type not in (CUDA, ROCM):
        raise ExchangeError(f"{brief(array)} is on a GPU, which {device.selector} cannot reach")
    interface = _asked(array, "__cuda_array_interface__", lambda: array.__cuda_array_interface__)
    try:
        if interface.get("mask") is not None:
            raise ValueError("it has a mask")
        address, is_read_only = interface["data"]
        dtype = np.dtype(interface["typestr"])
        if dtype.kind == "V" and any(field[0] for field in interface.get("descr") or ()):
            dtype = np.lib.format.descr_to_dtype(interface["descr"])
        strides = interface.get("strides")
        description = Description(
            operator.index(address or 0),
            tuple(map(operator.index, interface["shape"])),
            None if strides is None else tuple(map(operator.index, strides)),
            checked_dtype(dtype),
            (device._info.dlpack_device_type, device._index),
            bool(is_read_only),
            keeper=array,
        )
        if (stream := interface.get("stream")) == 0:
            raise ValueError("it names stream 0, which the interface does not allow")
        stream = None if stream is None else streams.handle_of(stream)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ExchangeError(f"bad __cuda_array_interface__ {brief(interface)}: {cause}") from None
    if stream is not None:
        with runtime.lock:
            streams.order_before(stream, runtime.heap.visitors.arrivals(device))
    return description


def _asked(array: Any, what: str, ask: Any) -> Any:
    try:
        return ask()
    except Error:
        raise
    except Exception as error:
        raise ExchangeError(f"{what} of the {type(array).__name__} failed: {error}") from error


def _home(runtime: Runtime, device: Device, place: DLDevice) -> tuple[str, Device]:
    """The kind that memory in this place has here, and its device."""
    own_type = device._info.dlpack_device_type
    is_plain = is_on_host(place)
    if (is_plain and not device._info.is_gpu) or _PINNED.get(place[0]) == own_type:
        return "host", device
    if is_plain:
        raise ExchangeError(
            f"{device.selector} cannot reach host memory that is not pinned; q.asarray(it) makes "
            "a copy"
        )
    if place[0] == CUDA_MANAGED and own_type == CUDA:
        return "device", device
    for member in runtime.devices:
        if (own_type, member._index) == place:
            return "device", member
    members = ", ".join(member.selector for member in runtime.devices)
    raise ExchangeError(
        f"the array is on device {place[1]} of DLPack type {int(place[0])}, and the queue's "
        f"context has only {members}"
    )


def _track(context: Any, device: Device, array: Description, is_visit: bool) -> Region:
    runtime: Runtime = context._runtime
    heap = runtime.heap
    shape, dtype, nbytes = checked_layout(array.shape, array.dtype)
    if not nbytes:
        kind = "host" if is_on_host(array.device) else "device"
        return allocate(context, heap.pools[device, kind], shape, dtype, 0)
    start, end = _bounds(array)
    if heap.slabs.overlapping(start, end):
        allocation = _own_allocation(heap.find(start), array, end)
        block = allocation.block
    else:
        kind, home = _home(runtime, device, array.device)
        block = heap.adopt(start, end - start, kind, home, array.keeper, array.is_read_only, True)
        allocation = Allocation(block, context)
        allocation.publish()
        if is_visit and home._info.is_gpu:
            heap.visitors.begin(block)
    assert block is not None
    region = Region(allocation, array.address, shape, array.strides, dtype, nbytes)
    region = region.part(region.ghost())  # which drops the strides of a contiguous array
    if not is_on_host(array.device):
        heap.visitors.note_arrival(_home(runtime, device, array.device)[1], region.use(WRITE))
    return region


def _bounds(array: Description) -> tuple[int, int]:
    start, end = array.address, array.address + array.dtype.itemsize
    if array.strides is None:
        end = start + math.prod(array.shape) * array.dtype.itemsize
    elif len(array.strides) != len(array.shape):
        raise ExchangeError(f"strides {array.strides} do not fit shape {array.shape}")
    else:
        reaches = [(n - 1) * step for n, step in zip(array.shape, array.strides, strict=True)]
        start += sum(reach for reach in reaches if reach < 0)
        end += sum(reach for reach in reaches if reach > 0)
    if start <= 0 or max(end, *map(abs, array.strides or (0,))) >= _ADDRESS_LIMIT:
        raise ExchangeError(f"an array of shape {array.shape} cannot be at {array.address:#x}")
    return start, end


def _own_allocation(block: Block | None, array: Description, end: int) -> Allocation:
    """Memory that this context exported comes back as the allocation that it is."""
    owner = block.owner() if block and block.owner and end <= block.end else None
    if owner is None or owner.block is None:
        raise PointerError(
            f"the memory at {array.address:#x} is this context's own, but is not within one live "
            "array: it may have been freed"
        )
    if array.is_read_only:
        raise ExchangeError(
            f"the read-only array at {array.address:#x} is a view of one of this context's "
            "arrays, which cannot be made read-only: use that array"
        )
    return owner
