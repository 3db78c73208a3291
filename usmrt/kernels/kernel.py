"""One `__global__` function of a program."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from ..device import Device
from ..errors import ArgumentError, DeviceError
from ..memory.space import Owner
from ..support.dtypes import brief
from ..support.handles import refuse_pickling
from . import occupancy
from .occupancy import Shared
from .plan import Plan, checked_count

if TYPE_CHECKING:
    from ..signature import KernelInfo, Param


class Attributes(NamedTuple):
    """What a kernel takes on its device. A figure that the device does not give is 0."""

    registers: int
    local_bytes: int
    static_shared_bytes: int
    max_block_size: int


class Kernel:
    """Holds no arguments, so threads can share it."""

    __weakref__: Any

    _owner: Owner
    _info: KernelInfo
    _device: Device
    _plans: dict[Device, Plan]
    _latest: Plan | None
    _make_plan: Callable[[Device], Plan] | None

    def __init__(
        self, owner: Owner, info: KernelInfo, device: Device, make_plan: Callable[[Device], Plan]
    ) -> None:
        self._owner = owner
        self._info = info
        self._device = device
        self._plans = {}
        self._latest = None
        self._make_plan = make_plan
        self._plan(device)

    @property
    def name(self) -> str:
        return self._info.name

    @property
    def params(self) -> tuple[Param, ...]:
        return self._info.params

    @property
    def execution(self) -> str:
        """How the device runs the kernel, and why. Empty where there is only one way."""
        return self._plan(self._device).module.image.notes.get(self.name, "")

    @property
    def attributes(self) -> Attributes:
        plan = self._plan(self._device)
        function = plan.function
        return Attributes(
            function.registers, function.local_bytes, function.static_shared, plan.max_block_size
        )

    def occupancy(self, block: Any, shared: Shared = 0) -> int:
        """How many such blocks one compute unit holds at once; 0 if none fits."""
        size, nbytes = _block_and_shared(block, shared)
        return self._plan(self._device).resident_blocks(size, nbytes)

    def max_cooperative_blocks(self, block: Any, shared: Shared = 0) -> int:
        """The most such blocks that a launch with `cooperative=True` may have."""
        size, nbytes = _block_and_shared(block, shared)
        return self._plan(self._device).cooperative_blocks(size, nbytes)

    def best_block_size(self, shared: Shared = 0, limit: int | None = None) -> tuple[int, int]:
        """The smallest grid that fills the device, and the block with most resident threads.

        `shared` is bytes of dynamic shared memory, or a function of the block size.
        """
        plan = self._plan(self._device)
        return occupancy.best_block_size(plan, shared, limit)

    def __copy__(self) -> Kernel:
        return self

    def __deepcopy__(self, memo: Any) -> Kernel:
        return self

    def __reduce__(self) -> Any:
        refuse_pickling(self, "send its source, and compile that there")

    def __repr__(self) -> str:
        params = ", ".join(f"{param.type_name} {param.name}" for param in self.params)
        return f"<usmrt.Kernel {self.name}({params})>"

    def _plan(self, device: Device) -> Plan:
        """Compiles for a device on its first use, so the caller is outside the section."""
        plan: Plan | None = self._latest
        self._owner.space.timeline.check_open()
        if plan is not None and plan.device is device:
            return plan
        make_plan = self._make_plan
        if make_plan is None:
            raise DeviceError(f"the program of {self.name} is closed")
        plan = self._plans.get(device)
        if plan is None:
            plan = make_plan(device)
        if self._make_plan is not None:
            self._plans[device] = self._latest = plan
        return plan


def _block_and_shared(block: Any, shared: Any) -> tuple[Any, Any]:
    extents = block if isinstance(block, (tuple, list)) else (block,)
    size = math.prod([checked_count("block", extent, 1) for extent in extents])
    return size, occupancy.shared_bytes(shared, size)


def plan_for(kernel: Any, owner: Owner, device: Device) -> Plan:
    known: Kernel
    if not isinstance(kernel, Kernel):
        raise ArgumentError(f"expected a kernel, such as program['name'], not {brief(kernel)}")
    known = kernel
    if known._owner is not owner:
        raise ArgumentError(f"{known.name} was compiled in another context")
    return known._plan(device)


def plan_on(kernel: Kernel, device: Device) -> Plan:
    return kernel._plan(device)


def close_kernel(kernel: Kernel) -> None:
    kernel._make_plan = kernel._latest = None
    kernel._plans = {}
