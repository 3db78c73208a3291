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
_ABOUT_MEMORY = (np.shape, np.ndim, np.size, np.shares_memory, np.may_share_memory)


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


def function_result(function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
    """What NumPy would do by itself, except that it would take a bfloat16's bits for a number."""
    own = np.ndarray.__array_function__
    if any(
        not issubclass(each, HasRegion) and each.__array_function__ is not own for each in types
    ):
        # Another library has a say, and knows only NumPy's arrays.
        return function(*_replaced(args, _operand), **_replaced(options, _operand))
    if function not in _ABOUT_MEMORY:
        args, options = _replaced((args, options), _without_bfloat16)
    return own(np.empty(0), function, (), args, options)


def _replaced(value: Any, replacement_for: Any) -> Any:
    if type(value) is list or type(value) is tuple:
        return type(value)([_replaced(each, replacement_for) for each in value])
    if type(value) is dict:
        return {name: _replaced(each, replacement_for) for name, each in value.items()}
    return replacement_for(value) if isinstance(value, HasRegion) else value


def _without_bfloat16(array: HasRegion) -> Any:
    return _operand(array) if is_bfloat16(region_of(array).element.dtype) else array


def _numbers(value: Any) -> Any:
    """A copy of an array of ours. A bfloat16, wherever it is, becomes its number."""
    if isinstance(value, HasRegion):
        value = read(region_of(value))
    return casting.readable(value) if type(value) is np.ndarray else value


def _operand(value: Any) -> Any:
    if not isinstance(value, HasRegion):
        return value
    region = region_of(value)
    if not is_bfloat16(region.element.dtype):
        return view(region)
    numbers = _numbers(value)
    numbers.flags.writeable = False  # a write would go nowhere
    return numbers
