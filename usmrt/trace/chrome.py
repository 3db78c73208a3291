"""Records in the Chrome trace format: a process for each context, a thread for each stream.

The file is one JSON object with an event on each line, so that it can be read as a stream.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

from .record import Record, details, track_name
from .slices import CUT_SHORT, FOREIGN, Slice, Unreadable, checked_slice

HEAD = b'{"displayTimeUnit":"ns","otherData":{"producer":"usmrt"},"traceEvents":[\n'
TAIL = b"\n]}\n"

# Perfetto would show \u escapes as they are written.
_compact = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode
_flow_ids = itertools.count(1)


def encode(record: Record, sources: Sequence[Record], is_new_track: bool, is_first: bool) -> bytes:
    events = [*(_names(record) if is_new_track else ()), _slice(record)]
    for source in sources:
        flow = {"cat": "dependency", "name": "wait", "id": next(_flow_ids)}
        events.append({"ph": "s", **flow, **_inside(source)})
        events.append({"ph": "f", "bp": "e", **flow, **_inside(record)})
    text = ("" if is_first else ",\n") + ",\n".join(map(_compact, events))
    return text.encode(errors="backslashreplace")  # for a lone surrogate, that is JSON's escape


def _names(record: Record) -> Iterator[dict[str, Any]]:
    for what, name in (
        ("process_name", f"usmrt context {record.context}"),
        ("thread_name", track_name(record)),
    ):
        yield {"ph": "M", "name": what, **_track(record), "args": {"name": name}}


def _slice(record: Record) -> dict[str, Any]:
    times = {"ts": record.start_ns / 1000, "dur": (record.end_ns - record.start_ns) / 1000}
    label = {"cat": record.kind, "name": record.name}
    return {"ph": "X", **label, **_track(record), **times, "args": details(record)}


def _track(record: Record) -> dict[str, int]:
    return {"pid": record.context, "tid": record.stream}


def _inside(record: Record) -> dict[str, Any]:
    """An arrow's end belongs to the slice that encloses it."""
    return {**_track(record), "ts": (record.start_ns + record.end_ns) // 2 / 1000}


def read(file: BinaryIO) -> Iterator[Slice]:
    """The file is just past its HEAD."""
    for line in file:
        if line.strip() == TAIL.strip():
            return
        try:
            events = [_parsed(line.rstrip().removesuffix(b","))] if line.strip() else []
        except (ValueError, Unreadable):
            yield from _rest(line + file.read())
            return
        yield from _slices(events)
    raise Unreadable(CUT_SHORT)


def _rest(text: bytes) -> Iterator[Slice]:
    """From the first line that is not one event, as when an editor has joined or wrapped some."""
    try:
        events = _parsed(HEAD + text)["traceEvents"]
    except (ValueError, Unreadable):
        if b"\n" not in text.rstrip():
            raise Unreadable(CUT_SHORT) from None
        raise
    return _slices(events)


def read_reformatted(text: bytes) -> Iterator[Slice]:
    """For a trace that an editor or another tool has saved again."""
    try:
        trace = _parsed(text)
        is_ours = trace["otherData"]["producer"] == "usmrt"
    except json.JSONDecodeError as error:
        if '"usmrt"' not in error.doc:
            raise Unreadable(FOREIGN) from None
        raise Unreadable(f"is not valid JSON: line {error.lineno}: {error.msg}") from None
    except (KeyError, TypeError, ValueError):
        is_ours = False
    if not is_ours:
        raise Unreadable(FOREIGN)
    return _slices(trace["traceEvents"])


def _parsed(text: bytes) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except UnicodeDecodeError as error:
        byte = error.object[error.start]
        raise Unreadable(f"is not Unicode text: it has the byte {byte:#04x}") from None


def _slices(events: Iterable[Any]) -> Iterator[Slice]:
    for event in events:
        if event["ph"] == "X":
            start_ns, ns = round(event["ts"] * 1000), round(event["dur"] * 1000)
            label = event["cat"], event["name"], event["tid"]
            yield checked_slice(*label, start_ns, start_ns + ns, event["args"])
