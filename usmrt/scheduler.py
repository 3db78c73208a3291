"""The one way by which a command reaches a device: order, choose a stream, prefetch, issue."""

from __future__ import annotations

from typing import Any, Final, final

from .device import Device, adapter_of, index_of
from .errors import DeviceError, PointerError
from .memory.chunk import LIVE, Use
from .memory.ledger import BEHIND, BESIDE, WILL_BE_BEHIND
from .memory.ordering import QueueOrder
from .memory.residency.base import are_ready
from .memory.space import Space
from .memory.work import NO_STREAM, Store, Target, Work, new_work
from .streams.clock import Clock, Stamp, clock_of, take_stamp
from .streams.driver import AdapterCall, Command, KernelCall, issue_all
from .streams.event import Event, needs_of, new_event
from .streams.foreign import DEFAULT_STREAM, PER_THREAD_STREAM, Precede
from .streams.needs import Needs, Point, no_needs
from .streams.stream import Stream, stream_of
from .streams.timeline import Deferred, Timeline, any_deferred
from .support.section import shield

_COMPUTE_STREAMS: Final = 8  # drivers map more streams than this onto the same hardware queues
_COPY_STREAMS: Final = 4
_MAX_STREAMS: Final = 64  # with those added because host tasks hold the others up
_NOTHING: list[Command] = []


