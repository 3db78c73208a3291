"""Launches a kernel from SPIR-V: its ND-range becomes one grid of blocks, or several."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ....compiler import spirv
from ....signature import Param
from .. import internals
from ..spec import Refusal
from .code import Kernel, Launch, Program, groups_in
from .platform import Device
from .queue import Queue

_FREE_GROUP_SIZE = 256  # for a kernel that cannot tell
_MOST_GROUPS = 2**32 - 1
_MOST_GRIDS = 1 << 16
_MOST_LAYOUTS = 64  # that a kernel remembers


class Compiled:
    """One kernel for one device."""

    def __init__(self, device: Device, program: internals.Program, name: str) -> None:
        self.typed = program[name]
        self.untyped = program[spirv.untyped_name(name)]
        self.max_threads = internals.function(self.typed, device.core).max_block_size
        self.params = self.typed.params[:-1]  # the last is the range
        self.pointers = [
            (index, offset)
            for index, param in enumerate(self.params)
            for offset in ([0] if param.is_pointer else [f.offset for f in param.pointer_fields])
        ]


class _Layout(NamedTuple):
    """How one ND-range runs."""

    compiled: Compiled
    block: tuple[int, ...]
    grids: list[tuple[tuple[int, ...], bytes]]  # each with the kernel's last argument


class SpirvKernel(Kernel):
    """The front end has found what it reaches, so it ignores a client's hints about that."""

    def __init__(
        self,
        program: Program,
        entry_point: spirv.EntryPoint,
        compile_for: Callable[[Device, int], Compiled],
        first_device: Device,
    ) -> None:
        self.group_size = entry_point.group_size
        self.sub_group_size = entry_point.sub_group_size
        self._sees_groups = entry_point.sees_groups
        self._compile_for = compile_for
        self._compiled = {first_device: compile_for(first_device, 0)}
        params = self._compiled[first_device].params
        self._kinds = [(each.type_name == spirv.LOCAL, each.dtype.itemsize) for each in params]
        self._bounded: dict[Device, Compiled] = {}
        self._layouts: dict[object, _Layout] = {}
        super().__init__(program, entry_point.name, len(entry_point.params))

    def on(self, device: Device) -> internals.Kernel:
        return self._for(device, 1).typed

    def launch(self, queue: Queue, launch: Launch) -> internals.Event:
        if not all(launch.items):
            return queue.marker(launch.depends_on)
        data, shared = self._argument_bytes(launch)
        group = launch.group and tuple(launch.group)
        key = (queue.device, shared, group, *launch.items, *launch.offsets)
        if (layout := self._layouts.get(key)) is None:
            if len(self._layouts) >= _MOST_LAYOUTS:
                self._layouts.clear()
            layout = self._layouts[key] = self._new_layout(queue.device, launch, shared)
        compiled, block, grids = layout
        kernel = compiled.typed if self._are_known(compiled, data) else compiled.untyped
        values = list(map(_value, kernel.params, data))
        depends_on = launch.depends_on
        for grid, extent in grids:
            outcome = queue.core.launch(
                kernel, grid, block, *values, extent, shared=shared, depends_on=depends_on
            )
            depends_on = [internals.queued(outcome)]
        return depends_on[0]

    def _new_layout(self, device: Device, launch: Launch, shared: int) -> _Layout:
        self.check_local_bytes(device, shared)
        dimensions = len(launch.items)
        padding = [1] * (3 - dimensions)
        items, offsets = launch.items + padding, launch.offsets + [0] * len(padding)
        block, groups = self._shape(device, items, launch.group and launch.group + padding, shared)
        grids = [
            (grid, spirv.RANGE.pack(*offsets, *items, *groups, *first, dimensions))
            for first, grid in _grids(device, block, groups)
        ]
        return _Layout(self._for(device, math.prod(block)), tuple(block), grids)

    def _for(self, device: Device, threads: int) -> Compiled:
        """SYCL programs trust the device's limit, which a kernel with many registers is below."""
        if device not in self._compiled:
            self._compiled[device] = self._compile_for(device, 0)
        limit = device.info.max_block_size
        if not self._compiled[device].max_threads < threads <= limit:
            return self._compiled[device]
        if device not in self._bounded:
            self._bounded[device] = self._compile_for(device, limit)
        return self._bounded[device]

    def _argument_bytes(self, launch: Launch) -> tuple[list[bytes], int]:
        """Each parameter's, and the size of dynamic shared memory."""
        data, shared = [], launch.shared
        for index, (is_local, size) in enumerate(self._kinds):
            if index not in launch.arguments:
                raise Refusal("INVALID_KERNEL_ARGS", f"parameter {index} has no argument")
            kind, given = launch.arguments[index]
            if (kind == "LOCAL") != is_local:
                raise Refusal("INVALID_VALUE", f"parameter {index} cannot take a {kind} argument")
            if not isinstance(given, bytes):
                if kind == "LOCAL":
                    # The size of an array is a multiple of its alignment, which is up to 128.
                    offset = shared + -shared % max(min(given & -given, 128), spirv.LOCAL_ALIGNMENT)
                    shared, given = offset + given, offset % 2**32
                given = given.to_bytes(4 if kind == "LOCAL" else 8, "little")
            if len(given) != size:
                reason = f"parameter {index} has {size} bytes, not {len(given)}"
                raise Refusal("INVALID_KERNEL_ARGUMENT_SIZE", reason)
            data.append(given)
        return data, shared

    def _shape(
        self, device: Device, items: list[int], group: list[int] | None, shared: int
    ) -> tuple[list[int], list[int]]:
        """The block, and the number of blocks."""
        if group and self.group_size and tuple(group) != self.group_size:
            reason = f"the kernel requires groups of {list(self.group_size)}, not {group}"
            raise Refusal("INVALID_WORK_GROUP_SIZE", reason)
        if group or self._sees_groups:
            block = group or self.suggested_group(device, items, shared)
            return block, groups_in(items, block)
        budget, block = _FREE_GROUP_SIZE, []
        for total, limit in zip(items, device.info.max_block, strict=True):
            block.append(min(1 << (total - 1).bit_length(), budget, limit))
            budget //= block[-1]
        return block, [-(-total // size) for total, size in zip(items, block, strict=True)]

    def _are_known(self, compiled: Compiled, data: list[bytes]) -> bool:
        """A pointer that is in no allocation may be unused, or may be offset back into any."""
        find = self.program.context.find
        for index, offset in compiled.pointers:
            address = int.from_bytes(data[index][offset : offset + 8], "little")
            if address and find(address) is None:
                return False
        return True


def _value(param: Param, data: bytes) -> Any:
    if param.dtype.kind == "u":
        return int.from_bytes(data, "little")
    return np.frombuffer(data, param.dtype)[0] if param.pointer_fields else data


def _grids(
    device: Device, block: list[int], groups: list[int]
) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The first group of each, and its size."""
    info = device.info
    limits = [
        min(most, info.max_grid_threads // size)
        for most, size in zip(info.max_grid, block, strict=True)
    ]
    if all(map(int.__le__, groups, limits)):
        return [((0, 0, 0), tuple(groups))]
    starts = [range(0, count, limit) for count, limit in zip(groups, limits, strict=True)]
    if max(groups) > _MOST_GROUPS or math.prod(map(len, starts)) > _MOST_GRIDS:
        reason = f"{groups} groups are over {_MOST_GROUPS:,} on a side, or {_MOST_GRIDS:,} grids"
        raise Refusal("INVALID_WORK_GROUP_SIZE", reason)
    return [
        (first, tuple(min(groups[axis] - first[axis], limits[axis]) for axis in range(3)))
        for first in itertools.product(*starts)
    ]
