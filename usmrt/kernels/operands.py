"""Other libraries' arrays as kernel arguments, for the length of one launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays.array import Array
from ..arrays.exchange import importing
from ..errors import ArgumentError, ExchangeError
from ..streams import foreign as streams
from ..streams.event import Event
from ..support.dtypes import brief
from .plan import Plan

# NumPy arrays speak DLPack too, but a launch that took them would work on the CPU device alone.
_NOT_FOREIGN = (Array, int, float, type(None), np.generic, np.ndarray)


class Operands:
    """`args` has an `Array` in place of each foreign one."""

    def __init__(self, context: Any, plan: Plan, args: Sequence[Any], is_captured: bool) -> None:
        taken = list(args)
        self._streams: set[int | None] = set()  # None stands for the host
        for index, (param, value) in enumerate(zip(plan.params, args, strict=False)):
            if not param.is_pointer or not _is_foreign(value):
                continue
            refusal = f"parameter {param.name!r} ({param.type_name}) of {plan.name} cannot take"
            if is_captured:
                raise ArgumentError(
                    f"{refusal} a {type(value).__name__} in a capture: import it first, with "
                    "usmrt.from_dlpack(it, queue)"
                )
            try:
                array = Array(importing.take(context, plan.device, value, is_visit=False))
            except ExchangeError as error:
                raise ArgumentError(f"{refusal} {brief(value)}: {error}") from None
            taken[index] = array
            if array.nbytes:
                is_near = plan.device._info.is_gpu and array.device is plan.device
                has_stream = is_near and _is_on_device(value)
                self._streams.add(streams.current_stream_of(value) if has_stream else None)
        self.args = tuple(taken)

    def give_back(self, launch: Event) -> None:
        """What the producers do next comes after the launch."""
        self.args = ()
        for stream in self._streams:
            streams.order_after(launch, stream)


def any_foreign(plan: Plan, args: Sequence[Any]) -> bool:
    for param, value in zip(plan.params, args, strict=False):
        if param.is_pointer and _is_foreign(value):
            return True
    return False


def _is_foreign(value: Any) -> bool:
    return not isinstance(value, _NOT_FOREIGN) and importing.is_exchangeable(value)


def _is_on_device(value: Any) -> bool:
    ask = getattr(value, "__dlpack_device__", None)
    return ask is None or not importing.is_on_host(ask())
