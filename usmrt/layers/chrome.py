"""Records in the Chrome trace format: a process for each context, a thread for each stream.

The file is one JSON object with an event on each line, so that it can be read as a stream.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

from .record import Record

HEAD = b'{"displayTimeUnit":"ns","otherData":{"producer":"usmrt"},"traceEvents":[\n'
TAIL = b"\n]}\n"

_compact = json.JSONEncoder(separators=(",", ":")).encode
_flow_ids = itertools.count(1)


def encode(record: Record, sources: Sequence[Record], is_new_track: bool, is_first: bool) -> bytes:
    events = [*(_names(record) if is_new_track else ()), _slice(record)]
    for source in sources:
        flow = {"cat": "dependency", "name": "wait", "id": next(_flow_ids)}
        events.append({"ph": "s", **flow, **_inside(source)})
        events.append({"ph": "f", "bp": "e", **flow, **_inside(record)})
    return (("" if is_first else ",\n") + ",\n".join(map(_compact, events))).encode()


def _names(record: Record) -> Iterator[dict[str, Any]]:
    for what, name in (
        ("process_name", f"usmrt context {record.context}"),
        ("thread_name", f"{record.device} stream {record.stream}"),
    ):
        yield {"ph": "M", "name": what, **_track(record), "args": {"name": name}}


def _slice(record: Record) -> dict[str, Any]:
    args: dict[str, Any] = {"id": record.id, "device": record.device}
    if record.kind == "kernel":
        args |= {"grid": record.grid, "block": record.block, "shared": record.shared}
    else:
        args["bytes"] = record.nbytes
    if record.to is not None:
        args["to"] = record.to
    if record.follows:
        args["follows"] = record.follows
    times = {"ts": record.start_ns / 1000, "dur": (record.end_ns - record.start_ns) / 1000}
    label = {"cat": record.kind, "name": record.name}
    return {"ph": "X", **label, **_track(record), **times, "args": args}


def _track(record: Record) -> dict[str, int]:
    return {"pid": record.context, "tid": record.stream}


def _inside(record: Record) -> dict[str, Any]:
    """An arrow's end belongs to the slice that encloses it."""
    return {**_track(record), "ts": (record.start_ns + record.end_ns) // 2 / 1000}
