"""Which arrays a pointer may be given."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..support.dtypes import (
    DType,
    complex_parts,
    is_bfloat16,
    pointer_offsets,
    same_layout,
    uniform_scalar,
)

if TYPE_CHECKING:
    from ..signature import Param, PointerField


def hides_pointers(param: Param | PointerField, dtype: DType) -> bool:
    """Whether the kernel takes the array's addresses as integers."""
    return bool(pointer_offsets(dtype)) and not param.is_indirect


def may_point_to(param: Param | PointerField, dtype: DType) -> bool:
    pointee = param.pointee
    if pointee is None or same_layout(pointee, dtype) or same_layout(pointee.base, dtype):
        return True
    if param.is_bfloat16:
        return is_bfloat16(dtype)
    if pointee.kind == "V" and pointee.base.names is None and pointee.subdtype is None:
        return dtype.itemsize in (1, pointee.itemsize)  # opaque, so only its size is known
    if pointee.itemsize == 1 and dtype.itemsize == 1:
        return (
            dtype.kind == "S" or _is_plain_char(param) or (dtype.kind, pointee.kind) == ("b", "u")
        )
    scalar = uniform_scalar(pointee)
    if scalar is not None and dtype.kind == "c":  # complex64 is two floats
        is_pair = scalar.kind == "f" and scalar.itemsize * 2 == dtype.itemsize == pointee.itemsize
        return is_pair and complex_parts(pointee) in (None, pointee.names)
    return scalar is not None and same_layout(scalar, dtype)


def _is_plain_char(param: Param | PointerField) -> bool:
    """Plain char is how C spells a byte of either sign."""
    words = param.type_name.replace("*", " ").split()
    return "char" in words and not {"signed", "unsigned"} & set(words)
