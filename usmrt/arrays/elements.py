"""What is known about a dtype, worked out once."""

from __future__ import annotations

from typing import Any, Final, final

import numpy as np

from ..support.dtypes import (
    DType,
    checked_dtype,
    complex_parts,
    fields,
    is_bfloat16,
    is_pointer,
    pointer_offsets,
)

INTEGER: Final = 0
REAL: Final = 1
BFLOAT16: Final = 2
POINTER: Final = 3
SEQUENCE: Final = 4  # a C array
RECORD: Final = 5
OTHER: Final = 6

BFLOAT16_DIGITS: Final = 8
LEAST_EXPONENT: Final = -125  # of a normal bfloat16, as frexp counts

_MOST_KNOWN: Final = 4096

# By identity: a struct of pointers equals, and hashes as, the same struct of integers.
_by_identity: dict[int, tuple[Any, Element]] = {}
_checked: dict[int, tuple[Any, Element]] = {}
_by_name: dict[str, Element] = {}


@final
class Element:
    dtype: DType
    size: int
    form: int
    pointer_offsets: tuple[int, ...]
    low: int  # an integer's range, cut to what 64 signed bits hold
    high: int
    names: tuple[str, ...]  # of a record's fields
    index_of: dict[str, int]
    count: int  # of a sequence's items
    depth: int  # how many records and sequences lie one inside another
    complex_offsets: tuple[int, ...]  # of the real and imaginary parts, if it is two floats
    is_parameter: bool  # and so refuses what is likelier a mistake than a value
    parts: list[Element]  # those fields, or a sequence's one kind of item
    offsets: list[int]
    alike: DType | None  # the last other dtype that was found to have this layout

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.size = dtype.itemsize
        self.pointer_offsets = pointer_offsets(dtype)
        self.low = self.high = 0
        self.names = dtype.names or ()
        self.index_of = {name: index for index, name in enumerate(self.names)}
        self.count = dtype.shape[0] if dtype.shape else 0
        self.complex_offsets = _complex_offsets(dtype)
        self.is_parameter = False
        self.parts = []
        self.offsets = []
        self.alike = None
        if is_pointer(dtype):
            self.form = POINTER
        elif dtype.subdtype is not None:
            self.form = SEQUENCE
            inner = dtype.shape[1:]
            self.parts.append(element_of(np.dtype((dtype.base, inner)) if inner else dtype.base))
        elif dtype.names is not None:
            self.form = RECORD
            for _, part, offset in fields(dtype):
                self.parts.append(element_of(part))
                self.offsets.append(offset)
        elif is_bfloat16(dtype):
            self.form = BFLOAT16
        elif dtype.isbuiltin == 2:
            self.form = OTHER
        elif dtype.kind in "biu":
            self.form = INTEGER
            low, high = integer_range(dtype)
            self.low, self.high = max(low, -(2**63) + 2), min(high, 2**63 - 1)
        else:
            self.form = REAL if dtype.kind == "f" and self.size <= 8 else OTHER
        self.depth = max([part.depth + 1 for part in self.parts], default=0)


def element_of(dtype: DType) -> Element:
    known = _by_identity.get(id(dtype))
    if known is not None:
        return known[1]
    return _remember(dtype, Element(dtype))


def element_named(dtype: Any) -> Element:
    """For anything that a user may give as a dtype."""
    element: Element | None
    if type(dtype) is str:
        element = _by_name.get(dtype)
        if element is None:
            if len(_by_name) >= _MOST_KNOWN:
                _by_name.clear()
            element = _by_name[dtype] = element_of(checked_dtype(dtype))
        return element
    known = _checked.get(id(dtype))
    if known is not None:
        return known[1]
    element = element_of(checked_dtype(dtype))
    # A list or a dict may change. A struct from a program does not.
    if isinstance(dtype, (type, np.dtype, Layout)):
        if len(_checked) >= _MOST_KNOWN:
            _checked.clear()
        _checked[id(dtype)] = (dtype, element)
    return element


class Layout:
    """An object that stands for one dtype, for good."""

    dtype: DType


def integer_range(dtype: DType) -> tuple[int, int]:
    if dtype.kind == "b":
        return 0, 1
    limits = np.iinfo(dtype)
    return limits.min, limits.max


def _complex_offsets(dtype: DType) -> tuple[int, ...]:
    if dtype.kind == "c":
        return (0, dtype.itemsize // 2) if dtype.itemsize <= 16 else ()
    names = complex_parts(dtype)
    if names is None or dtype.itemsize != 2 * dtype[0].itemsize or dtype.itemsize > 16:
        return ()
    known: Any = dtype.fields
    return known[names[0]][1], known[names[1]][1]


def _remember(dtype: DType, element: Element) -> Element:
    if len(_by_identity) >= _MOST_KNOWN:
        _by_identity.clear()
    _by_identity[id(dtype)] = (dtype, element)
    return element
