"""Kernels, and what they say of themselves."""

from __future__ import annotations

from ....adapter import Function
from ....errors import ArgumentError, CompileError
from .. import internals, raw, spec
from ..calls import Pointer, entry, serve_reference_counting
from ..handles import Handle
from ..query import Query
from ..spec import Refusal
from .platform import Device
from .program import Program


class Kernel(Handle):
    stale_code = "INVALID_KERNEL"

    def __init__(self, program: Program, name: str) -> None:
        self.program = program
        self.name = name
        try:
            self._cores = {device: built[name] for device, built in program.built().items()}
        except (ArgumentError, CompileError) as error:
            raise Refusal("INVALID_KERNEL_NAME", str(error)) from None
        self.params = next(iter(self._cores.values())).params
        self.indirect_reasons: set[str] = set()  # beyond what its parameters' types show
        super().__init__(program)

    def on(self, device: Device) -> internals.Kernel:
        if device not in self._cores:
            raise Refusal("INVALID_DEVICE", f"{self.name} is not built for {device.core.selector}")
        return self._cores[device]

    def function(self, device: Device) -> Function:
        return internals.function(self.on(device), device.core)

    def max_group_size(self, device: Device) -> int:
        return min(self.function(device).max_block_size, device.core.max_block_size)


serve_reference_counting(Kernel)


@entry("urKernelCreate")
def create_kernel(program: Program, name: Pointer, kernel_out: Pointer) -> None:
    raw.write_word(kernel_out, Kernel(program, raw.text(name)).address)


@entry("urKernelGetInfo")
def get_kernel_info(kernel: Kernel, query: Query) -> None:
    answers = {
        "FUNCTION_NAME": kernel.name,
        "NUM_ARGS": len(kernel.params),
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
        "COMPILE_WORK_GROUP_SIZE": (0, 0, 0),  # HIP cannot require a size
        "LOCAL_MEM_SIZE": kernel.function(device).static_shared,
        "PRIVATE_MEM_SIZE": 0,  # every kernel must give it, and usmrt does not collect it
        "PREFERRED_WORK_GROUP_SIZE_MULTIPLE": device.core.warp_size,
    }
    query.answer("kernel_group_info", answers)


@entry("urKernelGetSubGroupInfo")
def get_sub_group_info(kernel: Kernel, device: Device, query: Query) -> None:
    answers = {
        "MAX_SUB_GROUP_SIZE": device.core.warp_size,
        "MAX_NUM_SUB_GROUPS": -(-kernel.max_group_size(device) // device.core.warp_size),
        "COMPILE_NUM_SUB_GROUPS": 0,
        "SUB_GROUP_SIZE_INTEL": 0,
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
