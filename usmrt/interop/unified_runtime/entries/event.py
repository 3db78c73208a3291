"""Events, wait lists, and the commands that only order others."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from typing import Self

from ....errors import Error
from .. import internals, raw, spec
from ..calls import Pointer, entry, serve_reference_counting
from ..handles import Handle
from ..query import Query
from ..spec import Refusal
from ..structs import Flags
from .queue import Queue


class Event(Handle):
    stale_code = "INVALID_EVENT"

    def __init__(self, queue: Queue, event: internals.Event, command: str, queued_ns: int) -> None:
        self.queue = queue
        self.core = event
        self.command = command
        self.queued_ns = queued_ns
        self.error: Error | None = None
        self._is_settled = False
        super().__init__(queue)

    def settle(self) -> None:
        """Waits. An error of the work is kept for the event's waiters and for its queue's."""
        if self._is_settled:
            return
        try:
            self.core.wait()
        except Error as error:
            if not self.core.done:
                raise  # the wait itself was refused
            self.error = self.error or error
            self.queue.unreported.append(error)
        self._is_settled = True

    def wait(self) -> None:
        self.settle()
        if self.error is not None:
            with contextlib.suppress(ValueError):
                self.queue.unreported.remove(self.error)
            raise Refusal("IN_EVENT_LIST_EXEC_STATUS", str(self.error))

    def status(self) -> str:
        if not (self._is_settled or self.core.done):
            return "SUBMITTED"
        self.settle()
        return "COMPLETE" if self.error is None else "ERROR"

    def times(self) -> tuple[int, int]:
        self.settle()
        start, end = self.core.start_ns, self.core.end_ns
        drift = max(self.queued_ns - start, 0)  # of the device's clock, behind the host's
        return start + drift, end + drift


serve_reference_counting(Event)


class Order:
    """The last three parameters of a command: what it waits for, and where its event goes."""

    def __init__(self, events: list[Event], event_out: int) -> None:
        self.events = events
        self._event_out = event_out
        self._queued_ns = time.monotonic_ns()

    @classmethod
    def from_words(cls, count: int, handles: int, event_out: int) -> Self:
        if bool(count) != bool(handles):
            raise Refusal("INVALID_EVENT_WAIT_LIST", f"{count} events are listed at {handles:#x}")
        try:
            events = list(map(Event.from_words, raw.words(handles, count))) if count else []
        except Refusal as refusal:
            raise Refusal("INVALID_EVENT_WAIT_LIST", str(refusal)) from None
        return cls(events, event_out)

    def dependencies(self, queue: Queue) -> list[internals.Event]:
        """An event of another context is waited for now: contexts share no streams."""
        for event in self.events:
            if event.error is not None or event.queue.context is not queue.context:
                event.wait()
        return [event.core for event in self.events if event.queue.context is queue.context]

    def conclude(
        self, queue: Queue, event: internals.Event, command: str, blocking: int = 0
    ) -> None:
        if blocking:
            event.wait()
        if self._event_out:
            raw.write_word(self._event_out, Event(queue, event, command, self._queued_ns).address)


@entry("urEventGetInfo")
def get_event_info(event: Event, query: Query) -> None:
    answers = {
        "COMMAND_QUEUE": event.queue,
        "CONTEXT": event.queue.context,
        "COMMAND_TYPE": event.command,
        "COMMAND_EXECUTION_STATUS": event.status,
        "REFERENCE_COUNT": event.references,
    }
    query.answer("event_info", answers)


@entry("urEventGetProfilingInfo")
def get_profiling_info(event: Event, query: Query) -> None:
    spec.name_of("profiling_info", query.property)
    if not event.queue.is_profiling:
        raise Refusal("PROFILING_INFO_NOT_AVAILABLE", "the event's queue has no PROFILING_ENABLE")
    if query.value_out and not query.capacity:
        raise Refusal("INVALID_VALUE", "the time's buffer has 0 bytes")
    answers = {
        "COMMAND_QUEUED": event.queued_ns,
        "COMMAND_SUBMIT": event.queued_ns,
        "COMMAND_START": lambda: event.times()[0],
        "COMMAND_END": lambda: event.times()[1],
        "COMMAND_COMPLETE": lambda: event.times()[1],
    }
    query.answer("profiling_info", answers)


@entry("urEventWait", is_cleanup=True)
def wait_for_events(count: int, handles: Pointer) -> None:
    if not count:
        raise Refusal("INVALID_VALUE", "the list has 0 events")
    events = [Event.from_words(handle) for handle in raw.words(handles, count)]
    for event in events:
        event.settle()
    for event in events:
        event.wait()


@entry("urEventSetCallback")
def set_callback(event: Event, status: int, function: Pointer, data: int) -> None:
    name = spec.name_of("execution_info", status)
    if name == "QUEUED":
        raise Refusal("UNSUPPORTED_ENUMERATION", "every event begins as QUEUED")

    def notify() -> None:
        try:
            if name != "SUBMITTED":  # HIP does not say when a command begins to run
                event.settle()
            raw.call(function, event.address, status, data)
        finally:
            event.let_go()

    event.hold()
    if name == "SUBMITTED" or event.core.done:
        notify()
    else:
        threading.Thread(target=notify, name="usmrt-ur-callback", daemon=True).start()


@entry("urEnqueueEventsWait")
def enqueue_wait(queue: Queue, order: Order) -> None:
    event = queue.marker(order.dependencies(queue)) if order.events else queue.barrier(())
    order.conclude(queue, event, "EVENTS_WAIT")


@entry("urEnqueueEventsWaitWithBarrier")
def enqueue_barrier(queue: Queue, order: Order) -> None:
    order.conclude(queue, queue.barrier(order.dependencies(queue)), "EVENTS_WAIT_WITH_BARRIER")


@entry("urEnqueueEventsWaitWithBarrierExt")
def enqueue_barrier_with_hints(queue: Queue, properties: int, order: Order) -> None:
    spec.flag_names("exp_enqueue_ext_flag", Flags.at(properties).flags)
    enqueue_barrier(queue, order)


@entry("urEnqueueHostTaskExp", revision="2026")
def enqueue_host_task(
    queue: Queue, function: Pointer, data: int, properties: int, order: Order
) -> None:
    spec.flag_names("exp_host_task_flag", Flags.at(properties).flags)
    task = functools.partial(raw.call, function, data)
    order.conclude(queue, queue.host_task(task, order.dependencies(queue)), "HOST_TASK_EXP")
