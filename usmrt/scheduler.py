"""Puts one queue's commands on lanes, behind the commands that they depend on."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from .adapter import Command, Launch
from .device import Device
from .errors import ArgumentError, DeviceError
from .memory.block import WRITE, Allocation, Use
from .memory.residency.base import Residency
from .streams.clock import Stamp, clock_of
from .streams.event import Event
from .streams.lane import Lane, Needs, require

COMPUTE_LANES = 8  # drivers map more streams than this onto the same hardware queues
_COPY_LANES = 4
_MAX_LANES = 64  # with those added because host tasks hold the others


@dataclass(slots=True, eq=False)
class Work:
    """One command of a queue. It may take several driver commands, or none."""

    commands: Sequence[Command] = ()
    uses: Sequence[Use] = ()
    kernels: int = 0
    allocations: Sequence[Allocation] = ()  # a graph must hold these
    action: Callable[[Lane], None] | None = None  # issued before `commands`
    is_hint: bool = False  # `action` alone sees to residency
    task: Callable[[], Any] | None = None  # runs on the host
    epilogue: Callable[[], None] | None = None  # runs before any wait for the command returns
    is_barrier: bool = False


class Target(Protocol):
    """Where a queue's commands go: to its scheduler, or into a graph."""

    def submit(self, work: Work, depends_on: Any = (), any_order: bool = False) -> Any: ...


