"""New arrays with contents."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import ArgumentError
from ..support.dtypes import DType, brief, pointer
from .elements import element_named
from .encoding import Pointees
from .host import converted, read
from .region import HasRegion, NDArray, region_of
from .values import StructValue


def contents(data: Any, dtype: Any, pointees: Pointees) -> NDArray:
    """What `asarray` stores. A list of arrays is a table of pointers to them."""
    if isinstance(data, HasRegion):
        data = read(region_of(data))
    elif isinstance(data, (bytes, bytearray)):
        data = np.frombuffer(data, np.uint8)
    dtype = _dtype_of_first(data) if dtype is None else dtype
    if dtype is not None:
        return converted(data, element_named(dtype), pointees)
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
    return pointer if isinstance(data, HasRegion) else None
