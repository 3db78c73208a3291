"""`usmrt.from_dlpack`."""

from __future__ import annotations

from typing import Any

from ..arrays.array import Array
from ..arrays.exchange import importing
from ..context import owner_of
from ..errors import ArgumentError
from ..queue import Queue
from ..support.dtypes import brief


def from_dlpack(x: Any, queue: Queue) -> Array:
    """An array on the memory of `x`, in the queue's context. It never copies.

    `x` has `__dlpack__` or `__cuda_array_interface__`, or is a DLPack capsule. Commands on the
    result follow the work that the producer has queued, and keep the memory alive.
    """
    if not isinstance(queue, Queue):
        raise ArgumentError(f"queue must be a usmrt.Queue, not {brief(queue)}")
    return Array(importing.take(owner_of(queue.context), queue.device, x, is_visit=True))
