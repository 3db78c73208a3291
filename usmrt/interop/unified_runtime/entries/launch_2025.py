"""A launch in oneAPI 2025's interface, where a kernel keeps the arguments that were set on it."""

from __future__ import annotations

from .. import spec
from ..calls import Pointer, entry
from ..spec import Refusal
from ..structs import LaunchProperty
from .code import Kernel
from .event import Order
from .launch import buffer_argument, submit, value_argument
from .queue import Queue


@entry("urKernelSetArgValue", revision="2025")
def set_value(kernel: Kernel, index: int, size: int, _properties: int, address: int) -> None:
    kernel.check_index(index)
    kernel.arguments[index] = value_argument(address, size)


@entry("urKernelSetArgPointer", revision="2025")
def set_pointer(kernel: Kernel, index: int, _properties: int, pointer: int) -> None:
    kernel.check_index(index)
    kernel.arguments[index] = ("POINTER", pointer)


@entry("urKernelSetArgLocal", revision="2025")
def set_local_size(kernel: Kernel, index: int, size: int, _properties: int) -> None:
    kernel.check_index(index)
    kernel.arguments[index] = ("LOCAL", size)


@entry("urKernelSetArgMemObj", revision="2025")
def set_buffer(kernel: Kernel, index: int, _properties: int, handle: int) -> None:
    kernel.check_index(index)
    kernel.arguments[index] = buffer_argument(kernel, handle)


@entry("urEnqueueKernelLaunch", revision="2025")
def enqueue_launch(
    queue: Queue,
    kernel: Kernel,
    dimensions: int,
    offsets: int,
    global_size: Pointer,
    local_size: int,
    count: int,
    properties: int,
    order: Order,
) -> None:
    shared = 0
    for each in LaunchProperty.array(count and Pointer.from_words(properties), count):
        name = spec.name_of("kernel_launch_property_id", each.id)
        if name == "WORK_GROUP_MEMORY":
            shared = each.value[0]
        elif name == "CLUSTER_DIMENSION" or (name == "COOPERATIVE" and each.value[0] % 2**32):
            raise Refusal("INVALID_OPERATION", f"the device lacks the launch property {name}")
    shape = (dimensions, offsets, global_size, local_size)
    submit(queue, kernel, shape, kernel.arguments, shared, order)
