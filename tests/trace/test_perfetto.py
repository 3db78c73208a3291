"""The `perfetto` package's own schema parses the protobuf traces, and names stay text in both."""

import importlib
import os

import pytest

from usmrt.trace.reading import read_slices
from usmrt.trace.record import Record
from usmrt.trace.trace_file import FileSink

from .conftest import events_in

ODD_NAMES = [
    "ns::scale<float, 3>",
    "quote<'\"'>",
    "back\\slash",
    "two\nlines\r\t\x1b[31m",
    '"},{"ph":"X"}]}',
    "\n]}\n",
    "größe_核_\N{ROCKET}\N{LINE SEPARATOR}",
    "<script>%s{0}$x$",
    "long" * 5000,
]


def perfetto(module):
    name = f"perfetto.{module}"
    return importlib.import_module(name) if os.environ.get("CI") else pytest.importorskip(name)


def write_odd_names(path):
    """Each kernel is on the other stream from the last, and follows it."""
    sink, sources = FileSink(path), []
    for index, name in enumerate(ODD_NAMES, 1):
        place = {"context": 1, "device": "cpu:0", "stream": 1 + index % 2}
        times = {"start_ns": 1000 * index, "end_ns": 1000 * index + 500}
        record = Record(index, "kernel", name, **place, **times, grid=(1, 1, 1), block=(1, 1, 1))
        sink.add(record, sources)
        sources = [record]
    sink.close()


def parse(path):
    schema = perfetto("protos.perfetto.trace.perfetto_trace_pb2")
    trace = schema.Trace.FromString(path.read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size  # every field is one of the schema's
    assert all(packet.trusted_packet_sequence_id for packet in trace.packet)
    tracks = {
        packet.track_descriptor.uuid: packet.track_descriptor
        for packet in trace.packet
        if packet.HasField("track_descriptor")
    }
    by_type = {"TYPE_SLICE_BEGIN": [], "TYPE_SLICE_END": [], "TYPE_INSTANT": []}
    for packet in trace.packet:
        if packet.HasField("track_event"):
            assert packet.track_event.track_uuid in tracks
            by_type[schema.TrackEvent.Type.Name(packet.track_event.type)].append(packet)
    return tracks, *by_type.values()


def test_perfettos_library_reads_a_run(rig, tmp_path):
    traced = rig(path := tmp_path / "out.pftrace")
    release = traced.hold(traced.counter)
    other = traced.queue()
    other.fill(traced.counter, 0)
    traced.launch("put<int, 3>", traced.counter, q=other)
    release()
    traced.context.close()

    tracks, begins, ends, [mark] = parse(path)
    hold, fill, put = (packet.track_event for packet in begins)
    assert [hold.name, fill.name, put.name] == ["hold", "fill", "put<int, 3>"]
    assert [*hold.categories, *fill.categories] == ["kernel", "fill"]
    assert {each.name: each.uint_value for each in fill.debug_annotations}["bytes"] == 4
    assert hold.track_uuid != fill.track_uuid == put.track_uuid
    assert tracks[hold.track_uuid].name.startswith("cpu:0 stream ")
    assert tracks[tracks[hold.track_uuid].parent_uuid].name.startswith("context ")
    assert mark.track_event.track_uuid == hold.track_uuid
    assert list(mark.track_event.flow_ids) == list(fill.terminating_flow_ids) != []
    assert begins[0].timestamp < mark.timestamp < ends[0].timestamp <= begins[1].timestamp
    assert [(each.start_ns, each.end_ns) for each in read_slices(path)] == [
        (begin.timestamp, end.timestamp) for begin, end in zip(begins, ends, strict=True)
    ]


def test_perfettos_library_reads_odd_names(tmp_path):
    write_odd_names(path := tmp_path / "out.pftrace")
    assert [packet.track_event.name for packet in parse(path)[1]] == ODD_NAMES
    assert [each.name for each in read_slices(path)] == ODD_NAMES


def test_odd_names_stay_text_in_json(tmp_path):
    write_odd_names(path := tmp_path / "out.json")
    assert [event["name"] for event in events_in(path)] == ODD_NAMES
    assert [each.name for each in read_slices(path)] == ODD_NAMES


def test_json_names_are_utf8_since_perfetto_does_not_decode_escapes(tmp_path):
    write_odd_names(tmp_path / "out.json")
    assert "größe_核_\N{ROCKET}".encode() in (tmp_path / "out.json").read_bytes()
