"""Kernels, and what they say of themselves."""

from __future__ import annotations

from .. import raw, spec
from ..calls import Pointer, entry, serve_reference_counting
from ..query import Query
from ..spec import Refusal
from .code import Kernel, Program
from .platform import Device

serve_reference_counting(Kernel)


@entry("urKernelCreate")
def create_kernel(program: Program, name: Pointer, kernel_out: Pointer) -> None:
    raw.write_word(kernel_out, program.kernel(raw.text(name)).address)


@entry("urKernelGetInfo")
def get_kernel_info(kernel: Kernel, query: Query) -> None:
    answers = {
        "FUNCTION_NAME": kernel.name,
        "NUM_ARGS": kernel.parameter_count,
        "REFERENCE_COUNT": kernel.references,
        "CONTEXT": kernel.program.context,
        "PROGRAM": kernel.program,
        "ATTRIBUTES": "",
    }
    query.answer("kernel_info", answers)


@entry("urKernelGetGroupInfo")
def get_group_info(kernel: Kernel, device: Device, query: Query) -> None:
    answers = {
        "WORK_GROUP_SIZE": kernel.max_group_size(device),
        "COMPILE_WORK_GROUP_SIZE": kernel.group_size or (0, 0, 0),
        "LOCAL_MEM_SIZE": kernel.static_local_bytes(device),
        "PRIVATE_MEM_SIZE": 0,  # every kernel must give it, and usmrt does not collect it
        "PREFERRED_WORK_GROUP_SIZE_MULTIPLE": device.core.warp_size,
    }
    query.answer("kernel_group_info", answers)


@entry("urKernelGetSubGroupInfo")
def get_sub_group_info(kernel: Kernel, device: Device, query: Query) -> None:
    width = kernel.sub_group_size or device.core.warp_size
    answers = {
        "MAX_SUB_GROUP_SIZE": width,
        "MAX_NUM_SUB_GROUPS": -(-kernel.max_group_size(device) // width),
        "COMPILE_NUM_SUB_GROUPS": 0,
        "SUB_GROUP_SIZE_INTEL": kernel.sub_group_size or 0,
    }
    query.answer("kernel_sub_group_info", answers)


@entry("urKernelSetExecInfo")
def set_execution_info(
    kernel: Kernel, property: int, size: int, _properties: int, value: Pointer
) -> None:
    """A list of pointers need not be complete, so it too means that anything may be reached."""
    name = spec.name_of("kernel_exec_info", property)
    if name == "CACHE_CONFIG":
        return  # a hint
    if name == "USM_INDIRECT_ACCESS" and not size:
        raise Refusal("INVALID_SIZE", "USM_INDIRECT_ACCESS has 1 byte, not 0")
    is_set = size > 0 if name == "USM_PTRS" else any(raw.read(value, 1))
    if is_set:
        kernel.indirect_reasons.add(name)
    else:
        kernel.indirect_reasons.discard(name)
