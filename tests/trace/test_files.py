"""Trace files: their format, sharing one, and paths that cannot be written."""

import os
import subprocess
import sys
import textwrap

import pytest

import usmrt
from usmrt.trace.reading import read_slices

from .conftest import SOURCE, events_in

FORMATS = pytest.mark.parametrize("name", ["out.json", "out.pftrace"])


def run_traced(path, body):
    """A process with a queue on the default context, traced through the environment."""
    script = f"""
import os, numpy as np, usmrt
q = usmrt.Queue("cpu")
add, counter = q.compile({SOURCE!r})["add"], q.zeros(1, np.int32, kind="host")
{textwrap.dedent(body)}
"""
    environment = {**os.environ, "USMRT_TRACE": str(path)}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_the_file_is_whole_from_the_start_and_after_each_wait(rig, tmp_path):
    path = tmp_path / 'a "trace" \N{SNOWMAN}.json'
    path.write_text("left from another run" * 1000)
    traced = rig(path)
    assert events_in(path) == []
    for count in 1, 2:
        traced.add().wait()
        assert [event["name"] for event in events_in(path)] == ["add"] * count


def test_streams_are_named_tracks_joined_by_arrows(rig, tmp_path):
    traced = rig(path := tmp_path / "out.json")
    release = traced.hold(traced.counter)
    last = traced.add(q=traced.queue())
    release()
    last.wait()

    slices = events_in(path)
    names = [event for event in events_in(path, "M") if event["name"] == "thread_name"]
    assert [event["args"]["name"] for event in names] == [
        f"cpu:0 stream {event['tid']}" for event in slices
    ]
    [start], [finish] = events_in(path, "s"), events_in(path, "f")
    assert all(start[key] == finish[key] for key in ("id", "cat", "name"))
    assert finish["bp"] == "e"
    for end, enclosing in zip((start, finish), slices, strict=True):
        assert (end["pid"], end["tid"]) == (enclosing["pid"], enclosing["tid"])
        assert enclosing["ts"] < end["ts"] < enclosing["ts"] + enclosing["dur"]


@FORMATS
def test_contexts_share_a_file_together_and_in_turn(rig, tmp_path, name):
    path = tmp_path / name
    (tmp_path / "link").symlink_to(tmp_path)
    first, second = rig(path), rig(str(tmp_path / "link" / name))
    first.add(1)
    second.add(2)
    first.context.close()
    second.add(1)
    second.context.close()
    rig(path).add(5).wait()
    streams = [each.stream for each in read_slices(path)]
    assert sorted(map(streams.count, set(streams))) == [1, 3, 5]


@pytest.mark.parametrize("is_open", [False, True])
def test_a_deleted_file_is_started_again(rig, tmp_path, is_open):
    first = rig(path := tmp_path / "out.json")
    first.add(3).wait()
    if not is_open:
        first.context.close()
    path.unlink()
    rig(path).add().wait()
    assert len(events_in(path)) == 1


def test_closing_gives_the_descriptor_back(rig, tmp_path):
    rig(path := tmp_path / "out.json").context.close()
    opened = {os.path.realpath(f"/proc/self/fd/{each}") for each in os.listdir("/proc/self/fd")}
    assert str(path.resolve()) not in opened


def test_exit_records_the_queued_work_of_every_context(tmp_path):
    body = """
        q.launch(add, 1, 1, counter, 1)
        other = usmrt.Queue(context=usmrt.Context("cpu"))
        other.zeros(10, kind="device")
    """
    done = run_traced(path := tmp_path / "out.json", body)
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(event["name"] for event in events_in(path)) == ["add", "fill"]


def test_a_killed_process_leaves_a_trace_up_to_its_last_wait(tmp_path):
    body = "q.launch(add, 1, 1, counter, 1).wait(); os.kill(os.getpid(), 9)"
    assert run_traced(path := tmp_path / "out.json", body).returncode == -9
    assert len(events_in(path)) == 1


def test_a_second_process_writes_beside_the_first(rig, tmp_path):
    rig(path := tmp_path / "out.json").add(2).wait()
    done = run_traced(path, "q.launch(add, 1, 1, counter, 1); print(os.getpid())")
    assert len(events_in(path)) == 2
    assert len(events_in(tmp_path / f"out.{int(done.stdout)}.json")) == 1


def test_a_full_disk_ends_the_trace_and_not_the_program(tmp_path):
    body = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        for _ in range(50):
            q.launch(add, 1, 1, counter, 1).wait()
        print(counter[0])
    """
    done = run_traced(path := tmp_path / "out.json", body)
    assert (done.returncode, done.stdout) == (0, "50\n")
    assert done.stderr.count("stops here: File too large") == 1
    assert 0 < len(events_in(path)) < 50


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing/out.json", "No such file"),
        (".", "Is a directory"),
        ("folder/", "names no file"),
        ("pipe", "No such device"),
        ("nul\0.json", "null"),
    ],
)
def test_a_path_that_cannot_be_written_is_refused_at_once(tmp_path, name, cause):
    os.mkfifo(tmp_path / "pipe")
    path = f"{tmp_path}/{name}"
    with pytest.raises(usmrt.ArgumentError, match=cause) as caught:
        usmrt.Context("cpu", trace=path)
    assert repr(path) in str(caught.value)
