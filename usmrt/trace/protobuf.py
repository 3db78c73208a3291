"""Records in Perfetto's own format: protocol buffers, with the field numbers of its schema.

A trace is a run of packets with no ending. Contexts are tracks, and streams their children.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from .record import Record, details, track_name
from .slices import CUT_SHORT, Slice, Unreadable, checked_slice

SUFFIXES = (".pftrace", ".perfetto-trace")

_PACKET = 1  # Trace
_TIMESTAMP, _SEQUENCE, _EVENT, _DESCRIPTOR = 8, 10, 11, 60  # TracePacket
_UUID, _TRACK_NAME, _PARENT = 1, 2, 5  # TrackDescriptor
_ANNOTATION, _TYPE, _TRACK, _CATEGORY, _NAME, _FLOW, _FLOW_END = 4, 9, 11, 22, 23, 47, 48  # event
_NUMBER, _TEXT, _KEY = 3, 6, 10  # DebugAnnotation
_BEGIN, _END, _INSTANT = 1, 2, 3  # TrackEvent.Type
_VARINT, _FIXED64, _DELIMITED = 0, 1, 2  # wire types

_ROOT = 1 << 41  # track ids: the root's, each context's above it, and each stream's own number
_LONGEST_PACKET = 1 << 26

_flow_ids = itertools.count(1)


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value)
    data = value.encode(errors="backslashreplace") if isinstance(value, str) else value
    return _varint(number << 3 | _DELIMITED) + _varint(len(data)) + data


def _flow(number: int, flow_id: int) -> bytes:
    return _varint(number << 3 | _FIXED64) + flow_id.to_bytes(8, "little")


def _track(uuid: int, name: str, parent: int = 0) -> bytes:
    fields = _field(_UUID, uuid) + _field(_TRACK_NAME, name)
    fields += _field(_PARENT, parent) if parent else b""
    return _field(_PACKET, _field(_SEQUENCE, 1) + _field(_DESCRIPTOR, fields))


def _event(event_type: int, stream: int, ns: int, *fields: bytes) -> bytes:
    event = b"".join((_field(_TYPE, event_type), _field(_TRACK, stream), *fields))
    return _field(_PACKET, _field(_TIMESTAMP, ns) + _field(_SEQUENCE, 1) + _field(_EVENT, event))


HEAD = _track(_ROOT, "usmrt")
TAIL = b""


def encode(record: Record, sources: Sequence[Record], is_new_track: bool, is_first: bool) -> bytes:
    packets = []
    if is_new_track:
        packets.append(_track(_ROOT + record.context, f"context {record.context}", _ROOT))
        packets.append(_track(record.stream, track_name(record), _ROOT + record.context))
    fields = [_field(_CATEGORY, record.kind), _field(_NAME, record.name)]
    for key, value in details(record).items():
        held = _field(_NUMBER, value) if isinstance(value, int) else _field(_TEXT, str(value))
        fields.append(_field(_ANNOTATION, _field(_KEY, key) + held))
    for source in sources:
        # The source's slice is written already, so the arrow starts at a mark inside it.
        flow_id, mark = next(_flow_ids), _field(_NAME, "awaited")
        start = _flow(_FLOW, flow_id)
        packets.append(_event(_INSTANT, source.stream, source.end_ns - 1, mark, start))
        fields.append(_flow(_FLOW_END, flow_id))
    packets.append(_event(_BEGIN, record.stream, record.start_ns, *fields))
    packets.append(_event(_END, record.stream, record.end_ns))
    return b"".join(packets)


def read(file: BinaryIO) -> Iterator[Slice]:
    """The file is just past its HEAD."""
    begun: tuple[int, list[tuple[int, Any]]] | None = None
    for data in _packets(file):
        packet = dict(_fields(data))
        fields = list(_fields(packet.get(_EVENT, b"")))
        event_type = dict(fields).get(_TYPE)
        if event_type == _BEGIN:
            begun = packet[_TIMESTAMP], fields
        elif event_type == _END and begun is not None:
            yield _slice(*begun, packet[_TIMESTAMP])
            begun = None
    if begun is not None:
        raise Unreadable(CUT_SHORT)


def _slice(start_ns: int, fields: list[tuple[int, Any]], end_ns: int) -> Slice:
    event = dict(fields)
    annotations = (dict(_fields(value)) for number, value in fields if number == _ANNOTATION)
    args = {
        each[_KEY].decode(): each[_NUMBER] if _NUMBER in each else each[_TEXT].decode()
        for each in annotations
    }
    kind, name = event[_CATEGORY].decode(), event[_NAME].decode()
    return checked_slice(kind, name, event[_TRACK], start_ns, end_ns, args)


def _packets(file: BinaryIO) -> Iterator[bytes]:
    while tag := file.read(1):
        if tag[0] != _PACKET << 3 | _DELIMITED:
            raise ValueError(tag)
        try:
            size = _read_varint(byte[0] for byte in iter(lambda: file.read(1), b""))
        except EOFError:
            raise Unreadable(CUT_SHORT) from None
        if size > _LONGEST_PACKET:
            raise ValueError(size)
        if len(data := file.read(size)) < size:
            raise Unreadable(CUT_SHORT)
        yield data


def _fields(data: bytes) -> Iterator[tuple[int, Any]]:
    rest = iter(data)
    for first in rest:
        number, wire_type = divmod(_read_varint(itertools.chain([first], rest)), 8)
        if wire_type == _VARINT:
            yield number, _read_varint(rest)
        else:
            size = 8 if wire_type == _FIXED64 else _read_varint(rest)
            yield number, bytes(itertools.islice(rest, size))


def _read_varint(data: Iterator[int]) -> int:
    number = 0
    for shift, byte in zip(range(0, 70, 7), data, strict=False):
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise EOFError
