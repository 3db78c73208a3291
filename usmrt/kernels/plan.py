"""All that launches of one kernel on one device have in common, worked out once."""

from __future__ import annotations

import array
import operator
from typing import TYPE_CHECKING, Any

from ..adapter import Copy, Dim3
from ..errors import LaunchError
from ..memory.block import ATOMIC, READ, WRITE, Allocation, Use
from ..support.dtypes import brief
from .module import Module

if TYPE_CHECKING:
    from ..signature import KernelInfo, Param

# How accelerator/arguments.c converts an argument. OTHER sends the launch down the Python path.
_OTHER, _POINTER, _SIGNED, _UNSIGNED, _BOOL, _FLOAT = range(6)


class Plan:
    __slots__ = (
        "name", "params", "module", "device", "function", "max_shared", "offsets", "size",
        "write_mode", "is_indirect", "implicit_uses", "implicit_allocations", "before", "after",
        "best_blocks", "default_block", "table", "accepted",
    )  # fmt: skip

    def __init__(self, info: KernelInfo, module: Module, home: Module) -> None:
        """`home` is the program's first module, whose globals all its kernels share."""
        self.name = info.name
        self.params = info.params
        self.module = module
        self.device = module.device
        self.function = module.function(info.name)
        self.max_shared = self.device.max_shared_memory - self.function.static_shared
        self.offsets, self.size = _lay_out(info.params)
        self.write_mode = WRITE | ATOMIC * info.uses_atomics
        self.is_indirect = (
            info.has_hidden_pointers
            or any(param.is_indirect for param in info.params)
            or any(variable.holds_pointer for variable in home.variable_info.values())
        )
        self.implicit_uses: tuple[Use, ...] = ()
        self.implicit_allocations: tuple[Allocation, ...] = ()
        self.before: tuple[Copy, ...] = ()
        self.after: tuple[Copy, ...] = ()
        for name in info.variables:
            if name in home.variables:
                self._use_variable(name, home)
        self.best_blocks: dict[Any, int] = {}
        self.default_block = 0  # for `parallel_for` with no dynamic shared memory, once known
        self.table = None if self.before else self._native_table()
        self.accepted: tuple[list[Any], ...] = tuple(
            [] if p.is_pointer else [p.dtype.type] for p in info.params
        )
        """For each parameter, the dtypes or the scalar type that need no second look."""

    def mode_of(self, is_const: bool) -> int:
        return READ if is_const else self.write_mode

    def checked_shape(self, grid: Any, block: Any, shared: Any) -> tuple[Dim3, Dim3, int]:
        info = self.device._info
        blocks, threads = _dim3("grid", grid), _dim3("block", block)
        limit = min(info.max_block_size, self.function.max_block_size)
        if (count := threads[0] * threads[1] * threads[2]) > limit:
            raise LaunchError(
                f"a block of {brief(count)} threads is too large for {self.name} on "
                f"{self.device.selector}: the limit is {limit}"
            )
        for axis, name in enumerate("xyz"):
            for what, value, most in (
                ("block", threads[axis], info.max_block[axis]),
                (
                    "grid",
                    blocks[axis],
                    min(info.max_grid[axis], info.max_grid_threads // threads[axis]),
                ),
            ):
                if value > most:
                    raise LaunchError(f"{what}.{name} is {brief(value)}, and the limit is {most}")
        nbytes = checked_count("shared", shared)
        if nbytes > self.max_shared:
            raise LaunchError(
                f"{brief(nbytes)} bytes of dynamic shared memory are too many for {self.name}: "
                f"the limit is {self.max_shared}, of the device's {info.max_shared_memory}"
            )
        return blocks, threads, nbytes

    def _use_variable(self, name: str, home: Module) -> None:
        variable = home.variables[name]
        is_constant = home.variable_info[name].is_constant
        self.implicit_uses += (variable.use(READ if is_constant else WRITE),)
        self.implicit_allocations += (variable.allocation,)
        if self.module is not home:
            # A template instance is a module of its own, so it works on a copy of the globals.
            own = self.module.variables[name]
            self.implicit_uses += (own.use(WRITE),)
            self.before += (Copy(own.address, variable.address, variable.nbytes),)
            if not is_constant:
                self.after += (Copy(variable.address, own.address, variable.nbytes),)

    def _native_table(self) -> bytes:
        """The `PlanTable` of accelerator/launch.h."""
        info = self.device._info
        numbers = [
            self.function.handle,
            min(info.max_block_size, self.function.max_block_size),
            *info.max_block,
            *info.max_grid,
            info.max_grid_threads,
            max(self.max_shared, 0),
            self.write_mode,
            self.is_indirect,
            len(self.params),
        ]
        for param in self.params:
            mode = self.mode_of(param.is_const)
            numbers += [_conversion(param), param.dtype.itemsize, mode, param.pointee_alignment]
        return array.array("Q", numbers).tobytes()


def checked_count(what: str, value: Any, least: int = 0) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise LaunchError(f"{what} must be an integer, not {brief(value)}") from None
    if number < least:
        raise LaunchError(f"{what} must be at least {least}, not {brief(number)}")
    return number


def _dim3(what: str, value: Any) -> Dim3:
    extents = value if isinstance(value, (tuple, list)) else (value,)
    if not 1 <= len(extents) <= 3:
        raise LaunchError(f"{what} has one to three dimensions, not {brief(value)}")
    x, y, z, *_ = *(checked_count(what, extent, least=1) for extent in extents), 1, 1
    return x, y, z


def _lay_out(params: tuple[Param, ...]) -> tuple[tuple[int, ...], int]:
    offsets, size = [], 0
    for param in params:
        size += -size % param.alignment
        offsets.append(size)
        size += param.dtype.itemsize
    return tuple(offsets), size


def _conversion(param: Param) -> int:
    if param.is_pointer:
        return _POINTER
    if param.is_bfloat16:
        return _OTHER
    if param.dtype.kind == "f":
        return _FLOAT if param.dtype.itemsize in (4, 8) else _OTHER
    return {"i": _SIGNED, "u": _UNSIGNED, "b": _BOOL}.get(param.dtype.kind, _OTHER)