class Scheduler(Target):
    """Puts one queue's commands on streams, behind the commands that they depend on."""

    space: Space
    timeline: Timeline
    device: Device
    order: QueueOrder
    main: Stream | None  # an in-order queue's stream
    streams: list[Stream]  # its others
    is_timed: bool  # whether new commands get stamps
    clock: Clock | None  # set once any has, and then kept for those that are deferred
    refusal: str | None
    left_at_close: Needs  # its streams may since have gone to other queues
    _compute_streams: list[Stream]
    _copy_streams: list[Stream]
    _borrowed: list[Stream]
    _turn: int

    def __init__(self, space: Space, device: Device, in_order: bool, profiling: bool) -> None:
        """An in-order queue must then be given its `main`."""
        self._borrowed = []
        self.is_live = True
        self.space = space
        self.timeline = space.timeline
        self.device = device
        self.order = QueueOrder(space.history, in_order)
        self.main = self.refusal = None
        self.left_at_close = no_needs()
        self.streams = []
        self._compute_streams = []
        self._copy_streams = []
        self._turn = 0
        self.clock = None
        self.set_timed(profiling)

    def set_timed(self, is_timed: bool) -> None:
        if is_timed and self.clock is None:
            self.clock = clock_of(adapter_of(self.device), index_of(self.device))
        self.is_timed = is_timed

    def submit(self, work: Work, depends_on: Any, any_order: bool) -> Any:
        needs = needs_of(depends_on, self.timeline)
        self.timeline.section.enter()
        try:
            self.check_open()
            _check_alive(work.uses)
            if not any_order and (work.producers is not None or self.space.heap.has_imported):
                work.follows_download = self.add_aliases(needs, work)
            stream = self.place(work, needs, any_order)
            if not needs.points and self._is_routine(work, stream):
                return self._issue_routine(work, stream, any_order)
            if work.initialises and _must_defer(work, stream, needs):
                # New memory needs no host task to have run, and the task may be what made it.
                needs, any_order = needs_of(depends_on, self.timeline), True
                stream = self.place(work, needs, any_order)
            if stream.is_shared and stream.driver.is_capturing(stream.handle):
                return self._add_to_foreign_graph(work, stream)
            if _must_defer(work, stream, needs):
                return self._defer(work, stream, needs, any_order)
            return self._issue_now(work, stream, needs, any_order)
        finally:
            self.timeline.section.leave()

    def place(self, work: Work, needs: Needs, any_order: bool) -> Stream:
        """Adds all that the command must follow, and chooses its stream."""
        stream = None if any_order else self.main
        if work.producers is not None:
            stream = self._beside_producers(work.producers, needs, stream)
        if stream is not None:
            needs.ignored = stream
        self.order.add_conflicts(needs, work, any_order)
        if stream is None:
            stream = self._choose(work, needs, any_order)
        self.order.add_fence(needs, any_order)
        return stream

    def add_aliases(self, needs: Needs, work: Work) -> bool:
        return self.space.add_aliases(needs, work.uses)

    def record(self, work: Work, stream: Stream, any_order: bool, order: int) -> None:
        stream.submitted += 1
        self.order.record(work, stream, stream.submitted, any_order, order)

    def issue(
        self,
        work: Work,
        stream: Stream,
        number: int,
        needs: Needs,
        stamps: list[Stamp] | None,
        is_prompt: bool,
    ) -> None:
        """Once the command is recorded, it takes its turn even if it then fails.

        `is_prompt` says that its turn has come, and that its memory is where it must be.
        """
        point: Point
        commands = _NOTHING
        self.timeline.section.begin_turn()
        try:
            try:
                if not is_prompt:
                    stream.wait_for_turn(number - 1)
                for point in needs.points:
                    stream.follow(stream_of(point), point.number)
                if not is_prompt:
                    self._see_to_residency(work, stream)
                commands = self._commands_of(work, stream, needs, stamps)
            finally:
                interruption = self._call_driver(work, stream, commands)
        finally:
            self.timeline.section.end_turn()
        _after_issue(work, stream, number, interruption)

    def check_open(self) -> None:
        self.timeline.check_open()
        if self.refusal is not None:
            raise DeviceError(self.refusal)

    def close(self) -> bool:
        """Says whether it was open. Needs the section."""
        if self.refusal is not None:
            return False
        self.refusal = "the queue is closed"
        self.left_at_close = self.everything_submitted()
        self.return_streams()
        return True

    def everything_submitted(self) -> Needs:
        """Needs the section."""
        stream: Stream
        needs = no_needs()
        needs.merge(self.order.loose)
        self.order.add_fence(needs, False)
        for stream in self.streams:
            needs.add(stream, stream.submitted)
        if self.main is not None:
            needs.add(self.main, self.main.submitted)
        return needs

    def borrow_stream(self) -> Stream:
        stream = self.timeline.take_stream(self.device)
        self._borrowed.append(stream)
        return stream

    def return_streams(self) -> None:
        """Runs in finalisers too, so it takes no lock."""
        borrowed, self._borrowed = self._borrowed, []
        if borrowed:
            self.timeline.returned.extend(borrowed)

    def __del__(self) -> None:
        self.return_streams()

    def _is_routine(self, work: Work, stream: Stream) -> bool:
        """Whether a command that follows no other stream needs only the driver's call."""
        if stream.issued != stream.submitted or stream.deferred_from or stream.preparations:
            return False
        if stream.is_shared or self.is_timed or self.space.check:
            return False
        if work.action is not None or work.task is not None:
            return False
        return are_ready(work.uses, stream) if work.kernels else _stay_put(work.uses)

    def _issue_routine(self, work: Work, stream: Stream, any_order: bool) -> Event:
        self.record(work, stream, any_order, BEHIND)
        number = stream.submitted
        interruption = stream.issue(work.commands, not work.kernels, work.is_brief)
        _after_issue(work, stream, number, interruption)
        self.space.counters.launches += work.kernels
        event = new_event(self.timeline, stream, number, None)
        stream.tidy()
        return event

    def _issue_now(self, work: Work, stream: Stream, needs: Needs, any_order: bool) -> Event:
        point: Point
        stamps: list[Stamp] | None = [] if self.is_timed else None
        # Whether no other thread can get in before the driver is called.
        is_prompt = stream.issued == stream.submitted and work.action is None
        for point in needs.points:
            other = stream_of(point)
            is_observed_here = other.is_observed and stream.is_on(other)
            if not is_observed_here and not stream.is_after(other, point.number):
                is_prompt &= other.cover(point.number)
        is_prompt = is_prompt and are_ready(work.uses, stream)
        self.record(work, stream, any_order, BEHIND if is_prompt else WILL_BE_BEHIND)
        number = stream.submitted
        self.issue(work, stream, number, needs, stamps, is_prompt and work.kernels > 0)
        self.space.counters.launches += work.kernels
        event = new_event(self.timeline, stream, number, stamps)
        is_theirs = work.producers is not None and stream is not self.main and stream.is_shared
        if is_theirs and stream.handle != DEFAULT_STREAM:
            stream.mark()  # its owner may destroy it before anyone waits
        stream.tidy()
        return event

    def _defer(self, work: Work, stream: Stream, needs: Needs, any_order: bool) -> Event:
        point: Point
        if work.producers is not None:
            work.producers.append(NO_STREAM)  # their streams cannot wait for what is not queued
            for point in needs.points:
                if stream_of(point).is_observed:
                    stream_of(point).mark()
        entry: _Pending = _Pending.__new__(_Pending)
        entry.stream = stream
        entry.number = stream.submitted + 1
        entry.needs = needs
        entry.has_task = work.task is not None or work.follows_download
        entry.awaited = None
        entry.scheduler = self
        entry.work = work
        entry.stamps = [] if self.is_timed else None
        self.timeline.defer(entry)
        self.record(work, stream, any_order, WILL_BE_BEHIND)
        self.space.counters.launches += work.kernels
        return new_event(self.timeline, stream, entry.number, entry.stamps)

    def _see_to_residency(self, work: Work, stream: Stream) -> None:
        if work.kernels:
            if not are_ready(work.uses, stream):
                self.space.residency.before_kernel(stream, work.uses)
        elif not work.is_hint:
            self.space.residency.before_transfer(stream, work.uses)
        if work.action is not None:
            work.action(stream)

    def _call_driver(self, work: Work, stream: Stream, commands: list[Command]) -> Any:
        if not stream.preparations:
            return stream.issue(commands, not work.kernels, work.is_brief)
        try:
            return stream.issue(commands, not work.kernels, work.is_brief)
        except BaseException:
            self.space.residency.doubt_preparations()
            raise

    def _commands_of(
        self, work: Work, stream: Stream, needs: Needs, stamps: list[Stamp] | None
    ) -> list[Command]:
        """The work's own, with what check mode, profiling and other libraries need."""
        point: Point
        commands = work.commands
        if self.space.check and work.kernels:
            commands = []
            for command in work.commands:
                if isinstance(command, KernelCall):
                    commands.append(AdapterCall("describe_arguments", self._reach_of(work)))
                commands.append(command)
        if stamps is not None and self.clock is not None:
            stamp = take_stamp(self.clock, stamps)
            commands = [stamp] if work.task is not None else [stamp, *commands, stamp]
        for point in needs.points:
            other = stream_of(point)
            if other.is_observed and not stream.is_on(other):
                commands = [*commands, Precede(stream.events, other.handle)]
        return commands

    def _reach_of(self, work: Work) -> list[tuple[int, int, bool]]:
        use: Use
        ranges = []
        for use in work.uses:
            ranges.append((use.start, use.end - use.start, bool(use.mode)))
            if use.chunk is self.space.history.everything:
                ranges += [
                    (each.address, each.nbytes, True) for each in self.space.heap.imports.chunks
                ]
        return ranges

    def _beside_producers(
        self, producers: list[int], needs: Needs, stream: Stream | None
    ) -> Stream | None:
        """A launch on another library's arrays goes on that library's stream, and needs no event.

        Only a queue whose own stream is known outside must keep to it.
        """
        handle: int
        foreign = self.space.foreign_streams
        is_free = stream is None or not stream.is_shared
        for handle in producers:
            if handle == NO_STREAM or (stream is not None and stream.handle == handle):
                continue
            theirs = foreign.find(self.device, handle, False)
            # A worker that issued the launch would have a per-thread stream of its own.
            if (is_free and handle != PER_THREAD_STREAM) or theirs.driver.is_capturing(handle):
                stream, is_free = theirs, False
            else:
                observed = foreign.find(self.device, handle, True)
                needs.add(observed, observed.add_command(None))
                if handle != DEFAULT_STREAM:
                    observed.mark()
        return stream

    def _add_to_foreign_graph(self, work: Work, stream: Stream) -> Event:
        """Another library is capturing the stream, so the command only becomes a node there.

        It may then run at any time, as a visitor's work does, and what it uses is kept for good.
        """
        use: Use
        space = self.space
        is_plain = work.task is None and work.epilogue is None and work.action is None
        is_plain = is_plain and work.stores is None and not space.is_traced
        for use in work.uses:
            slab = use.chunk.slab
            is_plain = is_plain and (slab.is_device or use.chunk is space.foreign_memory)
        if not is_plain:
            raise DeviceError(
                f"stream {stream.handle:#x} is being captured by another library, whose graph can "
                "take only plain launches, copies and fills, of device memory and with no trace"
            )
        shield()
        for use in work.uses:
            if use.allocation is not None and use.allocation not in space.captured_elsewhere:
                space.captured_elsewhere.add(use.allocation)
                use.allocation.publish()
                space.heap.visitors.begin(use.chunk)
        space.captured_elsewhere.add(work.keeper)
        interruption = issue_all(work.commands, stream.driver, stream.handle)
        if interruption is not None:
            raise interruption
        work.producers = None
        return new_event(self.timeline, stream, 0, None)

    def _choose(self, work: Work, needs: Needs, any_order: bool) -> Stream:
        """The stream on which the command waits least for work that it does not depend on."""
        stream: Stream
        if needs.points:
            for stream in self.streams:
                if needs.number_on(stream) == stream.submitted > stream.completed:
                    return stream  # a chain stays on its stream, with no event

        is_copy = bool(work.commands) and not work.kernels and not work.is_hint
        group = self._copy_streams if is_copy else self._compute_streams
        free = 0
        for stream in group:
            if stream.completed == stream.submitted:
                return stream
            free += not stream.deferred_from
        if is_copy:
            for stream in group:
                if stream.poll(stream.submitted):
                    return stream
        has_space = len(group) < (_COPY_STREAMS if is_copy else _COMPUTE_STREAMS)
        if not has_space and not free and len(self.streams) < _MAX_STREAMS:
            behind = no_needs()
            behind.merge(needs)
            self.order.add_fence(behind, any_order)
            has_space = not any_deferred(behind)
        if has_space:
            stream = self.borrow_stream()
            group.append(stream)
            self.streams.append(stream)
            return stream
        return self._least_harmful(work, group, free)

    def _least_harmful(self, work: Work, group: list[Stream], free: int) -> Stream:
        """One that is busy with what the command overwrites, or else the next in turn."""
        stream: Stream
        use: Use
        point: Point
        overwritten = no_needs()
        for use in work.uses:
            if use.mode and use.chunk.ledger is not None:
                use.chunk.ledger.conflicts(overwritten, use.start, use.end, use.mode, False)
        for point in overwritten.points:
            stream = stream_of(point)
            is_busy = point.number > stream.completed and not stream.deferred_from
            if is_busy and stream in self.streams:
                return stream
        while True:
            self._turn += 1
            stream = group[self._turn % len(group)]
            if not free or not stream.deferred_from:
                return stream


