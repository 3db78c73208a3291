"""Checks a launch's arguments against its signature, packs them, and finds what they reach.

accelerator/arguments.c repeats the common cases; keep the two in step.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..adapter import Dim3, Launch
from ..arrays.region import HasRegion, Region
from ..arrays.values import Mismatch, Pointees, encode, encode_bfloat16
from ..errors import ArgumentError, PointerError
from ..memory.block import Allocation, Use, whole
from ..runtime import Runtime
from ..scheduler import Work
from ..support.dtypes import DType, brief, pointer_offsets, same_layout, uniform_scalar
from .plan import Plan

if TYPE_CHECKING:
    from ..signature import Param, PointerField

_MAX_ACCEPTED = 8


@dataclass(slots=True, eq=False)
class Bound:
    """One launch's arguments, packed."""

    data: bytes
    uses: Sequence[Use]
    allocations: Sequence[Allocation]

    def work(self, plan: Plan, grid: Dim3, block: Dim3, shared: int) -> Work:
        launch = Launch(
            plan.name, plan.function.handle, grid, block, shared, self.data, plan.offsets
        )
        return Work(
            commands=(*plan.before, launch, *plan.after),
            uses=(*self.uses, *plan.implicit_uses),
            kernels=1,
            allocations=self.allocations,
        )


def bind(runtime: Runtime, plan: Plan, args: Sequence[Any], indirect: Any) -> Bound:
    """Needs the lock."""
    if len(args) != len(plan.params):
        wanted = ", ".join(f"{param.type_name} {param.name}" for param in plan.params)
        problem = f"{plan.name}({wanted}) takes {len(plan.params)} arguments, not {len(args)}"
        if len(args) < len(plan.params):
            problem += f": {plan.params[len(args)].name!r} is missing"
        raise ArgumentError(problem)
    binder = _Binder(runtime, plan)
    for index, value in enumerate(args):
        try:
            binder.add(index, value)
        except (Mismatch, PointerError) as problem:
            param = plan.params[index]
            error = ArgumentError if isinstance(problem, Mismatch) else PointerError
            raise error(
                f"parameter {param.name!r} ({param.type_name}) of {plan.name} cannot take "
                f"{brief(value)}: {problem}"
            ) from None
    binder.add_indirect(indirect)
    runtime.review(binder.uses, plan.device, plan.name)
    return Bound(bytes(binder.data), binder.uses, binder.allocations)


class _Binder:
    def __init__(self, runtime: Runtime, plan: Plan) -> None:
        self.runtime = runtime
        self.plan = plan
        self.data = bytearray(plan.size)
        self.uses: list[Use] = []
        self.allocations: list[Allocation] = []
        self.is_indirect = plan.is_indirect

    def add(self, index: int, value: Any) -> None:
        param = self.plan.params[index]
        pointees: Pointees = {}
        if param.is_bfloat16 and not param.is_pointer:
            data = encode_bfloat16(value)
        else:
            data = encode(value, param.dtype, pointees)
        offset = self.plan.offsets[index]
        self.data[offset : offset + len(data)] = data
        if param.is_pointer:
            address = int.from_bytes(data, sys.byteorder)
            self._reach(pointees.get(0), address, self.plan.mode_of(param.is_const))
            if isinstance(value, HasRegion):
                self._check_dtype(index, value._region.dtype)
            if address % param.pointee_alignment:
                raise Mismatch(f"{address:#x} is not aligned to {param.pointee_alignment} bytes")
        for field in param.pointer_fields if not param.is_pointer else ():
            address = int.from_bytes(data[field.offset : field.offset + 8], sys.byteorder)
            try:
                mode = self.plan.mode_of(field.is_const)
                self._reach(pointees.get(field.offset), address, mode, may_be_an_end=True)
            except PointerError as error:
                raise PointerError(f"in field {field.path!r}, {error}") from None
            if isinstance(pointee := pointees.get(field.offset), Region):
                self._check_pointee(field, pointee.dtype, f"in field {field.path!r}, ")

    def add_indirect(self, indirect: Any) -> None:
        mode = self.plan.write_mode
        if indirect is True or (indirect is None and self.is_indirect):
            self.uses.append(whole(self.runtime.history.everything, mode))
        elif indirect is not None and indirect is not False:
            arrays = indirect if isinstance(indirect, (list, tuple, set)) else [indirect]
            for array in arrays:
                if not isinstance(array, HasRegion):
                    raise ArgumentError(f"indirect takes True or arrays, not {brief(array)}")
                self._reach(array._region, array._region.address, mode)

    def _reach(
        self,
        pointee: Region | Allocation | None,
        address: int,
        mode: int,
        may_be_an_end: bool = False,
    ) -> None:
        """A slice stands for its own bytes, an address for its whole allocation."""
        if isinstance(pointee, Region):
            if pointee.runtime is not self.runtime:
                raise PointerError("it belongs to another context")
            use = pointee.use(mode)
            if pointee.nbytes:
                self.uses.append(use)
            self.allocations.append(pointee.allocation)
        elif address:
            heap = self.runtime.heap
            block = heap.find(address) or (heap.find(address - 1) if may_be_an_end else None)
            if block is None:
                raise PointerError(f"{address:#x} is in no live allocation of this context")
            self.uses.append(whole(block, mode))
            if owner := block.owner and block.owner():
                self.allocations.append(owner)

    def _check_dtype(self, index: int, dtype: DType) -> None:
        param, accepted = self.plan.params[index], self.plan.accepted[index]
        if any(dtype is known for known in accepted):
            return
        self._check_pointee(param, dtype)
        if not _hides_pointers(param, dtype):
            accepted[:] = [dtype, *accepted[: _MAX_ACCEPTED - 1]]

    def _check_pointee(self, pointer: Param | PointerField, dtype: DType, where: str = "") -> None:
        if not _may_point_to(pointer, dtype):
            raise Mismatch(
                f"{where}its dtype is {dtype}, not {pointer.pointee}; convert the data, or "
                "reinterpret the bytes with .view(dtype)"
            )
        if _hides_pointers(pointer, dtype):
            self.is_indirect = True


def _hides_pointers(param: Param | PointerField, dtype: DType) -> bool:
    """Whether the kernel takes the array's addresses as integers."""
    return bool(pointer_offsets(dtype)) and not param.is_indirect


def _may_point_to(param: Param | PointerField, dtype: DType) -> bool:
    pointee = param.pointee
    if pointee is None or same_layout(pointee, dtype) or same_layout(pointee.base, dtype):
        return True
    if param.is_bfloat16:
        return dtype.name == "bfloat16"
    if pointee.kind == "V" and pointee.base.names is None and pointee.subdtype is None:
        return dtype.itemsize in (1, pointee.itemsize)  # opaque, so only its size is known
    if pointee.itemsize == 1 and dtype.itemsize == 1:
        return (
            dtype.kind == "S" or _is_plain_char(param) or (dtype.kind, pointee.kind) == ("b", "u")
        )
    scalar = uniform_scalar(pointee)
    if scalar is not None and dtype.kind == "c":  # complex64 is two floats
        return scalar.kind == "f" and scalar.itemsize * 2 == dtype.itemsize == pointee.itemsize
    return scalar is not None and scalar == dtype


def _is_plain_char(param: Param | PointerField) -> bool:
    """Plain char is how C spells a byte of either sign."""
    words = param.type_name.replace("*", " ").split()
    return "char" in words and not {"signed", "unsigned"} & set(words)
