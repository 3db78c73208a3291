import ctypes
import queue as queues
import textwrap

import numpy as np

from .conftest import HERE

CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint32, ctypes.c_void_p)
OUT_OF_ORDER = "OUT_OF_ORDER_EXEC_MODE_ENABLE"


def test_a_wait_list_orders_two_queues(ur, session, gate):
    other, value = session.new_queue(), session.shared(1)
    with gate() as held:
        fill = session.enqueue("USMFill", value, 1, b"\1", 4, queue=other, after=[held])
        assert (session.status(fill), value[0]) == ("SUBMITTED", 0)
        assert ur.number("QueueGetInfo", other, "queue_info.EMPTY") == 0
    ur.EventWait(1, [fill])
    assert (session.status(fill), value[0]) == ("COMPLETE", 0x01010101)
    assert ur.number("QueueGetInfo", other, "queue_info.EMPTY") == 1


def test_only_a_barrier_holds_up_an_out_of_order_queue(ur, session, gate):
    queue, value = session.new_queue(OUT_OF_ORDER), session.shared(1)
    with gate(queue):
        fill = session.enqueue("USMFill", value, 1, b"\1", 4, queue=queue)
        ur.EventWait(1, [session.enqueue("EventsWait", queue=queue, after=[fill])])
        assert value[0] == 0x01010101
        session.enqueue("EventsWaitWithBarrier", queue=queue)
        behind = session.enqueue("USMFill", value, 1, b"\2", 4, queue=queue)
        assert session.status(behind) == "SUBMITTED"
    ur.QueueFinish(queue)
    assert value[0] == 0x02020202


def test_an_event_of_another_context_is_waited_for(session, open_session):
    other, size = open_session(), 1 << 22
    theirs, copied = other.allocate("Host", size), np.zeros(size, np.uint8)
    fill = other.enqueue("USMFill", theirs, 1, b"\3", size)
    session.enqueue("USMMemcpy", True, copied, theirs, size, after=[fill])
    assert (copied == 3).all()


def test_a_callback_outlives_the_clients_reference(ur, session, gate):
    calls = queues.SimpleQueue()
    callback = CALLBACK(lambda event, status, data: calls.put((session.status(event), data)))
    with gate():
        event = ur.make("EnqueueEventsWait", session.queue, 0, None)
        ur.EventSetCallback(event, "execution_info.COMPLETE", callback, 7)
        ur.EventRelease(event)
        assert calls.empty()
    assert calls.get() == ("COMPLETE", 7)


def test_an_event_tells_its_command_and_ordered_times(ur, session):
    queue = session.new_queue("PROFILING_ENABLE")
    event = session.enqueue("USMFill", session.shared(4096), 1, b"\1", 4096, queue=queue)
    stages = ["QUEUED", "SUBMIT", "START", "END", "COMPLETE"]
    times = [
        ur.number("EventGetProfilingInfo", event, f"profiling_info.COMMAND_{stage}")
        for stage in stages
    ]
    assert times == sorted(times)
    assert times[0] < times[-1]
    assert ur.number("EventGetInfo", event, "event_info.COMMAND_QUEUE") == queue
    command = ur.number("EventGetInfo", event, "event_info.COMMAND_TYPE")
    assert command == ur.constant("command.USM_FILL")


def test_ctrl_c_ends_a_wait_and_reaches_the_python_host(run_python):
    job = textwrap.dedent("""
        import ctypes, os, signal, sys, threading, time
        from unified_runtime.client import Client, Session

        signal.signal(signal.SIGINT, signal.default_int_handler)
        session, opened, main = Session(Client()), threading.Event(), threading.get_ident()

        def is_waiting():
            frame = sys._current_frames()[main]
            while frame and not frame.f_code.co_filename.endswith("entries/queue.py"):
                frame = frame.f_back
            return frame is not None and frame.f_code.co_name == "finish"

        @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
        def interrupt(_):
            while not is_waiting():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)
            opened.wait()

        session.enqueue("HostTaskExp", interrupt, None, None)
        try:
            session.finish()
        except KeyboardInterrupt:
            print("interrupted")
        opened.set()
        session.finish()
        print("finished")
    """)
    assert run_python(job, PYTHONPATH=str(HERE.parent)) == "interrupted\nfinished\n"
