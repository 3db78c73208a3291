"""One `__global__` function of a program."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..device import Device
from ..errors import ArgumentError, DeviceError
from ..runtime import Runtime
from . import occupancy
from .occupancy import Shared
from .plan import Plan, checked_count

if TYPE_CHECKING:
    from ..signature import KernelInfo, Param


class Kernel:
    """Holds no arguments, so threads can share it."""

    __slots__ = ("_context", "_info", "_device", "_plans", "_make_plan", "__weakref__")

    def __init__(
        self, context: Any, info: KernelInfo, device: Device, make_plan: Callable[[Device], Plan]
    ) -> None:
        self._context = context
        self._info = info
        self._device = device
        self._plans: list[Plan | None] = [None] * len(context.devices)
        self._make_plan: Callable[[Device], Plan] | None = make_plan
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

    def occupancy(self, block: Any, shared: Shared = 0) -> int:
        """How many such blocks one compute unit holds at once; 0 if none fits."""
        extents = block if isinstance(block, (tuple, list)) else (block,)
        size = math.prod(checked_count("block", extent, least=1) for extent in extents)
        plan, nbytes = self._plan(self._device), occupancy.shared_bytes(shared, size)
        return occupancy.resident_blocks(self._runtime.adapter, plan, size, nbytes)

    def best_block_size(self, shared: Shared = 0, limit: int | None = None) -> tuple[int, int]:
        """The smallest grid that fills the device, and the block with most resident threads.

        `shared` is bytes of dynamic shared memory, or a function of the block size.
        """
        plan = self._plan(self._device)
        return occupancy.best_block_size(self._runtime.adapter, plan, shared, limit)

    def __repr__(self) -> str:
        params = ", ".join(f"{param.type_name} {param.name}" for param in self.params)
        return f"<usmrt.Kernel {self.name}({params})>"

    @property
    def _runtime(self) -> Runtime:
        runtime: Runtime = self._context._runtime
        return runtime

    def _plan(self, device: Device) -> Plan:
        """Compiles for a device on its first use, so the lock must not be held."""
        self._runtime.timeline.check_open()
        position = self._runtime.devices.index(device)
        plan, make_plan = self._plans[position], self._make_plan
        if plan is None:
            if make_plan is None:
                raise DeviceError(f"the program of {self.name} is closed")
            plan = self._plans[position] = make_plan(device)
        return plan

    def _close(self) -> None:
        self._make_plan = None
        self._plans = [None] * len(self._plans)


def plan_for(kernel: Any, context: Any, device: Device) -> Plan:
    if not isinstance(kernel, Kernel):
        raise ArgumentError(f"expected a kernel, such as program['name'], not {kernel!r}")
    if kernel._context is not context:
        raise ArgumentError(f"{kernel.name} was compiled in another context")
    return kernel._plan(device)
