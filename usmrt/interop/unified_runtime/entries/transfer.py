"""Copies, fills, prefetches and advice, by address."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from ....adapter import Advice
from .. import internals, raw, spec
from ..calls import Pointer, entry
from ..internals import Array, Event
from ..raw import NDArray
from ..spec import Refusal
from .context import Context
from .event import Order
from .platform import Adapter
from .queue import Queue

_ADVICE: dict[str, Advice] = {
    "SET_READ_MOSTLY": "read_mostly",
    "CLEAR_READ_MOSTLY": "unset_read_mostly",
    "SET_PREFERRED_LOCATION": "preferred_location",
    "CLEAR_PREFERRED_LOCATION": "unset_preferred_location",
    "SET_ACCESSED_BY_DEVICE": "accessed_by",
    "CLEAR_ACCESSED_BY_DEVICE": "unset_accessed_by",
}
_DEFAULT_ADVICE = ("CLEAR_READ_MOSTLY", "CLEAR_PREFERRED_LOCATION", "CLEAR_ACCESSED_BY_DEVICE")
_LARGEST_OBJECT = 1 << 57  # the widest address space there is


class Rows(NamedTuple):
    """Pitched bytes. A plain range is one row."""

    address: int
    width: int
    height: int
    pitch: int

    @classmethod
    def checked(cls, address: int, width: int, height: int = 1, pitch: int | None = None) -> Rows:
        pitch = width if pitch is None else pitch
        if not (0 < width <= pitch and 0 < pitch * height < _LARGEST_OBJECT):
            shape = f"{height:,} rows of {width:,} bytes, {pitch:,} apart"
            raise Refusal("INVALID_SIZE", f"cannot work on {shape}")
        return cls(address, width, height, pitch)


@entry("urEnqueueUSMMemcpy")
def enqueue_copy(
    queue: Queue, blocking: int, destination: Pointer, source: Pointer, size: int, order: Order
) -> None:
    target = operand(queue.context, Rows.checked(destination, size))
    origin = operand(queue.context, Rows.checked(source, size))
    order.conclude(queue, copy(queue, target, origin, order), "USM_MEMCPY", blocking)


@entry("urEnqueueUSMMemcpy2D")
def enqueue_copy_2d(
    queue: Queue,
    blocking: int,
    destination: Pointer,
    destination_pitch: int,
    source: Pointer,
    source_pitch: int,
    width: int,
    height: int,
    order: Order,
) -> None:
    target = operand(queue.context, Rows.checked(destination, width, height, destination_pitch))
    origin = operand(queue.context, Rows.checked(source, width, height, source_pitch))
    order.conclude(queue, copy(queue, target, origin, order), "USM_MEMCPY_2D", blocking)


@entry("urEnqueueUSMFill")
def enqueue_fill(
    queue: Queue, address: Pointer, pattern_size: int, pattern: Pointer, size: int, order: Order
) -> None:
    event = fill(queue, Rows.checked(address, size), pattern, pattern_size, order)
    order.conclude(queue, event, "USM_FILL")


@entry("urEnqueueUSMFill2D")
def enqueue_fill_2d(
    queue: Queue,
    address: Pointer,
    pitch: int,
    pattern_size: int,
    pattern: Pointer,
    width: int,
    height: int,
    order: Order,
) -> None:
    if pattern_size & (pattern_size - 1):
        raise Refusal("INVALID_SIZE", f"a pattern of {pattern_size} bytes is not a power of two")
    event = fill(queue, Rows.checked(address, width, height, pitch), pattern, pattern_size, order)
    order.conclude(queue, event, "USM_FILL_2D")


@entry("urEnqueueUSMPrefetch")
def enqueue_prefetch(queue: Queue, address: int, size: int, flags: int, order: Order) -> None:
    is_to_host = "DEVICE_TO_HOST" in spec.flag_names("usm_migration_flag", flags)
    array, dependencies = _hinted(queue.context, address, size), order.dependencies(queue)
    if array is None or is_to_host:  # only a hint: pages come back when the host touches them
        event = queue.marker(dependencies)
    else:
        event = internals.queued(queue.core.prefetch(array, depends_on=dependencies))
    order.conclude(queue, event, "USM_PREFETCH")


@entry("urEnqueueUSMAdvise")
def enqueue_advice(queue: Queue, address: int, size: int, flags: int, event_out: int) -> None:
    order = Order([], event_out)
    names = spec.flag_names("usm_advice_flag", flags)
    array = _hinted(queue.context, address, size)
    names = [*_DEFAULT_ADVICE, *names] if "DEFAULT" in names else names
    advice = [_ADVICE[name] for name in names if name in _ADVICE]
    outcomes = [] if array is None else [queue.core.advise(array, each) for each in advice]
    order.conclude(queue, queue.marker(list(map(internals.queued, outcomes))), "USM_ADVISE")


def _hinted(context: Context, address: int, size: int) -> Array | None:
    """UR forbids an empty range, but SYCL allows one, and passes it on unless it is a copy's."""
    if not size and Adapter.only.runs_sycl_kernels:
        return None
    return _usm(context, Rows.checked(Pointer.from_words(address), size))


