"""A launch, with its arguments given in the same call."""

from __future__ import annotations

from ....errors import ArgumentError, PointerError
from .. import raw, spec
from ..calls import Pointer, entry
from ..spec import Refusal
from ..structs import Flags, KernelArgument, Link, WorkGroupMemory
from .buffer import Mem
from .code import Argument, Kernel, Launch
from .event import Order
from .queue import Queue

_MAX_PROPERTIES = 64  # so that a circular list ends
_MAX_VALUE_BYTES = 1 << 16


@entry("urEnqueueKernelLaunchWithArgsExp", revision="2026")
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
    shape = (dimensions, offsets, global_size, local_size)
    shared = _work_group_memory(properties) if properties else 0
    submit(queue, kernel, shape, _arguments(kernel, count, listed), shared, order)


def submit(
    queue: Queue,
    kernel: Kernel,
    shape: tuple[int, int, int, int],
    arguments: dict[int, Argument],
    shared: int,
    order: Order,
) -> None:
    """`shape` is the number of dimensions, and the addresses of the offsets and the two sizes."""
    dimensions, offsets, global_size, local_size = shape
    kernel.program.check_context(queue.context)
    launch = Launch(
        _global_size(dimensions, global_size),
        raw.words(offsets, dimensions) if offsets else [0] * dimensions,
        raw.words(local_size, dimensions) if local_size else None,
        arguments,
        shared,
        order.dependencies(queue),
    )
    try:
        event = kernel.launch(queue, launch)
    except (ArgumentError, PointerError) as error:
        raise Refusal("INVALID_VALUE", str(error)) from None
    order.conclude(queue, event, "KERNEL_LAUNCH")


def value_argument(address: int, size: int) -> Argument:
    if size > _MAX_VALUE_BYTES:
        raise Refusal("INVALID_KERNEL_ARGUMENT_SIZE", f"no parameter has {size:,} bytes")
    return "VALUE", raw.read(Pointer.from_words(address), size)


def buffer_argument(kernel: Kernel, handle: int) -> Argument:
    return "POINTER", handle and Mem.from_words(handle).start_in(kernel.program.context)


@entry("urKernelGetSuggestedLocalWorkSize")
def suggest_local_size(
    kernel: Kernel,
    queue: Queue,
    dimensions: int,
    _offsets: Pointer,
    global_size: Pointer,
    local_size_out: Pointer,
) -> None:
    _suggest(kernel, queue, _global_size(dimensions, global_size), 0, local_size_out)


@entry("urKernelGetSuggestedLocalWorkSizeWithArgs", revision="2026")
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
    arguments = _arguments(kernel, count, listed).values()
    shared = sum(int(size) + -int(size) % 16 for kind, size in arguments if kind == "LOCAL")
    _suggest(kernel, queue, _global_size(dimensions, global_size), shared, local_size_out)


def _suggest(kernel: Kernel, queue: Queue, items: list[int], shared: int, size_out: int) -> None:
    if not all(items):
        raise Refusal("INVALID_WORK_DIMENSION", f"the range {items} is empty")
    raw.write_words(size_out, kernel.suggested_group(queue.device, items, shared))


def _global_size(dimensions: int, global_size: int) -> list[int]:
    if not 1 <= dimensions <= 3:
        raise Refusal("INVALID_WORK_DIMENSION", f"a range has 1 to 3 dimensions, not {dimensions}")
    return raw.words(global_size, dimensions)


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


def _arguments(kernel: Kernel, count: int, listed: int) -> dict[int, Argument]:
    if count and not listed:
        raise Refusal("INVALID_NULL_POINTER", f"the {count} arguments are at null")
    arguments: dict[int, Argument] = {}
    data = raw.read(listed, count * KernelArgument.PACKED.size)
    for number, index, size, word in KernelArgument.PACKED.iter_unpack(data):
        kind = spec.name_of("exp_kernel_arg_type", number)
        kernel.check_index(index)
        if kind == "VALUE":
            arguments[index] = value_argument(word, size)
        elif kind == "POINTER":
            arguments[index] = (kind, word)
        elif kind == "LOCAL":
            arguments[index] = (kind, size)
        elif kind == "MEM_OBJ":
            arguments[index] = buffer_argument(kernel, word)
        else:
            raise Refusal("UNSUPPORTED_FEATURE", f"no parameter can take a {kind} argument")
    return arguments
