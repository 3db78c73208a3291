"""USM allocations.

The client holds raw pointers, so the host may touch a shared allocation at any time. Reading
`Array.ptr` tells usmrt so, and every launch that can reach the allocation then prefetches it.
"""

from __future__ import annotations

import numpy as np

from ....errors import AllocationError
from .. import collector, internals, raw, spec
from ..calls import Pointer, entry
from ..internals import Array
from ..query import Query
from ..spec import Refusal
from ..structs import UsmDescription
from .context import Allocation, Context
from .device_info import memory_size
from .platform import Adapter, Device

_DEFAULT_ALIGNMENT = 16  # as malloc's
# SYCL code passes pointers that are just outside an array, such as its end. With a gap after each
# allocation, such a pointer is not taken for one into its neighbour. Check mode has its own gaps.
_GAP = 64


@entry("urUSMHostAlloc")
def allocate_host(context: Context, description: int, pool: int, size: int, out: Pointer) -> None:
    raw.write_word(out, _allocate_described(context, None, "host", description, pool, size))


@entry("urUSMDeviceAlloc")
def allocate_device(
    context: Context, device: Device, description: int, pool: int, size: int, out: Pointer
) -> None:
    raw.write_word(out, _allocate_described(context, device, "device", description, pool, size))


@entry("urUSMSharedAlloc")
def allocate_shared(
    context: Context, device: Device, description: int, pool: int, size: int, out: Pointer
) -> None:
    raw.write_word(out, _allocate_described(context, device, "shared", description, pool, size))


@entry("urUSMFree", is_cleanup=True)
def free_allocation(context: Context, address: Pointer) -> None:
    free(context, address)


def free(context: Context, address: int) -> None:
    allocation = context.allocations.pop(address, None)
    if allocation is None:
        raise Refusal("INVALID_MEM_OBJECT", f"{address:#x} does not begin a live allocation")
    del context.by_base[internals.base_address(allocation.array)]
    if collector.has_interrupted_usmrt():
        return  # dropping the array frees it, once the work on it has finished
    internals.wait_until_unused(allocation.array)
    allocation.array.free()


@entry("urUSMGetMemAllocInfo")
def get_allocation_info(context: Context, address: Pointer, query: Query) -> None:
    allocation = context.find(address)
    if allocation is None:
        # This is how SYCL asks whether a pointer is USM at all.
        if spec.name_of("usm_alloc_info", query.property) != "TYPE":
            raise Refusal("INVALID_VALUE", f"{address:#x} is in no live allocation")
        query.answer("usm_alloc_info", {"TYPE": "UNKNOWN"})
        return
    answers = {
        "TYPE": allocation.kind.upper(),
        "BASE_PTR": allocation.address,
        "SIZE": allocation.nbytes,
        "DEVICE": allocation.device,
    }
    query.answer("usm_alloc_info", answers)


def _allocate_described(
    context: Context, device: Device | None, kind: str, description: int, pool: int, size: int
) -> int:
    described = UsmDescription.at(description)
    spec.flag_names("usm_advice_flag", described.hints)
    if pool:
        raise Refusal("UNSUPPORTED_FEATURE", "the adapter has no pools but usmrt's own")
    if described.align & (described.align - 1):
        raise Refusal("INVALID_VALUE", f"an alignment of {described.align} is not a power of two")
    return allocate(context, device, kind, size, max(described.align, _DEFAULT_ALIGNMENT))


def allocate(context: Context, device: Device | None, kind: str, size: int, alignment: int) -> int:
    limit = min(map(memory_size, [device] if device else context.devices))
    if not 0 < size <= limit:
        raise Refusal("INVALID_USM_SIZE", f"{size:,} bytes are not between 1 and {limit:,}")
    gap = _GAP if Adapter.only.runs_sycl_kernels and not context.core.check else 0
    array = _new_array(context, device, kind, size + gap)
    if array.device_ptr % alignment:
        array.free()
        array = _new_array(context, device, kind, size + gap + alignment - 1)
    base = array.ptr
    address: int = base + -base % alignment
    allocation = Allocation(array, address, size, kind, device)
    context.by_base[base] = context.allocations[address] = allocation
    return address


def _new_array(context: Context, device: Device | None, kind: str, size: int) -> Array:
    queue = context.service(device or context.devices[0])
    malloc = {"host": queue.malloc_host, "device": queue.malloc_device}.get(kind)
    try:
        return (malloc or queue.malloc_shared)(size, np.uint8)
    except AllocationError as error:
        code = "OUT_OF_HOST_MEMORY" if kind == "host" else "OUT_OF_DEVICE_MEMORY"
        raise Refusal(code, str(error)) from None
