"""A kernel's parameters: as the C++ declares them, and as a launch must pass them."""

from __future__ import annotations

import struct
from dataclasses import dataclass, replace

import numpy as np

from ...signature import Param, PointerField
from ...support.dtypes import DType, pointer
from .effects import Effects
from .executable import Executable
from .grammar import Storage
from .instructions import Instruction
from .refusals import Unserved
from .types import Type

LOCAL = "local"
"""The `type_name` of a pointer to local memory. It takes an offset into dynamic shared memory."""

LOCAL_ALIGNMENT = 16
"""What a runtime's offsets into local memory are multiples of."""

RANGE = struct.Struct("=3Q3Q3I3II4x")
"""`Range` in include/core.h: offsets, global sizes, groups, this launch's first, dimensions."""

_MOST_BYTES = 4096
_NUMBER_NAMES = {"int": "int", "float": "float", "bool": "uint"}


@dataclass(frozen=True)
class Selection:
    """What to compile as one module."""

    executable: Executable
    kernels: tuple[str, ...]
    has_variables: bool = True
    is_for_runtime: bool = False
    """Kernels then have readable names, take their arguments as bits, and end with a `RANGE`."""
    block_bound: int = 0  # threads that a block must be able to have


def check_sizes(params: list[Instruction]) -> None:
    total = RANGE.size + sum(value_type(param).size for param in params)
    if total > _MOST_BYTES:
        raise Unserved(f"its parameters take {total:,} bytes, and the limit is {_MOST_BYTES:,}")
    for layout in (param.type for param in params if param.type.spare_bits):
        raise Unserved(f"ints of {layout.width} bits are not served as parameters")


def value_type(param: Instruction) -> Type:
    return param.type.pointee if param.is_by_value else param.type


def struct_fields(layout: Type) -> list[tuple[int, int, Type | None]]:
    """Offset, size and type. Padding may hold a union's data, so it is kept, with no type."""
    fields: list[tuple[int, int, Type | None]] = []
    end = 0
    for offset, leaf in layout.leaves():
        if leaf.size and not (offset % leaf.size or layout.size % leaf.size):
            if offset > end:
                fields.append((end, offset - end, None))
            fields.append((offset, leaf.size, leaf))
            end = offset + leaf.size
    if end < layout.size or not fields:
        fields.append((end, max(layout.size - end, 1), None))
    return fields


def describe(index: int, param: Instruction, effects: Effects, as_bits: bool) -> Param:
    """With `as_bits`, only a pointer that the kernel follows is called one."""
    name, layout = f"arg{index}", value_type(param)

    def is_listed(offset: int) -> bool:
        is_used = (index, offset) in effects.read or (index, offset) in effects.written
        return not as_bits or (is_used and not effects.is_indirect)

    def is_const(offset: int) -> bool:
        return (index, offset) not in effects.written and not effects.is_indirect

    if not (param.is_by_value or layout.is_composite):
        if layout.storage == Storage.LOCAL:
            return Param(name, LOCAL, np.dtype(np.uint32), 4)
        if layout.kind == "pointer" and is_listed(0):
            spelling = "const void *" if is_const(0) else "void *"
            return Param(name, spelling, pointer, 8, is_pointer=True, is_const=is_const(0))
        dtype = np.dtype(f"u{layout.size}") if as_bits else _dtype(layout)
        return Param(name, dtype.name, dtype, layout.size)

    fields = struct_fields(layout)
    pointers = tuple(
        PointerField(f"at{offset}", offset, is_const(offset), is_indirect=False, type_name="void *")
        for offset, _, leaf in fields
        if leaf is not None and leaf.kind == "pointer" and is_listed(offset)
    )
    size = sum(field[1] for field in fields)
    if as_bits:
        dtype = _bits_around([field.offset for field in pointers], size)
    elif layout.kind == "vector":
        names = "xyzw" if layout.count <= 4 else [f"s{place:x}" for place in range(16)]
        dtype = _record([(names[at // leaf.size], at, leaf) for at, leaf in layout.leaves()], size)
    else:
        dtype = _record([(f"at{at}", at, leaf) for at, _, leaf in fields if leaf], size)
    alignment = max(leaf.size if leaf else 1 for _, _, leaf in fields)
    return Param(name, f"struct of {size} bytes", dtype, alignment, pointer_fields=pointers)


def range_param() -> Param:
    return Param("range", "range", np.dtype(f"V{RANGE.size}"), 8)


def without_pointers(param: Param) -> Param:
    if param.is_pointer:
        return Param(param.name, "uint64", np.dtype(np.uint64), 8)
    if param.pointer_fields:
        return replace(param, dtype=np.dtype(f"V{param.dtype.itemsize}"), pointer_fields=())
    return param


def _dtype(scalar: Type) -> DType:
    if scalar.kind == "pointer":
        return pointer
    return np.dtype(f"{_NUMBER_NAMES[scalar.kind]}{scalar.bits}")


def _record(fields: list[tuple[str, int, Type]], size: int) -> DType:
    return np.dtype(
        {
            "names": [name for name, _, _ in fields],
            "formats": [_dtype(leaf) for _, _, leaf in fields],
            "offsets": [offset for _, offset, _ in fields],
            "itemsize": size,
        }
    )


def _bits_around(pointers: list[int], size: int) -> DType:
    if not pointers:
        return np.dtype(f"V{size}")
    fields: list[tuple[str, DType]] = []
    end = 0
    for offset in (*pointers, size):
        if offset > end:
            fields.append((f"at{end}", np.dtype(f"V{offset - end}")))
        if offset < size:
            fields.append((f"at{offset}", pointer))
        end = offset + 8
    return np.dtype(fields)
