"""`usmrt trace FILE`."""

import json
import random

import pytest

from usmrt import cli
from usmrt.trace.record import Record
from usmrt.trace.trace_file import FileSink

FORMATS = pytest.mark.parametrize("name", ["out.json", "out.pftrace"])
KERNEL = {"grid": (1, 1, 1), "block": (1, 1, 1)}

# Kind, name, stream, start and end in microseconds, and other fields.
COMMANDS = [
    ("prefetch", "prefetch", 1, 0, 10, {"nbytes": 4096, "to": "device"}),
    ("kernel", "slow", 1, 10, 50, KERNEL),
    ("kernel", "quick\x1b[2J", 2, 20, 30, KERNEL),
    ("copy", "copy", 3, 25, 55, {"nbytes": 1_000_000}),
    ("kernel", "slow", 2, 70, 90, KERNEL),
    ("prefetch", "migration", 1, 90, 100, {"nbytes": 512, "to": "host"}),
]

EXPECTED = r"""
kernel        launches     total      mean   longest
slow                 2  60.00 us  30.00 us  40.00 us
quick\x1b[2J         1  10.00 us  10.00 us  10.00 us

transfer            count     total      bytes
prefetch to device      1  10.00 us      4,096
prefetch to host        1  10.00 us        512
copy                    1  30.00 us  1,000,000
fill                    0      0 ns          0

cpu:0
  busy for 85.00 us of 100.00 us
  overlap 1.41x while busy, with at most 3 at once
  a kernel ran during 50% of the time spent on transfers
"""[1:]


def write(path, commands=COMMANDS):
    sink = FileSink(path)
    for index, (kind, name, stream, start, end, more) in enumerate(commands, 1):
        sink.add(
            Record(index, kind, name, 1, "cpu:0", stream, start * 1000, end * 1000, **more), []
        )
    sink.close()
    return path


@pytest.fixture
def summarise(capsys):
    def run(path):
        return cli.main(["trace", str(path)]), *capsys.readouterr()

    return run


@FORMATS
def test_the_figures_are_those_worked_out_on_paper(tmp_path, summarise, name):
    assert summarise(write(tmp_path / name)) == (0, EXPECTED, "")


@FORMATS
def test_a_trace_of_nothing(tmp_path, summarise, name):
    assert summarise(write(tmp_path / name, [])) == (0, "The trace has no commands.\n", "")


def test_a_trace_that_was_laid_out_anew(tmp_path, summarise):
    path = write(tmp_path / "out.json")
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True))
    assert summarise(path) == (0, EXPECTED, "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \n\n"])
def test_a_trace_that_an_editor_saved_again(tmp_path, summarise, encoding, line_end):
    path = write(tmp_path / "out.json")
    path.write_bytes(path.read_text().rstrip().replace("\n", line_end).encode(encoding))
    assert summarise(path) == (0, EXPECTED, "")


@pytest.mark.parametrize(
    ("old", "new"), [("},\n", "}, "), (',"args"', ',\n"args"'), ("\n]}", "]}"), ("]}", "]\n}")]
)
def test_a_trace_whose_lines_an_editor_joined_or_wrapped(tmp_path, summarise, old, new):
    text = (path := write(tmp_path / "out.json")).read_text()
    middle = len(text) // 2
    assert old in text[middle:]
    path.write_text(text[:middle] + text[middle:].replace(old, new))
    assert summarise(path) == (0, EXPECTED, "")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace("slow", "café").encode("cp1252"), "it has the byte 0xe9"),
        (lambda text: text[:-9].encode("utf-8-sig"), "is not valid JSON: line 13"),
    ],
    ids=["code page", "cut"],
)
def test_a_trace_that_an_editor_spoiled_names_the_cause(tmp_path, summarise, change, cause):
    path = write(tmp_path / "out.json")
    path.write_bytes(change(path.read_text()))
    status, _, error = summarise(path)
    assert status == 1 and cause in error, error


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"some text", "not a trace that usmrt wrote"),
        (b"\x89PNG\xff\x00", "not a trace that usmrt wrote"),
        (b"[1, 2]", "not a trace that usmrt wrote"),
        (b'{"traceEvents": [{"ph": "X"}]}', "not a trace that usmrt wrote"),
        (b'{"a":' * 100_000, "not a trace that usmrt wrote"),
        (b'{"otherData": {"producer": "usmrt"}, "traceEvents": [{"ph": "X"}]}', "is damaged"),
    ],
    ids=range(8),
)
def test_other_files_are_refused_by_name(tmp_path, summarise, contents, cause):
    path = tmp_path / "out.json"
    if contents is not None:
        path.write_bytes(contents)
    status, printed, error = summarise(path)
    assert (status, printed) == (1, "")
    assert cause in error and str(path) in error


def test_json_cut_at_any_byte_is_reported(tmp_path, summarise):
    whole = (path := write(tmp_path / "out.json", COMMANDS[:1])).read_bytes().rstrip()
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        status, _, error = summarise(path)
        assert status == 1 and "is cut short" in error, length


def test_protobuf_cut_inside_a_slice_is_reported(tmp_path, summarise):
    whole = (path := write(tmp_path / "out.pftrace")).read_bytes()
    for missing in range(1, 60):
        path.write_bytes(whole[:-missing])
        status, _, error = summarise(path)
        assert status == 1 and "is cut short" in error, missing


@FORMATS
def test_damage_never_gives_a_traceback(tmp_path, summarise, name):
    whole = (path := write(tmp_path / name)).read_bytes()
    choose, statuses = random.Random(0), set()
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[choose.randrange(len(whole))] = choose.choice(b'\x00\xff\x80-9e",[')
        path.write_bytes(damaged)
        statuses.add(summarise(path)[0])
    assert statuses == {0, 1}
