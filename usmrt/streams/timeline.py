"""All the lanes of one context: lending them out, feeding held ones, and the user's waits."""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Callable, Sequence

from ..adapter import Adapter
from ..device import Device
from ..errors import DeviceError
from .clock import EventPool
from .lane import Deferred, Failure, Lane, Lock, Needs, have_finished, require, wait_for


class _ThisThread(threading.local):
    task: tuple[Timeline, Lane, Deferred] | None = None


_this_thread = _ThisThread()


class Timeline:
    __slots__ = (
        "adapter", "devices", "lock", "lanes", "returned", "after_wait", "refusal", "is_forked",
        "report", "_events", "_own_streams", "_tickets",
    )  # fmt: skip

    def __init__(self, adapter: Adapter, devices: Sequence[Device], lock: Lock) -> None:
        self.adapter = adapter
        self.devices = devices
        self.lock = lock
        self.lanes: list[Lane] = []
        self.returned: deque[Lane] = deque()  # finalisers append, without the lock
        self.after_wait: Callable[[], None] = lambda: None  # called with the lock
        self.report: Callable[[], None] | None = None  # after a user's wait, without the lock
        self.refusal: str | None = None  # why the context takes no more work
        self.is_forked = False
        self._events = {each: EventPool(adapter, each._index, timed=False) for each in devices}
        self._own_streams: list[tuple[int, int]] = []
        self._tickets = itertools.count()

    def check_open(self) -> None:
        if self.refusal is not None:
            raise DeviceError(self.refusal)

    def lend_lane(self, device: Device, stream: int | None = None) -> Lane:
        """An idle lane, or a new one on the caller's `stream`. Needs the lock."""
        if stream is None:
            for _ in range(min(len(self.returned), 16)):
                lane = self.returned.popleft()
                is_clean = all(failure.error is None for _, failure in lane.failures)
                if lane.device is device and is_clean and lane.completed == lane.submitted:
                    return lane
                lane.poll(lane.submitted)
                self.returned.append(lane)
            stream = self.adapter.create_stream(device._index)
            self._own_streams.append((device._index, stream))
        lane = Lane(self.adapter, device, stream, self.lock, self._events[device])
        self.lanes.append(lane)
        return lane

    def everything_submitted(self) -> Needs:
        return {lane: lane.submitted for lane in self.lanes}

    def is_idle(self) -> bool:
        return have_finished(self.everything_submitted())

    def wait(self, needs: Needs) -> None:
        """A wait on the user's behalf: it raises what the awaited work raised."""
        if self.is_forked:
            self.check_open()
        if _this_thread.task is not None:
            self._refuse_deadlock(needs)
        wait_for(needs)
        try:
            with self.lock:
                self.after_wait()
                for lane, number in needs.items():
                    if lane.failures and (error := lane.take_failure(number)):
                        raise error
        finally:
            if self.report is not None and _this_thread.task is None:
                self.report()

    def as_seen_here(self, needs: Needs) -> Needs:
        """Inside a host task, memory is seen as of the task's place among the commands."""
        if _this_thread.task is None or _this_thread.task[0] is not self:
            return needs
        ticket = _this_thread.task[2].ticket
        visible = {}
        for lane, number in needs.items():
            later = (entry.number - 1 for entry in lane.backlog if entry.ticket >= ticket)
            visible[lane] = min(number, next(later, number))
        return visible

    def defer(
        self, lane: Lane, needs: Needs, issue: Callable[[], None], task: Callable[[], None] | None
    ) -> None:
        """Puts the lane's next command in its backlog. Needs the lock."""
        if not lane.is_held:
            lane.mark()
            feeder = threading.Thread(target=self._feed, args=(lane,), name="usmrt", daemon=True)
            feeder.start()  # it begins by taking the lock
            lane.is_held = True
        lane.backlog.append(Deferred(lane.submitted + 1, next(self._tickets), needs, issue, task))

    def destroy(self) -> None:
        while self._own_streams:
            self.adapter.destroy_stream(*self._own_streams.pop())
        for events in self._events.values():
            events.destroy_spare()

    def _feed(self, lane: Lane) -> None:
        with self.lock:
            is_held = bool(lane.backlog)
        while is_held:
            entry = lane.backlog[0]
            for other, number in entry.needs.items():
                other.wait_until_issued(number)
            if entry.task is not None:
                self._guard(lane, entry.number, self._run_task, lane, entry)
            with self.lock:
                self._guard(lane, entry.number, entry.issue)
                with lane.progress:
                    lane.backlog.popleft()
                    is_held = lane.is_held = bool(lane.backlog)
                    lane.progress.notify_all()
                self._guard(lane, entry.number, lane.mark)

    def _run_task(self, lane: Lane, entry: Deferred) -> None:
        assert entry.task is not None
        wait_for({**entry.needs, lane: entry.number - 1})
        with self.lock:
            self.after_wait()
        _this_thread.task = (self, lane, entry)
        try:
            entry.task()
        finally:
            _this_thread.task = None

    def _guard(self, lane: Lane, number: int, action: Callable[..., None], *args: object) -> None:
        """No caller is left to raise to, so the error waits for the next wait."""
        try:
            action(*args)
        except BaseException as error:
            with self.lock:
                lane.failures.append((number, Failure(error)))

    def _refuse_deadlock(self, needs: Needs) -> None:
        assert _this_thread.task is not None
        _, own_lane, own_entry = _this_thread.task
        reached: Needs = {}
        unvisited = list(needs.items())
        with self.lock:
            while unvisited:
                lane, number = unvisited.pop()
                for entry in lane.backlog:
                    if reached.get(lane, 0) < entry.number <= number:
                        unvisited.extend(entry.needs.items())
                require(reached, lane, number)
        if reached.get(own_lane, 0) >= own_entry.number:
            raise DeviceError(
                "a host task cannot wait for its own queue, or for work that is queued behind "
                "it: the wait would never end"
            )
