"""A program's globals: HIP's `__device__` and `__constant__`, and SYCL's `device_global`."""

from __future__ import annotations

import numpy as np

from ....errors import UnknownNameError
from .. import raw
from ..calls import Pointer, entry
from ..internals import Array
from ..spec import Refusal
from .code import Program
from .context import Allocation
from .event import Order
from .platform import Device
from .queue import Queue
from .transfer import Rows, copy, operand


@entry("urProgramGetGlobalVariablePointer")
def get_variable(
    device: Device, program: Program, name: Pointer, size_out: int, address_out: Pointer
) -> None:
    variable = _variable(program, device, name)
    address = variable.device_ptr
    # Copies and fills take the address as they would a device allocation's.
    program.published.add(address)
    program.context.by_base[address] = Allocation(
        variable, address, variable.nbytes, "device", device
    )
    raw.write_word(size_out, variable.nbytes)
    raw.write_word(address_out, address)


@entry("urEnqueueDeviceGlobalVariableWrite")
def write_variable(
    queue: Queue,
    program: Program,
    name: Pointer,
    blocking: int,
    count: int,
    offset: int,
    source: Pointer,
    order: Order,
) -> None:
    target = _part_of_variable(queue, program, name, count, offset)
    event = copy(queue, target, operand(queue.context, Rows.checked(source, count)), order)
    order.conclude(queue, event, "DEVICE_GLOBAL_VARIABLE_WRITE", blocking)


@entry("urEnqueueDeviceGlobalVariableRead")
def read_variable(
    queue: Queue,
    program: Program,
    name: Pointer,
    blocking: int,
    count: int,
    offset: int,
    destination: Pointer,
    order: Order,
) -> None:
    origin = _part_of_variable(queue, program, name, count, offset)
    event = copy(queue, operand(queue.context, Rows.checked(destination, count)), origin, order)
    order.conclude(queue, event, "DEVICE_GLOBAL_VARIABLE_READ", blocking)


def _part_of_variable(queue: Queue, program: Program, name: int, count: int, offset: int) -> Array:
    program.check_context(queue.context)
    variable = _variable(program, queue.device, name)
    if offset + count > variable.nbytes:
        raise Refusal(
            "INVALID_VALUE",
            f"{count:,} bytes at offset {offset:,} do not fit a variable of {variable.nbytes:,}",
        )
    part: Array = variable[None, offset : offset + count]
    return part


def _variable(program: Program, device: Device, name: int) -> Array:
    program.check_built(device)
    try:
        return program.variable(raw.text(name), device).reshape(-1).view(np.uint8)
    except UnknownNameError as error:
        raise Refusal("INVALID_VALUE", str(error)) from None
