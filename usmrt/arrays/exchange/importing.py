"""Another library's array, taken in with no copy through DLPack or the CUDA array interface."""

from __future__ import annotations

import math
import operator
import sys
from typing import Any

import numpy as np

from ...device import Device, index_of, info_of
from ...errors import ArgumentError, Error, ExchangeError, PointerError
from ...memory.chunk import Allocation, Chunk, lone_chunk
from ...memory.ledger import WRITE
from ...memory.space import Owner, Space
from ...streams.foreign import Precede, handle_of
from ...support.dtypes import brief, checked_dtype
from ...support.section import shield
from ..region import HasRegion, Region, allocate, planned, region_of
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


def take(owner: Owner, device: Device, array: Any, is_visit: bool) -> Region:
    """Its first use follows the producer's work. A visit follows the default stream from then on.

    Runs the producer's code, so the caller is outside the section.
    """
    if isinstance(array, HasRegion) and region_of(array).owner() is owner:
        region_of(array).chunk()
        return region_of(array)
    space = owner.space
    space.timeline.check_open()
    if capsules.is_capsule(array):
        description, claimed = capsules.consume(array), None
    elif hasattr(array, "__dlpack__"):
        claimed = _asked(array, "__dlpack_device__", lambda: tuple(array.__dlpack_device__()))
        description = _by_dlpack(space, device, array, claimed)
    elif is_exchangeable(array):
        description, claimed = _by_cuda_interface(space, device, array), None
    else:
        raise ArgumentError(
            f"{brief(array)} has neither __dlpack__ nor __cuda_array_interface__; q.asarray(it) "
            "makes a copy"
        )
    # PyTorch says that memory is pinned only when asked: its capsule says "CPU".
    if claimed and claimed[0] in _PINNED and description.device[0] == CPU:
        description.device = (claimed[0], 0)
    region = planned(description.shape, description.dtype)
    if not region.nbytes:
        kind = "host" if is_on_host(description.device) else "device"
        return allocate(region, owner, space.heap.pools[device, kind])
    with space.section:  # leaving it lets go of the producers' arrays that have been dropped
        space.timeline.check_open()
        space.heap.give_back()
    with space.section:
        shield()
        space.timeline.check_open()
        return _track(owner, device, description, region, is_visit)


def _by_dlpack(space: Space, device: Device, array: Any, claimed: DLDevice) -> Description:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor) and array.is_neg():
        # PyTorch exports it all the same, without the sign.
        raise ExchangeError("the tensor's memory holds its negated values; use resolve_neg()")
    request: dict[str, Any] = {}
    if not is_on_host(claimed):
        home = _home(space, device, claimed)[1]
        with space.section:
            shield()
            request["stream"] = space.heap.visitors.arrivals(home).handle

    def export() -> Any:
        try:
            return array.__dlpack__(**request, max_version=capsules.VERSION, copy=False)
        except TypeError:  # a producer from before DLPack 1.0
            return array.__dlpack__(**request)

    return capsules.consume(_asked(array, "__dlpack__", export))


def _by_cuda_interface(space: Space, device: Device, array: Any) -> Description:
    """The interface names no device, so the memory is taken to be on the queue's."""
    if info_of(device).dlpack_device_type not in (CUDA, ROCM):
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
            (info_of(device).dlpack_device_type, index_of(device)),
            bool(is_read_only),
            keeper=array,
        )
        if (stream := interface.get("stream")) == 0:
            raise ValueError("it names stream 0, which the interface does not allow")
        stream = None if stream is None else handle_of(stream)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ExchangeError(f"bad __cuda_array_interface__ {brief(interface)}: {cause}") from None
    if stream is not None:
        with space.section:
            shield()
            arrivals = space.heap.visitors.arrivals(device)
            Precede(arrivals.events, arrivals.handle).issue(arrivals.driver, stream)
    return description


def _asked(array: Any, what: str, ask: Any) -> Any:
    try:
        return ask()
    except Error:
        raise
    except Exception as error:
        raise ExchangeError(f"{what} of the {type(array).__name__} failed: {error}") from error


def _home(space: Space, device: Device, place: DLDevice) -> tuple[str, Device]:
    """The kind that memory in this place has here, and its device."""
    own_type = info_of(device).dlpack_device_type
    is_plain = is_on_host(place)
    if (is_plain and not info_of(device).is_gpu) or _PINNED.get(place[0]) == own_type:
        return "host", device
    if is_plain:
        raise ExchangeError(
            f"{device.selector} cannot reach host memory that is not pinned; q.asarray(it) makes "
            "a copy"
        )
    if place[0] == CUDA_MANAGED and own_type == CUDA:
        return "device", device
    for member in space.timeline.devices:
        if (own_type, index_of(member)) == place:
            return "device", member
    members = ", ".join(member.selector for member in space.timeline.devices)
    raise ExchangeError(
        f"the array is on device {place[1]} of DLPack type {int(place[0])}, and the queue's "
        f"context has only {members}"
    )


def _track(
    owner: Owner, device: Device, array: Description, region: Region, is_visit: bool
) -> Region:
    heap = owner.space.heap
    start, end = _bounds(array)
    if heap.slabs.overlaps(start, end):
        region.allocation = _own_allocation(heap.find(start), array, end)
    else:
        kind, home = _home(owner.space, device, array.device)
        chunk = lone_chunk(start, end - start, kind, home)
        chunk.slab.is_import, chunk.slab.is_read_only = True, array.is_read_only
        region.allocation = Allocation(chunk, owner)
        region.allocation.publish()
        heap.adopt(chunk, array.keeper)
        if is_visit and info_of(home).is_gpu:
            heap.visitors.begin(chunk)
    region.address, region.strides = array.address, array.strides
    region = region.part(region.ghost())  # which drops the strides of a contiguous array
    if not is_on_host(array.device):
        heap.visitors.note_arrival(_home(owner.space, device, array.device)[1], region.use(WRITE))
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


def _own_allocation(chunk: Chunk | None, array: Description, end: int) -> Allocation:
    """Memory that this context exported comes back as the allocation that it is."""
    allocation = chunk.allocation() if chunk and end <= chunk.end else None
    if allocation is None or allocation.chunk is None:
        raise PointerError(
            f"the memory at {array.address:#x} is this context's own, but is not within one live "
            "array: it may have been freed"
        )
    if array.is_read_only:
        raise ExchangeError(
            f"the read-only array at {array.address:#x} is a view of one of this context's "
            "arrays, which cannot be made read-only: use that array"
        )
    return allocation
