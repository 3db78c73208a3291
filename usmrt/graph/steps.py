"""What a graph remembers of each captured command. A step never changes: an update replaces it."""

from __future__ import annotations

import copy
from typing import Any, final

from ..arrays.array import Array
from ..arrays.region import HasRegion, region_of
from ..device import Device
from ..errors import LaunchError
from ..kernels.arguments import add_globals
from ..kernels.kernel import Kernel, plan_on
from ..kernels.plan import Plan
from ..memory.chunk import Allocation, Use, new_use
from ..memory.work import Store, Work, new_work
from ..streams.driver import KernelCall, PatternFill

Edges = list[tuple[int, ...]]
"""For each step, the earlier ones that it follows."""


@final
class Call:
    """A launch, in the user's terms as well, so that it can be changed or moved."""

    kernel: Kernel
    plan: Plan
    launch: KernelCall
    args: tuple[Any, ...]
    indirect: Any

    def __init__(
        self, kernel: Kernel, plan: Plan, launch: KernelCall, args: tuple[Any, ...], indirect: Any
    ) -> None:
        self.kernel = kernel
        self.plan = plan
        self.launch = launch
        self.args = _snapshot(args)
        self.indirect = _snapshot(indirect)

    def in_same_manner(self, plan: Plan) -> Plan:
        return plan.as_cooperative() if self.plan.is_cooperative else plan

    def reshaped(self, plan: Plan, grid: Any, block: Any, shared: Any) -> KernelCall:
        """A launch of that plan. What is None stays as it is."""
        old = self.launch
        return plan.new_call(
            (old.x, old.y, old.z) if grid is None else grid,
            (old.block_x, old.block_y, old.block_z) if block is None else block,
            old.shared if shared is None else shared,
        )


@final
class Step:
    work: Work  # on the capturing device
    after: tuple[int, ...]
    any_order: bool
    call: Call | None
    inner: Flat | None  # a nested graph
    allocations: list[Allocation]

    def __init__(
        self, work: Work, after: tuple[int, ...], any_order: bool, call: Call | None
    ) -> None:
        use: Use
        store: Store
        self.work = work
        self.after = after
        self.any_order = any_order
        self.call = call
        self.inner = None
        self.allocations = []
        for at in range(len(work.uses)):
            use = work.uses[at]
            if use.allocation is not None:
                root = use.allocation.root()  # the memory, not a capture's loan of it
                self.allocations.append(root)
                if root is not use.allocation:
                    work.uses[at] = new_use(use.chunk, use.start, use.end, use.mode, root)
        for store in work.stores or ():
            self.allocations += store.kept()

    def work_on(self, device: Device) -> Work:
        call = self.call
        if call is None or device is call.plan.device:
            return self.work
        plan = call.in_same_manner(plan_on(call.kernel, device))
        if plan.params != call.plan.params:
            raise LaunchError(f"{plan.name} has other parameters on {device.selector}")
        launch = call.reshaped(plan, None, None, None)
        launch.arguments = call.launch.arguments
        own_uses = len(self.work.uses) - len(call.plan.implicit_uses)
        work = new_work([launch], self.work.uses[:own_uses])
        work.kernels = 1
        add_globals(work, plan)
        return work

    def label(self) -> str:
        if self.call is not None:
            return self.call.plan.name
        if self.inner is not None:
            return f"graph of {len(self.inner.steps)} nodes"
        if self.work.task is not None:
            return "host task"
        if not self.work.commands:
            return "barrier"
        return "fill" if isinstance(self.work.commands[0], PatternFill) else "copy"


@final
class Flat:
    """Steps with every nested graph spelled out."""

    steps: list[Step]
    edges: Edges
    positions: list[int]  # where each of the original steps ends

    def __init__(self, steps: list[Step], edges: Edges) -> None:
        step: Step
        self.steps = []
        self.edges = []
        self.positions = []
        for step, given in zip(steps, edges, strict=True):
            before = tuple([self.positions[index] for index in given])
            if step.inner is not None:
                before = self._add_nested(step.inner, before) if step.inner.steps else before
                step = Step(new_work([], []), (), False, None)
            self.positions.append(len(self.steps))
            self.steps.append(step)
            self.edges.append(before)

    def _add_nested(self, inner: Flat, before: tuple[int, ...]) -> tuple[int, ...]:
        """Gives the steps with which it ends."""
        first = len(self.steps)
        self.steps += inner.steps
        self.edges += [tuple([first + i for i in edges]) or before for edges in inner.edges]
        followed = {first + i for edges in inner.edges for i in edges}
        return tuple([i for i in range(first, len(self.steps)) if i not in followed])


def _snapshot(value: Any) -> Any:
    """An argument that later changes cannot reach, and that keeps memory but not a loan of it."""
    if isinstance(value, HasRegion):
        region = region_of(value)
        return value if region.allocation.root() is region.allocation else Array(region.rooted())
    if value is None or isinstance(value, (int, float)):
        return value
    if isinstance(value, tuple) and hasattr(value, "_make"):  # its names say which field is which
        return value._make([_snapshot(item) for item in value])
    if isinstance(value, (list, tuple, set)):
        return tuple([_snapshot(item) for item in value])
    if isinstance(value, dict):
        return {name: _snapshot(field) for name, field in value.items()}
    return value.__copy__() if hasattr(type(value), "__copy__") else copy.copy(value)
