"""Buffers. Each is a USM allocation, and mapping one copies it to the host."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np

from .. import raw, spec
from ..calls import Pointer, entry, serve_reference_counting
from ..handles import Handle
from ..query import Query
from ..raw import NDArray
from ..spec import Refusal
from ..structs import BufferProperties, BufferRegion
from . import usm
from .context import Context
from .event import Order
from .queue import Queue
from .transfer import Rows, copy, fill, operand

_ALIGNMENT = 128  # of SYCL's largest type


class _Mapping(NamedTuple):
    memory: NDArray
    offset: int
    is_written: bool


class Mem(Handle):
    stale_code = "INVALID_MEM_OBJECT"

    def __init__(
        self, context: Context, start: int, size: int, host: int, whole: Mem | None
    ) -> None:
        self.context = context
        self.start = start
        self.size = size
        self.host = host  # the client's memory that it is mapped to, if any
        self.whole = whole  # of a sub-buffer
        self.mappings: dict[int, list[_Mapping]] = {}  # by the address that the client was given
        super().__init__(whole or context)

    def start_in(self, context: Context) -> int:
        if context is not self.context:
            raise Refusal("INVALID_CONTEXT", "the buffer belongs to another context")
        return self.start

    def at(self, context: Context, offset: int, size: int) -> int:
        if offset + size > self.size:
            reason = f"{size:,} bytes at offset {offset:,} do not fit a buffer of {self.size:,}"
            raise Refusal("INVALID_SIZE", reason)
        return self.start_in(context) + offset

    def dispose(self) -> None:
        if self.whole is None:
            usm.free(self.context, self.start)


serve_reference_counting(Mem)


class Triple(NamedTuple):
    """An origin or a region: bytes, rows and slices."""

    x: int
    y: int
    z: int

    @classmethod
    def from_words(cls, address: int) -> Self:
        return cls(*raw.words(address, 3))


class Pitches(NamedTuple):
    row: int
    slice: int

    @classmethod
    def from_words(cls, row: int, slice: int) -> Self:
        return cls(row, slice)


@entry("urMemBufferCreate")
def create(context: Context, flags: int, size: int, properties: int, mem_out: Pointer) -> None:
    names = spec.flag_names("mem_flag", flags)
    host = BufferProperties.at(properties).pHost
    has_contents = "USE_HOST_POINTER" in names or "ALLOC_COPY_HOST_POINTER" in names
    if has_contents != bool(host):
        raise Refusal("INVALID_HOST_PTR", f"the flags {names} do not go with the pointer {host:#x}")
    if not size:
        raise Refusal("INVALID_BUFFER_SIZE", "a buffer cannot have 0 bytes")
    device, *others = context.devices
    start = usm.allocate(context, device, "shared" if others else "device", size, _ALIGNMENT)
    mem = Mem(context, start, size, host if "USE_HOST_POINTER" in names else 0, None)
    try:
        if has_contents:
            target, origin = (operand(context, Rows.checked(at, size)) for at in (start, host))
            context.service(device).copy(target, origin).wait()
    except BaseException:
        mem.release()
        raise
    raw.write_word(mem_out, mem.address)


@entry("urMemBufferPartition")
def partition(mem: Mem, flags: int, kind: int, region: Pointer, mem_out: Pointer) -> None:
    spec.flag_names("mem_flag", flags)
    spec.name_of("buffer_create_type", kind)
    origin, size = BufferRegion.at(region).origin, BufferRegion.at(region).size
    if not size or origin + size > mem.size:
        reason = f"{size:,} bytes at offset {origin:,} are no part of a buffer of {mem.size:,}"
        raise Refusal("INVALID_BUFFER_SIZE", reason)
    part = Mem(mem.context, mem.start + origin, size, mem.host and mem.host + origin, mem)
    raw.write_word(mem_out, part.address)


@entry("urMemGetInfo")
def get_info(mem: Mem, query: Query) -> None:
    answers = {"SIZE": mem.size, "CONTEXT": mem.context, "REFERENCE_COUNT": mem.references}
    query.answer("mem_info", answers)


@entry("urEnqueueMemBufferRead")
def read(
    queue: Queue, mem: Mem, blocking: int, offset: int, size: int, target: Pointer, order: Order
) -> None:
    pair = Rows.checked(target, size), Rows.checked(mem.at(queue.context, offset, size), size)
    _copy_all(queue, [pair], order, "MEM_BUFFER_READ", blocking)


@entry("urEnqueueMemBufferWrite")
def write(
    queue: Queue, mem: Mem, blocking: int, offset: int, size: int, source: Pointer, order: Order
) -> None:
    pair = Rows.checked(mem.at(queue.context, offset, size), size), Rows.checked(source, size)
    _copy_all(queue, [pair], order, "MEM_BUFFER_WRITE", blocking)


@entry("urEnqueueMemBufferCopy")
def copy_between(
    queue: Queue,
    source: Mem,
    target: Mem,
    source_offset: int,
    target_offset: int,
    size: int,
    order: Order,
) -> None:
    to = Rows.checked(target.at(queue.context, target_offset, size), size)
    origin = Rows.checked(source.at(queue.context, source_offset, size), size)
    _copy_all(queue, [(to, origin)], order, "MEM_BUFFER_COPY")


@entry("urEnqueueMemBufferReadRect")
def read_box(
    queue: Queue,
    mem: Mem,
    blocking: int,
    origin: Triple,
    host_origin: Triple,
    region: Triple,
    pitches: Pitches,
    host_pitches: Pitches,
    host: Pointer,
    order: Order,
) -> None:
    targets = _slices(queue, host, host_origin, region, host_pitches)
    pairs = zip(targets, _slices(queue, mem, origin, region, pitches), strict=True)
    _copy_all(queue, list(pairs), order, "MEM_BUFFER_READ_RECT", blocking)


@entry("urEnqueueMemBufferWriteRect")
def write_box(
    queue: Queue,
    mem: Mem,
    blocking: int,
    origin: Triple,
    host_origin: Triple,
    region: Triple,
    pitches: Pitches,
    host_pitches: Pitches,
    host: Pointer,
    order: Order,
) -> None:
    targets = _slices(queue, mem, origin, region, pitches)
    pairs = zip(targets, _slices(queue, host, host_origin, region, host_pitches), strict=True)
    _copy_all(queue, list(pairs), order, "MEM_BUFFER_WRITE_RECT", blocking)


@entry("urEnqueueMemBufferCopyRect")
def copy_box(
    queue: Queue,
    source: Mem,
    target: Mem,
    source_origin: Triple,
    target_origin: Triple,
    region: Triple,
    source_pitches: Pitches,
    target_pitches: Pitches,
    order: Order,
) -> None:
    targets = _slices(queue, target, target_origin, region, target_pitches)
    pairs = zip(targets, _slices(queue, source, source_origin, region, source_pitches), strict=True)
    _copy_all(queue, list(pairs), order, "MEM_BUFFER_COPY_RECT")


@entry("urEnqueueMemBufferFill")
def fill_buffer(
    queue: Queue,
    mem: Mem,
    pattern: Pointer,
    pattern_size: int,
    offset: int,
    size: int,
    order: Order,
) -> None:
    rows = Rows.checked(mem.at(queue.context, offset, size), size)
    order.conclude(queue, fill(queue, rows, pattern, pattern_size, order), "MEM_BUFFER_FILL")


@entry("urEnqueueMemBufferMap")
def map_buffer(
    queue: Queue,
    mem: Mem,
    blocking: int,
    flags: int,
    offset: int,
    size: int,
    order: Order,
    address_out: Pointer,
) -> None:
    names = spec.flag_names("map_flag", flags)
    contents = operand(queue.context, Rows.checked(mem.at(queue.context, offset, size), size))
    if mem.host:
        memory = raw.rows(mem.host + offset, size, 1, size)
    else:
        room = np.empty((1, size + _ALIGNMENT), np.uint8)
        memory = room[:, -room.ctypes.data % _ALIGNMENT :][:, :size]
    # Even a region that is to be overwritten is copied: SYCL's no_init may leave a part unwritten.
    event = copy(queue, memory, contents, order)
    mapping = _Mapping(memory, offset, is_written=names != ["READ"])
    mem.mappings.setdefault(memory.ctypes.data, []).append(mapping)
    raw.write_word(address_out, memory.ctypes.data)
    order.conclude(queue, event, "MEM_BUFFER_MAP", blocking)


@entry("urEnqueueMemUnmap")
def unmap_buffer(queue: Queue, mem: Mem, address: Pointer, order: Order) -> None:
    start = mem.start_in(queue.context)
    if address not in mem.mappings:
        raise Refusal("INVALID_MEM_OBJECT", f"the buffer is not mapped at {address:#x}")
    memory, offset, is_written = mem.mappings[address].pop()
    if not mem.mappings[address]:
        del mem.mappings[address]
    if is_written:
        target = operand(queue.context, Rows.checked(start + offset, memory.size))
        event = copy(queue, target, memory, order)
    else:
        event = queue.marker(order.dependencies(queue))
    order.conclude(queue, event, "MEM_UNMAP")


def _slices(
    queue: Queue, memory: Mem | int, origin: Triple, region: Triple, pitches: Pitches
) -> list[Rows]:
    """A pitch of 0 means that the rows or slices follow one another."""
    row = pitches.row or region.x
    plane = pitches.slice or row * region.y
    if not all(region) or plane < row * region.y:
        raise Refusal("INVALID_SIZE", f"cannot work on {tuple(region)} with {pitches}")
    offset = origin.x + origin.y * row + origin.z * plane
    extent = region.x + (region.y - 1) * row + (region.z - 1) * plane
    start = memory.at(queue.context, offset, extent) if isinstance(memory, Mem) else memory + offset
    Rows.checked(start, extent)
    return [Rows.checked(start + z * plane, region.x, region.y, row) for z in range(region.z)]


def _copy_all(
    queue: Queue, pairs: list[tuple[Rows, Rows]], order: Order, command: str, blocking: int = 0
) -> None:
    events = [
        copy(queue, operand(queue.context, target), operand(queue.context, origin), order)
        for target, origin in pairs
    ]
    order.conclude(queue, queue.marker(events) if events[1:] else events[0], command, blocking)
