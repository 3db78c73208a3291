"""All that launches of one kernel on one device have in common, worked out once."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, Final, final

from ..adapter import AtomicsNeed, Function
from ..arrays.elements import BFLOAT16, INTEGER, Element, element_of
from ..arrays.region import Region
from ..device import Device, index_of, info_of
from ..errors import LaunchError, SharedMemoryError
from ..memory.chunk import Use, whole
from ..memory.ledger import ATOMIC, FRAGILE, NEEDS_COARSE_GRAIN, NEVER_POLLS, READ, WRITE
from ..memory.space import Owner
from ..streams.driver import Command, KernelCall, linear_copy
from ..support.dtypes import bfloat16_bits, brief
from ..support.raw import small
from .module import Module

if TYPE_CHECKING:
    from ..signature import KernelInfo, Param, PointerField

_HUGE: Final = 2**40  # stands for any larger extent, so that none overflows


@final
class Pointer:
    """A pointer among a kernel's arguments: a parameter, or a field of one."""

    declared: Any  # its Param or PointerField
    offset: int  # in the packed arguments
    mode: int
    alignment: int
    is_image: bool
    is_code: bool
    accepted: list[Element]  # the dtypes of arrays that need no second look
    usual: Element | None  # the last of them to be given

    def __init__(self, declared: Param | PointerField, offset: int, modes: tuple[int, int]) -> None:
        self.declared = declared
        self.offset = offset
        self.mode = modes[declared.is_const]
        self.is_image = declared.role == "image"
        self.is_code = declared.role == "code"
        self.alignment = getattr(declared, "pointee_alignment", 1)
        self.accepted = []
        self.usual = None


@final
class Slot:
    """One parameter's place in the packed arguments."""

    param: Param
    offset: int
    element: Element
    pointer: Pointer | None
    fields: list[Pointer]

    def __init__(self, param: Param, offset: int, modes: tuple[int, int]) -> None:
        """`modes` are those of a pointer, and of a pointer to const."""
        self.param = param
        self.offset = offset
        self.element = element_of(param.dtype)
        self.pointer = Pointer(param, offset, modes) if param.is_pointer else None
        self.fields = []
        if not param.is_pointer:
            for field in param.pointer_fields:
                self.fields.append(Pointer(field, offset + field.offset, modes))
            if self.element.form == INTEGER or self.element.form == BFLOAT16:
                self.element = Element(bfloat16_bits if param.is_bfloat16 else param.dtype)
                self.element.is_parameter = True


