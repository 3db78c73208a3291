"""A launch: an ND-range becomes a grid of blocks, and raw arguments become usmrt's.

Pointers go in as addresses. usmrt finds their allocations in its interval map, and prefetches
the shared ones on the launch's stream.
"""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from ....errors import ArgumentError, PointerError
from ....signature import Param
from .. import raw, spec
from ..calls import Pointer, entry
from ..spec import Refusal
from ..structs import Flags, KernelArgument, Link, WorkGroupMemory
from .event import Order
from .kernel import Kernel
from .queue import Queue

_LOCAL_ALIGNMENT = 16
_MAX_PROPERTIES = 64  # so that a circular list ends


class Arguments(NamedTuple):
    values: list[Any]
    shared: int  # bytes of dynamic shared memory


@entry("urEnqueueKernelLaunchWithArgsExp")
def enqueue_launch(
    queue: Queue,
    kernel: Kernel,
    dimensions: int,
    offsets: int,
    global_size: Pointer,
    local_size: int,
    count: int,
    listed: int,
    properties: int,
    order: Order,
) -> None:
    kernel.program.check_context(queue.context)
    items = _global_size(dimensions, offsets, global_size)
    values, shared = _arguments(kernel, count, listed, _work_group_memory(properties))
    room = queue.device.core.max_shared_memory - kernel.function(queue.device).static_shared
    if shared > room:
        raise Refusal("OUT_OF_RESOURCES", f"{shared:,} bytes of local memory exceed {room:,}")
    if local_size:
        block = raw.words(local_size, dimensions)
    else:
        block = _suggested_block(queue, kernel, items, shared)
    if any(not size or total % size for total, size in zip(items, block, strict=True)):
        raise Refusal("INVALID_WORK_GROUP_SIZE", f"groups of {block} do not tile {items}")
    grid = [total // size for total, size in zip(items, block, strict=True)]
    try:
        event = queue.core.launch(
            kernel.on(queue.device),
            tuple(grid),
            tuple(block),
            *values,
            shared=shared,
            depends_on=order.dependencies(queue),
            indirect=True if kernel.indirect_reasons else None,
        )
    except (ArgumentError, PointerError) as error:
        raise Refusal("INVALID_VALUE", str(error)) from None
    order.conclude(queue, event, "KERNEL_LAUNCH")


@entry("urKernelGetSuggestedLocalWorkSize")
def suggest_local_size(
    kernel: Kernel,
    queue: Queue,
    dimensions: int,
    _offsets: Pointer,
    global_size: Pointer,
    local_size_out: Pointer,
) -> None:
    items = _global_size(dimensions, 0, global_size)
    raw.write_words(local_size_out, _suggested_block(queue, kernel, items, 0))


@entry("urKernelGetSuggestedLocalWorkSizeWithArgs")
def suggest_local_size_for_arguments(
    kernel: Kernel,
    queue: Queue,
    dimensions: int,
    _offsets: Pointer,
    global_size: Pointer,
    count: int,
    listed: int,
    local_size_out: Pointer,
) -> None:
    items = _global_size(dimensions, 0, global_size)
    shared = _arguments(kernel, count, listed, 0).shared if count else 0
    raw.write_words(local_size_out, _suggested_block(queue, kernel, items, shared))


def _global_size(dimensions: int, offsets: int, global_size: int) -> list[int]:
    if not 1 <= dimensions <= 3:
        raise Refusal("INVALID_WORK_DIMENSION", f"a range has 1 to 3 dimensions, not {dimensions}")
    items = raw.words(global_size, dimensions)
    if not all(items):
        raise Refusal("INVALID_WORK_DIMENSION", f"the range {items} is empty")
    if offsets and any(given := raw.words(offsets, dimensions)):
        raise Refusal("UNSUPPORTED_FEATURE", f"a HIP kernel cannot see the global offset {given}")
    return items


def _suggested_block(queue: Queue, kernel: Kernel, items: list[int], shared: int) -> list[int]:
    """A range runs exactly, so each side of the block divides it."""
    budget = kernel.on(queue.device).best_block_size(shared)[1]
    block = []
    for total, limit in zip(items, queue.device.info.max_block, strict=False):
        size = next(size for size in range(min(total, limit, budget), 0, -1) if not total % size)
        block.append(size)
        budget //= size
    return block


def _work_group_memory(properties: int) -> int:
    if "COOPERATIVE" in spec.flag_names("kernel_launch_flag", Flags.at(properties).flags):
        raise Refusal("INVALID_OPERATION", "the device has no cooperative launch")
    types = spec.ENUMS["structure_type"]
    nbytes, address = 0, Link.at(properties).pNext
    for _ in range(_MAX_PROPERTIES):
        if not address:
            return nbytes
        link = Link.at(address)
        if link.stype != types["KERNEL_LAUNCH_WORKGROUP_PROPERTY"]:
            raise Refusal("INVALID_OPERATION", f"the device lacks launch property {link.stype:#x}")
        nbytes, address = WorkGroupMemory.at(address).workgroup_mem_size, link.pNext
    raise Refusal("INVALID_VALUE", f"the launch has more than {_MAX_PROPERTIES} properties")


def _arguments(kernel: Kernel, count: int, listed: int, shared: int) -> Arguments:
    if count and not listed:
        raise Refusal("INVALID_NULL_POINTER", f"the {count} arguments are at null")
    values: dict[int, Any] = {}
    for argument in KernelArgument.array(listed, count):
        kind = spec.name_of("exp_kernel_arg_type", argument.type)
        if argument.index >= len(kernel.params):
            raise Refusal(
                "INVALID_KERNEL_ARGUMENT_INDEX",
                f"{kernel.name} has {len(kernel.params)} parameters, so none is {argument.index}",
            )
        param = kernel.params[argument.index]
        if kind == "VALUE":
            values[argument.index] = _value(param, argument.value[0], argument.size)
        elif kind == "POINTER" and param.is_pointer:
            values[argument.index] = argument.value[0]
        elif kind == "LOCAL" and not param.is_pointer and param.dtype.kind in "iu":
            # HIP has one dynamic shared array, so the parameter gets an offset into it.
            values[argument.index] = offset = shared + -shared % _LOCAL_ALIGNMENT
            shared = offset + argument.size
        else:
            code = "INVALID_VALUE" if kind in ("POINTER", "LOCAL") else "UNSUPPORTED_FEATURE"
            raise Refusal(code, f"{_described(param)} cannot take an argument of type {kind}")
    for index, param in enumerate(kernel.params):
        if index not in values:
            raise Refusal("INVALID_KERNEL_ARGS", f"{_described(param)} has no argument")
    return Arguments([values[index] for index in range(len(values))], shared)


def _value(param: Param, address: int, size: int) -> Any:
    if size != param.dtype.itemsize:
        raise Refusal(
            "INVALID_KERNEL_ARGUMENT_SIZE",
            f"{_described(param)} has {param.dtype.itemsize} bytes, not {size}",
        )
    data = raw.read(Pointer.from_words(address), size)
    if param.is_pointer:
        return int.from_bytes(data, sys.byteorder)
    value = np.frombuffer(data, param.dtype)[0]
    return (np.uint32(value) << 16).view(np.float32) if param.is_bfloat16 else value


def _described(param: Param) -> str:
    return f"parameter {param.name!r} ({param.type_name})"
