"""What the layer records, seen through a callback."""

import gc
import inspect
import itertools
import threading
import time

import numpy as np
import pytest
from core.stand_in import LateDevice

import usmrt
from usmrt.trace.forwarding import Forwarding
from usmrt.trace.record import Record
from usmrt.trace.tracks import Traced


class Mirrored(LateDevice):
    def elapsed_ns(self, device, start, end):
        return 0


def test_each_kind_of_command_is_recorded_by_its_wait(rig):
    records = []
    q = (traced := rig(records.append)).q
    on_device, shared = q.malloc_device((10, 100), np.int32), q.asarray(np.zeros(4096, np.int32))
    q.fill(on_device, 7)
    q.copy(on_device[:, :30], np.ones((10, 30), np.int32))
    q.launch(traced.program["add"], (2, 3), 4, shared, 1, shared=64).wait()

    fill, copy, prefetch, kernel = records
    assert (fill.kind, fill.nbytes) == ("fill", 4000)
    assert (copy.kind, copy.nbytes) == ("copy", 1200)
    assert (prefetch.kind, prefetch.to) == ("prefetch", "device")
    assert prefetch.nbytes == traced.context.stats.prefetched_bytes >= shared.nbytes
    assert (kernel.kind, kernel.name, kernel.device) == ("kernel", "add", "cpu:0")
    assert (kernel.grid, kernel.block, kernel.shared) == ((2, 3, 1), (4, 1, 1), 64)
    times = [ns for record in records for ns in (record.start_ns, record.end_ns)]
    assert times == sorted(set(times))
    assert shared[0] == 24


def test_runtime_migration_shows_as_prefetches_in_both_directions(rig):
    records = []
    traced = rig(records.append, devices=Mirrored(has_mirrors=True), migration="runtime")
    shared = traced.q.asarray(np.zeros(1000, np.int32))
    view = shared.numpy()
    traced.launch("add", shared, 5).wait()  # the wait itself brings the viewed bytes back
    assert view[0] == 5

    up, down = (record for record in records if record.kind != "kernel")
    assert (up.kind, up.name, up.to, up.nbytes) == ("prefetch", "migration", "device", 4000)
    assert (down.kind, down.name, down.to, down.nbytes) == ("prefetch", "migration", "host", 4000)


def test_times_are_the_devices_and_not_those_of_submission(rig):
    records = []
    traced = rig(records.append)
    release = traced.hold(traced.cell())
    traced.add()
    marker = traced.queue(profiling=True)
    submitted = traced.launch("add", traced.cell(), 1, q=marker).end_ns
    time.sleep(0.01)
    release()
    traced.q.wait()

    beside, held, behind = records
    assert beside.end_ns < held.end_ns < behind.start_ns
    assert submitted < behind.start_ns


def test_a_running_kernel_does_not_hold_back_the_records_of_other_streams(rig):
    records = []
    traced = rig(records.append)
    release = traced.hold(traced.cell())
    traced.add(q=traced.queue()).wait()
    assert [record.name for record in records] == ["add"]
    release()
    traced.q.wait()
    assert [record.name for record in records] == ["add", "hold"]
    assert records[0].stream != records[1].stream


@pytest.mark.parametrize("second_device", ["cpu:0", "cpu:1"])
def test_a_wait_across_streams_names_its_source(rig, second_device):
    records = []
    traced = rig(records.append, devices=["cpu:0", "cpu:1"])
    written = traced.cell()
    release = traced.hold(written)
    other = traced.queue(second_device)
    traced.launch("assign", traced.cell(), written, q=other)
    last = traced.add(q=other)
    release()
    last.wait()

    source, dependent, later = records
    assert (source.name, dependent.name, dependent.device) == ("hold", "assign", second_device)
    assert (source.follows, dependent.follows, later.follows) == ((), (source.id,), ())
    assert source.end_ns <= dependent.start_ns