@final
class Service(Scheduler):
    """For the copies that an array makes on the host's account, which the host then waits for."""

    def place(self, work: Work, needs: Needs, any_order: bool) -> Stream:
        use: Use
        stream: Stream
        point: Point
        for use in work.uses:
            if not use.chunk.slab.is_staging:
                needs.merge(self.space.host_needs(use))
        work.initialises = False
        if len(needs.points) == 1:  # right behind its one command, it takes no trip of its own
            point = needs.points[0]
            stream = stream_of(point)
            if stream.device is self.device and stream.ends_with(point.number):
                return stream
        for stream in self.streams:
            if needs.number_on(stream) == stream.submitted or stream.poll(stream.submitted):
                return stream
        stream = self.borrow_stream()
        self.streams.append(stream)
        return stream

    def add_aliases(self, needs: Needs, work: Work) -> bool:
        found = no_needs()
        follows_download = self.space.add_aliases(found, work.uses)
        seen = self.timeline.as_seen_here(found)
        needs.merge(seen)
        return follows_download and not seen.are_met()

    def record(self, work: Work, stream: Stream, any_order: bool, order: int) -> None:
        # Inside a host task it runs ahead of later commands, so it cannot stand for them.
        stream.submitted += 1
        self.space.history.record(work.uses, stream, stream.submitted, BESIDE)


