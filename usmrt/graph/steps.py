"""What a graph remembers of each captured command. A step never changes: an update replaces it."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..adapter import Dim3, Launch
from ..arrays.array import Array
from ..arrays.region import Region
from ..device import Device
from ..errors import LaunchError
from ..kernels.arguments import Bound
from ..kernels.kernel import Kernel
from ..kernels.plan import Plan
from ..scheduler import Work

Edges = list[tuple[int, ...]]
"""For each step, the earlier ones that it follows."""


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """A launch, in the user's terms as well, so that it can be changed or moved."""

    kernel: Kernel
    plan: Plan
    shape: tuple[Dim3, Dim3, int]
    args: tuple[Any, ...]
    indirect: Any


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    work: Work  # on the capturing device
    after: tuple[int, ...] = ()
    any_order: bool = False
    call: Call | None = None
    inner: Flat | None = None  # a nested graph

    def work_on(self, device: Device) -> Work:
        call, work = self.call, self.work
        if call is None or device is call.plan.device:
            return work
        plan = call.kernel._plan(device)
        if plan.params != call.plan.params:
            raise LaunchError(f"{plan.name} has other parameters on {device.selector}")
        [data] = (command.arguments for command in work.commands if isinstance(command, Launch))
        uses = [use for use in work.uses if use not in call.plan.implicit_uses]
        return Bound(data, uses, work.allocations).work(plan, *plan.checked_shape(*call.shape))

    @property
    def label(self) -> str:
        if self.call is not None:
            return self.call.plan.name
        if self.inner is not None:
            return f"graph of {len(self.inner.steps)} nodes"
        if self.work.task is not None:
            return "host task"
        return type(self.work.commands[0]).__name__.lower() if self.work.commands else "barrier"


@dataclass(frozen=True, slots=True, eq=False)
class Flat:
    """Steps with every nested graph spelled out."""

    steps: list[Step]
    edges: Edges
    positions: list[int]  # where each of the original steps ends


def flatten(steps: Sequence[Step], edges: Edges) -> Flat:
    flat = Flat([], [], [])
    for step, before in zip(steps, edges, strict=True):
        before = tuple(flat.positions[index] for index in before)
        if step.inner is not None and step.inner.steps:
            first = len(flat.steps)
            flat.steps.extend(step.inner.steps)
            flat.edges.extend(
                tuple(first + i for i in inner) or before for inner in step.inner.edges
            )
            followed = {first + i for inner in step.inner.edges for i in inner}
            before = tuple(i for i in range(first, len(flat.steps)) if i not in followed)
        flat.positions.append(len(flat.steps))
        flat.steps.append(step if step.inner is None else Step(Work()))
        flat.edges.append(before)
    return flat


def remembered(call: Call) -> Call:
    """The call as a graph keeps it."""
    return Call(call.kernel, call.plan, call.shape, _snapshot(call.args), _snapshot(call.indirect))


def rooted(work: Work) -> Work:
    work.allocations = tuple(allocation.root for allocation in work.allocations)
    return work


def _snapshot(value: Any) -> Any:
    """An argument that later changes cannot reach, and that holds memory but not a loan of it."""
    if isinstance(value, Array):
        old = value._region
        if old.allocation.root is old.allocation:
            return value
        root = old.allocation.root
        return Array(Region(root, old.address, old.shape, old.strides, old.dtype, old.nbytes))
    if isinstance(value, (list, tuple, set)):
        return tuple(map(_snapshot, value))
    if isinstance(value, dict):
        return {name: _snapshot(field) for name, field in value.items()}
    return value if isinstance(value, (int, float)) else copy.copy(value)