@final
class Plan:
    name: str
    params: tuple[Param, ...]
    owner: Owner
    module: Module
    device: Device
    place: tuple[int, int]  # the device, as DLPack names it
    function: Function
    slots: list[Slot]
    offsets: tuple[int, ...]
    size: int
    write_mode: int
    is_indirect: bool
    is_cooperative: bool
    implicit_uses: list[Use]  # of the globals
    before: list[Command]  # these two surround each launch
    after: list[Command]
    max_shared: int
    max_block_size: int
    best_blocks: dict[Any, int]  # for `parallel_for`, by its `shared`
    range_blocks: dict[Any, tuple[int, ...]]  # and by its range, where that matters
    range_shapes: dict[Any, Any]  # the grid, block and shared bytes, by what parallel_for was given
    _handle: int
    _may_poll: Any  # the function's, until it has been asked
    _info: KernelInfo
    _homes: dict[str, Module]
    _checks_grid: bool
    _cooperative: Plan | None
    _max_block: tuple[int, int, int]
    _max_grid: tuple[int, int, int]
    _max_grid_threads: int
    _plain_block: int  # extents up to these fit any axis, which saves looking at each
    _plain_grid: int

    def __init__(self, info: KernelInfo, module: Module, homes: dict[str, Module]) -> None:
        """`homes` gives each of the program's globals the module whose copy all kernels share."""
        self.name = info.name
        self.params = info.params
        self.owner = module.owner
        self.module = module
        self.device = module.device
        self.function = module.function(info.name)
        self._may_poll = self.function.may_poll
        self.write_mode = self._write_mode(info)
        # Check mode reports a write through const, so there it need not be expected.
        expects_writes = info.may_write_const and not self.owner.space.check
        modes = (self.write_mode, self.write_mode if expects_writes else READ)
        self._info = info
        self._homes = homes
        self._checks_grid = info.syncs_grid
        self._cooperative = None
        self.is_cooperative = False
        self.slots = []
        self.size = 0
        for param in info.params:
            self.size += -self.size % param.alignment
            self.slots.append(Slot(param, self.size, modes))
            self.size += param.dtype.itemsize
        self.offsets = tuple([slot.offset for slot in self.slots])
        self.is_indirect = (
            info.has_hidden_pointers
            or any(param.is_indirect for param in info.params)
            or any([home.variable_info[name].holds_pointer for name, home in homes.items()])
        )
        self.implicit_uses = []
        self.before = []
        self.after = []
        for name in info.variables:
            if name in homes and name in module.variables:
                self._use_variable(name, homes[name])
        limits = info_of(self.device)
        self.max_shared = limits.max_shared_memory - self.function.static_shared
        self.max_block_size = min(limits.max_block_size, self.function.max_block_size)
        self.best_blocks = {}
        self.range_blocks = {}
        self.range_shapes = {}
        self.place = (limits.dlpack_device_type, index_of(self.device) * limits.is_gpu)
        self._handle = self.function.handle
        self._max_block = limits.max_block
        self._max_grid = limits.max_grid
        self._max_grid_threads = min(limits.max_grid_threads, 2**63 - 1)
        self._plain_block = min(limits.max_block)
        self._plain_grid = min(*limits.max_grid, limits.max_grid_threads // self.max_block_size)

    def new_call(self, grid: Any, block: Any, shared: Any) -> KernelCall:
        """A launch of this shape, if the device can run one. It has no arguments yet."""
        call: KernelCall = KernelCall.__new__(KernelCall)
        call.name = self.name
        call.function = self._handle
        call.offsets = self.offsets
        call.x, call.block_x, call.shared = small(grid), small(block), small(shared)
        call.y = call.z = call.block_y = call.block_z = 1
        if not 0 < call.x < _HUGE:
            axes = _axes_of("grid", grid)
            call.x = capped_count("grid", axes[0], 1)
            call.y = capped_count("grid", axes[1], 1) if len(axes) > 1 else 1
            call.z = capped_count("grid", axes[2], 1) if len(axes) > 2 else 1
        if not 0 < call.block_x < _HUGE:
            axes = _axes_of("block", block)
            call.block_x = capped_count("block", axes[0], 1)
            call.block_y = capped_count("block", axes[1], 1) if len(axes) > 1 else 1
            call.block_z = capped_count("block", axes[2], 1) if len(axes) > 2 else 1
        if 1.0 * call.block_x * call.block_y * call.block_z > self.max_block_size:
            threads = math.prod(map(operator.index, _axes_of("block", block)))
            raise LaunchError(
                f"a block of {brief(threads)} threads is too large for {self.name} on "
                f"{self.device.selector}: the limit is {self.max_block_size}"
            )
        if call.x > self._plain_grid or call.block_x > self._plain_block:
            self._check_axis(0, call.x, call.block_x, grid)
        if call.y > self._plain_grid or call.block_y > self._plain_block:
            self._check_axis(1, call.y, call.block_y, grid)
        if call.z > self._plain_grid or call.block_z > self._plain_block:
            self._check_axis(2, call.z, call.block_z, grid)
        if call.shared:
            call.shared = capped_count("shared", shared, 0)
        if call.shared > self.max_shared:
            raise self.too_much_shared(operator.index(shared))
        if self._checks_grid:
            self._check_grid(call)
        return call

    def too_much_shared(self, dynamic: Any) -> Exception:
        static, most = self.function.static_shared, self.device.max_shared_memory
        if static > most:
            return SharedMemoryError(
                f"{self.name} declares {static} bytes of __shared__ memory, and a block on "
                f"{self.device.selector} can have {most}"
            )
        return SharedMemoryError(
            f"{brief(dynamic)} bytes of dynamic shared memory are too many for {self.name}: the "
            f"limit is {self.max_shared}, since a block on {self.device.selector} can have {most} "
            f"and it declares {static} as __shared__"
        )

    def as_cooperative(self) -> Plan:
        """The plan for this kernel's launches with `cooperative=True`."""
        twin: Plan | None = self._cooperative
        if twin is None:
            space = self.owner.space
            twin = Plan(self._info, self.module, self._homes)
            twin.is_cooperative = twin._checks_grid = True
            adapter = space.timeline.adapter
            twin._handle = adapter.cooperative_function(index_of(self.device), self._handle)
            # They take turns: two grids, each partly resident, would wait for ever.
            twin.implicit_uses.append(whole(space.whole_device, WRITE))
            self._cooperative = twin
        return twin

    def may_poll(self) -> bool:
        """Finding out may take reading all of the kernel's code."""
        answer = self._may_poll
        if callable(answer):
            answer = self._may_poll = answer()
        return bool(answer)

    def resident_blocks(self, block: Any, shared: Any) -> int:
        """On one compute unit."""
        if block > self.function.max_block_size or shared > self.max_shared:
            return 0
        adapter = self.owner.space.timeline.adapter
        return adapter.occupancy(index_of(self.device), self._handle, block, shared)

    def cooperative_blocks(self, block: Any, shared: Any) -> int:
        if not self.resident_blocks(block, shared):
            return 0
        adapter = self.owner.space.timeline.adapter
        return adapter.cooperative_blocks(index_of(self.device), self._handle, block, shared)

    def _write_mode(self, info: KernelInfo) -> int:
        if self.function.atomics_need:
            mode = WRITE | ATOMIC | FRAGILE
            if self.function.atomics_need == AtomicsNeed.COARSE_GRAIN:
                mode |= NEEDS_COARSE_GRAIN
            return mode if self.may_poll() else mode | NEVER_POLLS
        if info.uses_atomics and not info_of(self.device).atomics_survive_migration:
            return WRITE | ATOMIC
        return WRITE

    def _check_grid(self, call: KernelCall) -> None:
        if not self.is_cooperative:
            raise LaunchError(
                f"{self.name} synchronises its grid, so it needs q.launch(..., cooperative=True)"
            )
        block = call.block_x * call.block_y * call.block_z
        most = self.cooperative_blocks(block, call.shared)
        if 1.0 * call.x * call.y * call.z > most:
            raise LaunchError(
                f"a cooperative grid of {math.prod((call.x, call.y, call.z))} blocks of {block} "
                f"threads is too large for {self.name} on {self.device.selector}: "
                f"the limit is {most}"
            )

    def _check_axis(self, axis: int, blocks: int, threads: int, grid: Any) -> None:
        most: int = self._max_block[axis]
        if threads > most:
            raise LaunchError(f"block.{'xyz'[axis]} is {threads}, and the limit is {most}")
        most = self._max_grid[axis]
        most = min(most, self._max_grid_threads // threads)
        if blocks > most:
            given = brief(operator.index(_axes_of("grid", grid)[axis]))
            raise LaunchError(f"grid.{'xyz'[axis]} is {given}, and the limit is {most}")

    def _use_variable(self, name: str, home: Module) -> None:
        variable: Region = home.variables[name]
        is_constant = home.variable_info[name].is_constant
        self.implicit_uses.append(variable.use(READ if is_constant else WRITE))
        if self.module is not home:
            # A template instance is a module of its own, so it works on a copy of the globals.
            own: Region = self.module.variables[name]
            self.implicit_uses.append(own.use(WRITE))
            self.before.append(linear_copy(own.address, variable.address, own.nbytes, False))
            if not is_constant:
                self.after.append(linear_copy(variable.address, own.address, own.nbytes, False))


def checked_count(what: str, value: Any, least: int) -> Any:
    try:
        number = operator.index(value)
    except TypeError:
        raise LaunchError(f"{what} must be an integer, not {brief(value)}") from None
    if number < least:
        raise LaunchError(f"{what} must be at least {least}, not {brief(number)}")
    return number


def capped_count(what: str, value: Any, least: int) -> int:
    number = small(value)
    return min(number, _HUGE) if number >= least else min(checked_count(what, value, least), _HUGE)


def _axes_of(what: str, value: Any) -> tuple[Any, ...]:
    if not isinstance(value, (tuple, list)):
        return (value,)
    axes = tuple(value)
    if not 1 <= len(axes) <= 3:
        raise LaunchError(f"{what} has one to three dimensions, not {brief(value)}")
    return axes