@final
class _Pending(Deferred):
    scheduler: Scheduler
    work: Work
    stamps: list[Stamp] | None

    def run_task(self) -> None:
        clock, task = self.scheduler.clock, self.work.task
        if task is None:  # it only had to wait on the host
            return
        if clock is not None and self.stamps is not None:
            stamp = clock.stamp(self.stream.handle)
            self.stamps.append(stamp)
            stamp.driver.wait_event(stamp.event.handle, 0.01, 0.0)
        task()

    def issue(self) -> None:
        self.scheduler.issue(self.work, self.stream, self.number, self.needs, self.stamps, False)

    def drop(self) -> None:
        self.scheduler.issue(new_work([], []), self.stream, self.number, self.needs, None, False)


def _after_issue(work: Work, stream: Stream, number: int, interruption: Any) -> None:
    store: Store
    if work.stores is not None:
        for store in work.stores:
            store.apply()
    if work.epilogue is not None:
        stream.after(number, work.epilogue)
    if interruption is not None:
        raise interruption


def _stay_put(uses: list[Use]) -> bool:
    use: Use
    for use in uses:
        if use.chunk.placement is not None:
            return False
    return True


def _must_defer(work: Work, stream: Stream, needs: Needs) -> bool:
    if work.task is not None or work.follows_download or stream.deferred_from:
        return True
    return len(needs.points) > 0 and any_deferred(needs)


def _check_alive(uses: list[Use]) -> None:
    """Another thread may have freed something since the command was made."""
    use: Use
    for use in uses:
        if use.chunk.state != LIVE or (use.allocation is not None and use.allocation.chunk is None):
            raise PointerError(f"the memory at {use.start:#x} was freed")
