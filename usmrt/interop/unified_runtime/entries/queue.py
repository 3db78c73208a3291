"""Queues."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Sequence

from ....errors import DeviceError, Error
from .. import collector, internals, raw, spec
from ..calls import Pointer, entry, serve_reference_counting
from ..handles import Handle
from ..query import Query
from ..spec import Refusal
from ..structs import Flags
from .context import Context
from .platform import Device

_CONTRADICTIONS = (
    {"PRIORITY_HIGH", "PRIORITY_LOW"},
    {"SUBMISSION_BATCHED", "SUBMISSION_IMMEDIATE"},
)


class Queue(Handle):
    stale_code = "INVALID_QUEUE"

    def __init__(self, context: Context, device: Device, flags: int) -> None:
        names = spec.flag_names("queue_flag", flags)
        self.context = context
        self.device = device
        self.flags = flags
        self.is_profiling = "PROFILING_ENABLE" in names
        self.core = internals.Queue(
            device.core,
            context=context.core,
            in_order="OUT_OF_ORDER_EXEC_MODE_ENABLE" not in names,
            profiling=self.is_profiling,
        )
        self.unreported: deque[Error] = deque(maxlen=1)
        """usmrt raises an error once. This is one that only a status query has met so far."""
        super().__init__(context)

    def marker(self, depends_on: Sequence[internals.Event]) -> internals.Event:
        return internals.marker(self.core, depends_on)

    def host_task(
        self, task: Callable[[], None], depends_on: Sequence[internals.Event]
    ) -> internals.Event:
        unfinished = self.context.unfinished_host_tasks

        def run() -> None:
            try:
                task()
            finally:
                unfinished.discard(run)

        unfinished.add(run)
        return internals.queued(self.core.host_task(run, depends_on=depends_on))

    def barrier(self, depends_on: Sequence[internals.Event]) -> internals.Event:
        return internals.queued(self.core.barrier(depends_on=depends_on))

    def is_empty(self) -> bool:
        return internals.is_idle(self.core)

    def dispose(self) -> None:
        # A copy into pageable memory ends only when something waits for it.
        if not collector.has_interrupted_usmrt():
            with contextlib.suppress(DeviceError):  # released by one of its own host tasks
                self.core.wait()


serve_reference_counting(Queue)


@entry("urQueueCreate")
def create_queue(context: Context, device: Device, properties: int, queue_out: Pointer) -> None:
    flags = Flags.at(properties).flags
    names = set(spec.flag_names("queue_flag", flags))
    context.check_member(device)
    for pair in _CONTRADICTIONS:
        if pair <= names:
            raise Refusal("INVALID_QUEUE_PROPERTIES", f"{sorted(pair)} contradict each other")
    if names & {"ON_DEVICE", "ON_DEVICE_DEFAULT"}:
        raise Refusal("INVALID_QUEUE_PROPERTIES", "a queue cannot be on the device")
    raw.write_word(queue_out, Queue(context, device, flags).address)


@entry("urQueueGetInfo")
def get_queue_info(queue: Queue, query: Query) -> None:
    if spec.name_of("queue_info", query.property) in ("SIZE", "DEVICE_DEFAULT"):
        raise Refusal("INVALID_QUEUE", "only a queue on the device has this property")
    answers = {
        "CONTEXT": queue.context,
        "DEVICE": queue.device,
        "FLAGS": queue.flags,
        "REFERENCE_COUNT": queue.references,
        "EMPTY": queue.is_empty,
    }
    query.answer("queue_info", answers)


@entry("urQueueFinish", is_cleanup=True)
def finish(queue: Queue) -> None:
    if collector.has_interrupted_usmrt():
        raise DeviceError("a finaliser cannot wait while it is interrupting usmrt")
    queue.core.wait()
    if queue.unreported:
        raise queue.unreported.pop()


@entry("urQueueFlush", is_cleanup=True)
def flush(_queue: Queue) -> None:
    """usmrt issues each command as soon as it can, so none is waiting for a flush."""
