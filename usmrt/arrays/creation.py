"""New arrays with contents."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import ArgumentError
from ..support.dtypes import DType, brief, checked_dtype, pointer
from . import host
from .array import Array
from .region import NDArray
from .values import Pointees, StructValue


def contents(data: Any, dtype: Any, pointees: Pointees) -> NDArray:
    """What `asarray` stores. A list of arrays is a table of pointers to them."""
    if isinstance(data, Array):
        data = data.to_host()
    elif isinstance(data, (bytes, bytearray)):
        data = np.frombuffer(data, np.uint8)
    element = _dtype_of_first(data) if dtype is None else checked_dtype(dtype)
    if element is not None:
        return host.converted(data, element, pointees)
    try:
        values = np.asarray(data)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"{brief(data)} cannot be made an array: {error}") from None
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def _dtype_of_first(data: Any) -> DType | None:
    while isinstance(data, (list, tuple)):
        data = next((item for item in data if item is not None), None)
    if isinstance(data, StructValue):
        return data.dtype
    return pointer if isinstance(data, Array) else None