def operand(context: Context, rows: Rows) -> Array | NDArray:
    """USM as an array of usmrt's, and the client's ordinary memory as one of NumPy's."""
    if context.core.pointer_info(rows.address) is not None:
        return _usm(context, rows)
    for owner in Context.everyone():
        kind = internals.reserved_kind(owner.core, rows.address)
        if kind is not None and (kind == "device" or owner.find(rows.address) is None):
            reason = "was freed, or is device memory of another context"
            raise Refusal("INVALID_MEM_OBJECT", f"{rows.address:#x} {reason}")
    return raw.rows(*rows)


def copy(queue: Queue, target: Array | NDArray, origin: Array | NDArray, order: Order) -> Event:
    dependencies = order.dependencies(queue)
    if isinstance(origin, np.ndarray):
        if isinstance(target, np.ndarray):
            return queue.host_task(functools.partial(np.copyto, target, origin), dependencies)
        # usmrt reads pageable memory during the call, and a host task may have yet to write it.
        if queue.context.unfinished_host_tasks:
            staging = queue.core.malloc_host(origin.shape, np.uint8)
            stage = functools.partial(np.copyto, staging.numpy(), origin)
            origin, dependencies = staging, [queue.host_task(stage, dependencies)]
    return internals.queued(queue.core.copy(target, origin, depends_on=dependencies))


def fill(queue: Queue, rows: Rows, pattern: int, pattern_size: int, order: Order) -> Event:
    total = rows.width * rows.height
    if not pattern_size or total % pattern_size:
        raise Refusal(
            "INVALID_SIZE", f"a pattern of {pattern_size:,} does not tile {total:,} bytes"
        )
    target = operand(queue.context, rows)
    data = raw.read(pattern, pattern_size)
    if isinstance(target, Array) and not rows.width % pattern_size:
        elements, dependencies = target.view(f"V{pattern_size}"), order.dependencies(queue)
        return internals.queued(queue.core.fill(elements, data, depends_on=dependencies))
    # The pattern runs on from one row into the next, or the memory is not USM.
    tiled = np.tile(np.frombuffer(data, np.uint8), total // pattern_size)
    return copy(queue, target, tiled.reshape(rows.height, rows.width), order)


def _usm(context: Context, rows: Rows) -> Array:
    allocation = context.find(rows.address)
    if allocation is None:
        raise Refusal("INVALID_MEM_OBJECT", f"{rows.address:#x} is in no live allocation")
    offset = rows.address - allocation.address
    extent = (rows.height - 1) * rows.pitch + rows.width
    if max(offset + extent, rows.height * rows.pitch) > allocation.nbytes:
        raise Refusal(
            "INVALID_SIZE",
            f"{max(extent, rows.height * rows.pitch):,} bytes at offset {offset:,} do not fit an "
            f"allocation of {allocation.nbytes:,}",
        )
    return internals.rows(allocation.array, rows.address, rows.height, rows.width, rows.pitch)