def test_a_dependency_is_followed_through_a_barrier(rig):
    records = []
    traced = rig(records.append)
    release = traced.hold(traced.cell())
    barrier = traced.queue().barrier(depends_on=traced.q.barrier())
    last = traced.launch("add", traced.counter, 1, q=traced.queue(), depends_on=barrier)
    release()
    last.wait()
    assert [record.follows for record in records] == [(), (records[0].id,)]


def test_each_kernel_of_a_replay_is_named(rig):
    records = []
    traced = rig(records.append)
    out = traced.cell()
    with traced.q.capture() as graph:
        traced.add()
        node = traced.launch("assign", out, traced.counter)
    traced.q.replay(graph)
    node.update(kernel=traced.program["put<int, 9>"], args=(out,))
    traced.q.replay(graph).wait()
    assert [record.name for record in records] == ["add", "assign", "add", "put<int, 9>"]
    assert (traced.counter[0], out[0]) == (2, 9)


def test_a_fault_that_the_layer_sees_first_is_raised_once_by_the_right_wait(rig):
    records = []
    traced = rig(records.append)
    before, failed = traced.add(), traced.launch("fail")
    idle = traced.queue()
    while len(records) < 2:
        idle.wait()  # the layer asks after every stream, and the core after none
    before.wait()
    with pytest.raises(usmrt.KernelError, match="fail"):
        failed.wait()
    traced.add().wait()
    assert [record.name for record in records] == ["add", "fail", "add"]


def test_a_fault_survives_a_long_run_with_no_waits(rig):
    records = []
    traced = rig(records.append)
    traced.launch("fail")
    traced.add(1000)
    with pytest.raises(usmrt.KernelError, match="fail"):
        traced.q.wait()
    traced.q.wait()
    assert len(records) == 1001


def test_a_lost_device_is_still_reported_and_leaves_a_trace_up_to_the_fault(rig):
    class Sticky(Mirrored):
        """As on NVIDIA, every call about an event fails once a kernel has."""

        is_lost = False

        def wait_event(self, device, event, timeout):
            self.elapsed_ns(device, event, event)
            return super().wait_event(device, event, timeout)

        def elapsed_ns(self, device, start, end):
            if self.is_lost:
                raise usmrt.KernelError("an illegal address")
            return 0

    records, device = [], Sticky()
    traced = rig(records.append, devices=device)
    traced.add().wait()
    device.is_lost = True
    traced.add(300)
    with pytest.raises(usmrt.KernelError, match="illegal address"):
        traced.q.wait()
    with pytest.raises(usmrt.KernelError, match="illegal address"):
        traced.context.close()
    assert len(records) == 1


def test_a_refused_command_leaves_no_record(rig):
    records = []
    traced = rig(records.append)
    with pytest.raises(usmrt.LaunchError):
        traced.q.launch(traced.program["add"], 1, 4096, traced.counter, 1)
    traced.add().wait()
    assert len(records) == 1


def test_threads_lose_no_record(rig):
    records = []
    traced = rig(records.append)

    def work():
        q = traced.queue()
        for _ in range(20):
            traced.add(10, q=q).wait()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({record.id for record in records}) == len(records) == traced.counter[0] == 800
    assert all(source < record.id for record in records for source in record.follows)
    in_streams = sorted(records, key=lambda record: (record.stream, record.id))
    for first, second in itertools.pairwise(in_streams):
        assert first.stream != second.stream or first.end_ns < second.start_ns


@pytest.mark.parametrize("to_file", [False, True])
def test_finished_commands_are_let_go_without_any_wait(rig, tmp_path, to_file):
    traced = rig(tmp_path / "out.json" if to_file else lambda record: None)
    queues = [traced.q, traced.queue()]
    for _ in range(30):
        for q in queues * 50:  # each launch follows the last, on the other stream
            event = traced.add(q=q)
        while not event.done:
            time.sleep(0.001)
    gc.collect()
    held = [each for each in gc.get_objects() if type(each) in (Traced, Record)]
    assert len(held) < 1000


def test_a_layer_forwards_every_method_of_an_adapter():
    methods = {name for name, _ in inspect.getmembers(usmrt.Adapter, inspect.isfunction)}
    assert {name for name in methods if not name.startswith("_")} <= set(vars(Forwarding))