class Scheduler:
    """The accelerator repeats `submit` for plain launches; keep the two in step."""

    __slots__ = (
        "timeline", "history", "residency", "stats", "lock", "device", "position", "check",
        "profiling", "main", "lanes", "compute_lanes", "copy_lanes", "turn", "fence", "refusal",
        "_borrowed",
    )  # fmt: skip

    def __init__(
        self,
        residency: Residency,
        device: Device,
        check: bool,
        in_order: bool,
        profiling: bool = False,
        stream: int | None = None,
    ) -> None:
        self._borrowed: list[Lane] = []
        self.timeline = residency.timeline
        self.history = residency.history
        self.residency = residency
        self.stats = residency.stats
        self.lock = self.timeline.lock
        self.device = device
        self.position = self.timeline.devices.index(device)
        self.check = check
        self.profiling = profiling
        self.lanes: list[Lane] = []
        self.compute_lanes: list[Lane] = []
        self.copy_lanes: list[Lane] = []
        self.turn = 0
        self.fence: Needs = {}
        """What ordinary commands follow: any-order launches, or an out-of-order barrier."""
        self.refusal: str | None = None
        self.main: Lane | None = None  # an in-order queue's lane
        with self.lock:
            self.timeline.check_open()
            if in_order:
                self.main = self._add_lane(stream)

    def submit(self, work: Work, depends_on: Any = (), any_order: bool = False) -> Event:
        needs = needs_of(depends_on, self.timeline)
        with self.lock:
            self.check_open()
            if any_order:
                _merge(needs, self.history.initialisers(work.uses))
            else:
                _merge(needs, self.history.conflicts(work.uses))
            if work.is_barrier:
                _merge(needs, self.everything_submitted())
            is_ordinary = self.main is not None and not any_order
            lane = self.main if self.main and is_ordinary else self._choose(work, needs)
            if not any_order:
                _merge(needs, self.fence)
            event = self._place(work, lane, needs)
            if is_ordinary:
                self.fence.clear()
            elif self.main is not None:
                self.fence[lane] = lane.submitted
            elif work.is_barrier:
                self.fence = {lane: lane.submitted}
            return event

    def check_open(self) -> None:
        self.timeline.check_open()
        if self.refusal is not None:
            raise DeviceError(self.refusal)

    def everything_submitted(self) -> Needs:
        return {lane: lane.submitted for lane in self.lanes}

    def return_lanes(self) -> None:
        """Runs in finalisers too, so it takes no lock."""
        borrowed, self._borrowed = self._borrowed, []
        if borrowed:
            self.timeline.returned.extend(borrowed)

    __del__ = return_lanes

    def _place(self, work: Work, lane: Lane, needs: Needs) -> Event:
        # An event that its owner kept must not come to wait for the commands after it.
        # The lane holds one reference, and the call another.
        if lane.newest is not None and sys.getrefcount(lane.newest) > 2:
            lane.mark()
        stamps: list[Stamp] | None = [] if self.profiling else None
        number = lane.submitted + 1
        is_deferred = work.task is not None or lane.is_held or _any_unissued(needs)
        if is_deferred:
            task = work.task and self._timed_task(work.task, lane, stamps)
            self.timeline.defer(lane, needs, lambda: self._issue(work, lane, needs, stamps), task)
        try:
            if not is_deferred:
                self._issue(work, lane, needs, stamps)
        finally:
            # Even a failed command has a number: its prefetches may have been queued.
            lane.submitted = number
            self.history.record(work.uses, lane, number)
        self.stats.launches += work.kernels
        if not work.kernels and not is_deferred:
            lane.mark()  # cheap beside a copy, and it keeps dependents from waiting for more
        event = Event(self.timeline, lane, number, None if stamps is None else [stamps])
        lane.newest = event
        return event

    def _issue(self, work: Work, lane: Lane, needs: Needs, stamps: list[Stamp] | None) -> None:
        visitors = [each for each in self.history.outside if needs.get(each, 0) > each.completed]
        for other, number in needs.items():
            lane.follow(other, number)
            if other.failures and other is not lane:
                lane.inherit_failures(other, number, lane.issued + 1)
        if work.kernels:
            self.residency.before_kernel(lane, work.uses)
        elif work.uses and not work.is_hint:
            self.residency.before_transfer(lane, work.uses)
        if stamps is not None and work.task is None:
            stamps.append(_stamp(lane))
        if work.action is not None:
            work.action(lane)
        for command in work.commands:
            if self.check and isinstance(command, Launch):
                self._describe(work.uses)
            lane.enqueue(command)
        if stamps is not None:
            stamps.append(_stamp(lane))
        for visitor in visitors:
            lane.precede(visitor.stream)
        if work.epilogue is not None:
            lane.after(work.epilogue)

    def _timed_task(
        self, task: Callable[[], Any], lane: Lane, stamps: list[Stamp] | None
    ) -> Callable[[], None]:
        def run() -> None:
            if stamps is not None:
                stamps.append(_stamp(lane))
                lane.adapter.wait_event(lane.index, stamps[0].event.handle, 0.01)
            task()

        return run

    def _describe(self, uses: Sequence[Use]) -> None:
        ranges = [(start, end - start, bool(mode)) for _, start, end, mode in uses]
        if any(use[0] is self.history.everything for use in uses):
            ranges += [(block.address, block.nbytes, True) for block in self.history.imported]
        self.timeline.adapter.describe_arguments(ranges)

    def _choose(self, work: Work, needs: Needs) -> Lane:
        """The lane on which the command waits least for work that it does not depend on."""
        own = [lane for lane in self.lanes if lane is not self.main]
        for lane in own:
            if needs.get(lane) == lane.submitted > lane.completed:
                return lane  # a chain stays on its stream, with no event

        is_copy = bool(work.commands) and not work.kernels
        group = self.copy_lanes if is_copy else self.compute_lanes
        for lane in group:
            if lane.completed == lane.submitted or (is_copy and lane.poll(lane.submitted)):
                return lane
        free = [lane for lane in group if not lane.is_held]
        will_be_held = _any_unissued(needs) or _any_unissued(self.fence)
        has_space = len(group) < (_COPY_LANES if is_copy else COMPUTE_LANES)
        if has_space or not (free or will_be_held or len(self.lanes) >= _MAX_LANES):
            group.append(self._add_lane())
            return group[-1]

        overwritten = self.history.conflicts(use for use in work.uses if use[3] & WRITE)
        for lane in own:
            if overwritten.get(lane, 0) > lane.completed and not lane.is_held:
                return lane
        self.turn += 1
        return (free or group)[self.turn % len(free or group)]

    def _add_lane(self, stream: int | None = None) -> Lane:
        lane = self.timeline.lend_lane(self.device, stream)
        self.lanes.append(lane)
        if stream is None:
            self._borrowed.append(lane)
        return lane


def as_list(depends_on: Any) -> list[Any]:
    """`depends_on` may be one event, several, or None."""
    if isinstance(depends_on, (tuple, list, Iterable)) and not isinstance(depends_on, str):
        return list(depends_on)
    return [] if depends_on is None else [depends_on]


def needs_of(depends_on: Any, timeline: object) -> Needs:
    needs: Needs = {}
    for event in as_list(depends_on):
        if not isinstance(event, Event):
            raise ArgumentError(f"depends_on takes events of queued commands, not {event!r}")
        if event._timeline is not timeline:
            raise ArgumentError(f"{event!r} in depends_on belongs to another context")
        require(needs, event._lane, event._number)
    return needs


def _merge(needs: Needs, more: Needs) -> None:
    for lane, number in more.items():
        require(needs, lane, number)


def _any_unissued(needs: Needs) -> bool:
    return any(lane.is_held and number > lane.issued for lane, number in needs.items())


def _stamp(lane: Lane) -> Stamp:
    return clock_of(lane.device._adapter, lane.index).stamp(lane.stream)
