"""Operators between an array and something else. NumPy works them out, on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import ArgumentError, Error
from ..support.dtypes import brief, is_bfloat16
from . import casting
from .creation import converted
from .elements import POINTER
from .host import read, view
from .region import HasRegion, region_of

_ADDRESSES = (np.dtype(np.uint64), np.dtype(np.int64))
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def compared(array: HasRegion, compare: Any, other: Any) -> Any:
    """NumPy's answer for a copy of the contents."""
    element = region_of(array).element
    if other is None:
        if element.form != POINTER:
            return NotImplemented
        other = 0
    elif isinstance(other, HasRegion):
        given = region_of(other)
        is_alike = given.shape == region_of(array).shape and given.element.dtype in _ADDRESSES
        if element.form == POINTER and given.element.form != POINTER and not is_alike:
            other = given.address  # as when it is stored there
    elif element.names:
        other = converted(other, element, {})
    try:
        return compare(_numbers(array), _numbers(other))
    except (TypeError, ValueError) as error:
        if isinstance(error, Error):
            raise
        raise ArgumentError(f"cannot compare {brief(array)} with {brief(other)}: {error}") from None


def combined(array: HasRegion, operation: Any, other: Any) -> Any:
    """What `array += other` and its like store."""
    if isinstance(other, HasRegion) or not hasattr(other, "__array__"):
        raise ArgumentError(
            f"{brief(array)} has no arithmetic to combine it with {brief(other)}: use a kernel, "
            "or work on its numpy() or to_host()"
        )
    return operation(_operand(array), _numbers(other))


def ufunc_result(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """NumPy asks this too when its own value is on an operator's left."""
    written = [*options.get("out", ()), *inputs[: method == "at"]]
    if any(isinstance(each, HasRegion) for each in written):
        return NotImplemented
    on_host = _numbers if ufunc in _COMPARISONS else _operand
    if "where" in options:
        options["where"] = _operand(options["where"])
    return getattr(ufunc, method)(*map(on_host, inputs), **options)


def _numbers(value: Any) -> Any:
    """A copy of an array of ours. A bfloat16, wherever it is, becomes its number."""
    if isinstance(value, HasRegion):
        value = read(region_of(value))
    return casting.readable(value) if type(value) is np.ndarray else value


def _operand(value: Any) -> Any:
    if not isinstance(value, HasRegion):
        return value
    region = region_of(value)
    return _numbers(value) if is_bfloat16(region.element.dtype) else view(region)
