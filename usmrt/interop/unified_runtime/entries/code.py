"""What programs and kernels have in common, whether they come from HIP or from SPIR-V."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ....errors import CompileError
from .. import internals
from ..handles import Handle
from ..spec import Refusal
from .context import Context
from .platform import Device
from .queue import Queue

Argument = tuple[str, bytes | int]
"""A "VALUE" with its bytes, a "POINTER" with its address, or "LOCAL" memory with its size."""


class Launch(NamedTuple):
    items: list[int]
    offsets: list[int]
    group: list[int] | None  # None leaves the choice to the adapter
    arguments: Mapping[int, Argument]
    shared: int  # bytes at the start of dynamic shared memory, before the local arguments'
    depends_on: Sequence[internals.Event]


class Program(Handle, ABC):
    stale_code = "INVALID_PROGRAM"

    def __init__(self, context: Context, devices: list[Device]) -> None:
        self.context = context
        self.devices = devices
        self.published: set[int] = set()  # the addresses of globals that the client was given
        self.status = "NONE"
        self.binary_type = "NONE"
        self.options = ""
        self.log = ""
        super().__init__(context)

    def build(self, devices: list[Device], options: str, binary_type: str) -> None:
        for device in devices:
            self.check_member(device)
        self.options = options
        try:
            self._build(devices)
        except (CompileError, ValueError) as error:
            self.status, self.binary_type, self.log = "ERROR", "NONE", str(error)
            raise Refusal("PROGRAM_BUILD_FAILURE", self.log) from None
        self.status, self.binary_type = "SUCCESS", binary_type

    def check_member(self, device: Device) -> None:
        if device not in self.devices:
            raise Refusal("INVALID_DEVICE", f"the program is not for {device.core.selector}")

    def check_context(self, context: Context) -> None:
        if context is not self.context:
            raise Refusal("INVALID_CONTEXT", "the program belongs to another context")

    def check_built(self, device: Device | None = None) -> None:
        if self.binary_type != "EXECUTABLE":
            raise Refusal("INVALID_PROGRAM_EXECUTABLE", "the program has not been built")
        if device is not None and not self.is_built_for(device):
            raise Refusal("INVALID_DEVICE", f"the program is not built for {device.core.selector}")

    def dispose(self) -> None:
        for address in self.published:
            del self.context.by_base[address]

    @abstractmethod
    def _build(self, devices: list[Device]) -> None: ...

    @abstractmethod
    def is_built_for(self, device: Device) -> bool: ...

    @abstractmethod
    def linked_with(self, others: Sequence[Program]) -> Program: ...

    @abstractmethod
    def specialise(self, constants: Mapping[int, bytes]) -> None: ...

    @abstractmethod
    def intermediate_code(self) -> bytes: ...

    @abstractmethod
    def binary(self, device: Device) -> bytes: ...

    @abstractmethod
    def kernel_names(self) -> list[str]: ...

    @abstractmethod
    def kernel(self, name: str) -> Kernel: ...

    @abstractmethod
    def variable(self, name: str, device: Device) -> internals.Array: ...


class Kernel(Handle, ABC):
    stale_code = "INVALID_KERNEL"
    group_size: tuple[int, int, int] | None = None  # these two if it requires them
    sub_group_size: int | None = None

    def __init__(self, program: Program, name: str, parameter_count: int) -> None:
        self.program = program
        self.name = name
        self.parameter_count = parameter_count
        self.indirect_reasons: set[str] = set()  # beyond what its parameters' types show
        self.arguments: dict[int, Argument] = {}  # where the interface sets them one by one
        super().__init__(program)

    @abstractmethod
    def on(self, device: Device) -> internals.Kernel: ...

    @abstractmethod
    def launch(self, queue: Queue, launch: Launch) -> internals.Event: ...

    def max_group_size(self, device: Device) -> int:
        function = internals.function(self.on(device), device.core)
        return min(function.max_block_size, device.core.max_block_size)

    def static_local_bytes(self, device: Device) -> int:
        return internals.function(self.on(device), device.core).static_shared

    def suggested_group(self, device: Device, items: list[int], shared: int) -> list[int]:
        """Each side divides the range."""
        if self.group_size:
            return list(self.group_size[: len(items)])
        budget = self.on(device).best_block_size(shared)[1]
        group = []
        for total, limit in zip(items, device.info.max_block, strict=False):
            sizes = range(min(total, limit, budget), 0, -1)
            group.append(next(size for size in sizes if not total % size))
            budget //= group[-1]
        return group

    def check_index(self, index: int) -> None:
        if index >= self.parameter_count:
            raise Refusal(
                "INVALID_KERNEL_ARGUMENT_INDEX",
                f"{self.name} has {self.parameter_count} parameters, so none is {index}",
            )

    def check_local_bytes(self, device: Device, shared: int) -> None:
        room = device.core.max_shared_memory - self.static_local_bytes(device)
        if shared > room:
            raise Refusal("OUT_OF_RESOURCES", f"{shared:,} bytes of local memory exceed {room:,}")


def groups_in(items: list[int], group: list[int]) -> list[int]:
    if any(not size or total % size for total, size in zip(items, group, strict=True)):
        raise Refusal("INVALID_WORK_GROUP_SIZE", f"groups of {group} do not tile {items}")
    return [total // size for total, size in zip(items, group, strict=True)]
