"""Random programs on several queues give the result of running them in order."""

import pytest

import usmrt

from . import programs
from .stand_in import LateDevice
from .support import KERNELS, checked_context


def gives_the_in_order_result(context, seed, orders, extra=("add_through",)):
    with context:
        queues = [usmrt.Queue(context=context, in_order=in_order) for in_order in orders]
        program = queues[0].compile(KERNELS)
        arrays, models = programs.starting_arrays(queues[0]), programs.starting_data()
        for command in programs.random_program(seed, extra=extra):
            command.on_queue(queues[command.queue % len(queues)], program, arrays)
            command.on_numpy(models)
        if "task" in extra:  # its accesses are unknown, so a read does not wait for it
            queues[0].wait()
        return programs.agree(arrays, models)


@pytest.mark.parametrize("orders", [(False,), (True, True, True), (True, False, False)], ids=str)
@pytest.mark.parametrize("where", ["native", "checked", "late"])
def test_any_mix_of_queues(where, orders):
    for seed in range(15):
        if where == "late":
            context = usmrt.Context(LateDevice(seed))
        else:
            context = usmrt.Context() if where == "native" else checked_context()
        assert gives_the_in_order_result(context, seed, orders), f"seed {seed}"


@pytest.mark.parametrize("in_order", [True, False])
def test_host_tasks_take_their_place(in_order):
    for seed in range(10):
        extra = ("task", "task", "add_through")
        assert gives_the_in_order_result(checked_context(), seed, (in_order,), extra), seed


def test_a_dependent_chain_stays_on_one_stream_with_no_wait():
    device = LateDevice()
    q = usmrt.Queue(context=usmrt.Context(device, migration="none"), in_order=False)
    mix = q.compile(KERNELS)["mix"]
    a, b = q.zeros(8, "u4"), q.zeros(8, "u4")
    for _ in range(50):
        q.launch(mix, 1, 8, a, b, 8)
        a, b = b, a
    assert "wait" not in device.log
    assert [len(commands) for commands in device.streams.values()] == [50]


def test_bookkeeping_is_bounded_and_shrinks():
    q = usmrt.Queue(context=usmrt.Context(), in_order=False)
    add = q.compile(KERNELS)["add"]
    a = q.zeros(5000, "u4", "device")
    events = [q.launch(add, 1, 1, a[i : i + 1], 1, i) for i in range(a.size)]
    ledger = a._region.chunk().ledger
    assert len(ledger.spans) <= 64
    assert max(len(span.accesses) for span in ledger.spans) <= 64
    q.launch(add, 1, 1, a, 1, 0).wait()
    assert [len(span.accesses) for span in ledger.spans] == [1]
    q.wait()
    assert not any(stream._markers or stream._epilogues for stream in q._scheduler.streams)
    assert a.to_host().tolist() == list(range(len(events)))
