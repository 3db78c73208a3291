"""A graph made ready for one device.

A prefetch cannot be a graph node, and a host task may touch shared memory. So the graph is cut
into segments at its host tasks, each a driver graph, and residency is seen to before each one.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, Final, cast, final

from ..adapter import GRAPHS
from ..device import Device
from ..kernels.plan import Plan
from ..memory.chunk import Chunk, Use, new_use, whole
from ..memory.ledger import NEVER_POLLS, WRITE
from ..memory.space import Cleanup, Space
from ..memory.work import Store, Work, new_work
from ..streams.driver import Command, Driver, KernelCall, issue_all
from ..streams.stream import Stream
from ..support.intervals import Ranges, pairs, with_range
from ..support.markers import short_lived
from .steps import Flat, Step

_MAX_RANGES: Final = 16  # of one chunk in one mode; more are taken as one

UseKey = tuple[Chunk, int, int, int]


@final
class Segment:
    commands: list[Command | None]  # None only joins edges
    edges: list[tuple[int, ...]]
    tasks: list[Callable[[], Any]]  # run after the nodes
    kernels: int
    counts: dict[UseKey, int]  # of its nodes' uses
    uses: list[Use] | None  # those, coalesced
    transfer_uses: list[Use]
    stores: list[Store]
    changes: dict[int, Command]  # since the last replay
    _space: Space
    _is_real: bool
    _version: int
    _applied: int
    _queued_changes: deque[tuple[int, dict[int, Command]]]
    _handle: Any
    _executables: tuple[int, ...]
    _cleanup: Cleanup | None

    def __init__(self, space: Space, device: Device) -> None:
        self.commands = []
        self.edges = []
        self.tasks = []
        self.kernels = self._version = self._applied = 0
        self.counts = {}
        self.uses = None
        self.transfer_uses = []
        self.stores = []
        self.changes = {}
        self._space = space
        # A trace times each kernel, which it can only do outside a driver graph.
        self._is_real = GRAPHS in device.capabilities and not space.is_traced
        self._queued_changes = deque()
        self._handle = self._cleanup = None
        self._executables = ()

    def next_replay(self, uses: list[Use], foreign: list[Use] | None) -> Work:
        """A replay may be issued late, and must not see the updates that came after it."""
        if self.changes:
            self._version += 1
            self._queued_changes.append((self._version, self.changes))
            self.changes = {}
        replay: _Replay = _Replay.__new__(_Replay)
        replay.segment = self
        replay.version = self._version
        work = new_work([replay], uses)
        work.kernels = self.kernels
        work.stores = self.stores or None
        if self.kernels and foreign is not None:
            work.action = partial(self.before_foreign, foreign)
        elif self.kernels and self.transfer_uses:
            work.action = self.before_transfers
        return work

    def before_transfers(self, stream: Stream) -> None:
        self._space.residency.before_transfer(stream, self.transfer_uses)

    def before_foreign(self, foreign: list[Use], stream: Stream) -> None:
        self.before_transfers(stream)
        self._space.prefetch_foreign(foreign, stream)

    def launch(self, driver: Driver, stream: int, version: int) -> None:
        """Replays of one graph are issued one after another, so this needs no lock."""
        while self._applied < version and self._queued_changes:
            for node, command in self._queued_changes[0][1].items():
                self._change(driver, node, command)
            self._applied = self._queued_changes.popleft()[0]
        if not self._is_real:
            commands = [command for command in self.commands if command is not None]
            interruption = issue_all(commands, driver, stream)
            if interruption is not None:
                raise interruption
        elif self.commands:
            if self._handle is None:
                self._build(driver)
            driver.launch_graph(stream, self._handle, self._executables)

    def _build(self, driver: Driver) -> None:
        adapter = driver.python()
        described = [None if command is None else command.described() for command in self.commands]
        handle = adapter.create_graph(driver.index, list(zip(described, self.edges, strict=True)))
        self._cleanup = Cleanup(self._space.dropped_graphs, "destroy_graph", driver.index, handle)
        self._executables = driver.executables(handle)
        self._handle = handle

    def _change(self, driver: Driver, node: int, command: Command) -> None:
        self.commands[node] = command
        handle, self._handle = self._handle, None
        if handle is not None and isinstance(command, KernelCall):
            adapter = driver.python()
            if adapter.update_graph(driver.index, handle, node, command.described()):
                self._handle = handle


@final
@short_lived
class _Replay(Command):
    segment: Segment
    version: int

    def issue(self, driver: Driver, stream: int) -> None:
        self.segment.launch(driver, stream, self.version)

    def is_repeatable(self) -> bool:
        return False


@final
class Instance:
    device: Device
    segments: list[Segment]
    _turn: Use  # replays of one graph run one after another
    _positions: list[int]
    _works: list[Work]
    _uses: list[Use] | None
    _minds_polling: bool  # some kernel's atomics are safe under a view, if no kernel polls
    _may_poll: bool
    _places: list[tuple[int, int]]  # each step's segment, and its last node

    def __init__(self, space: Space, device: Device, flat: Flat, turn: Chunk) -> None:
        step: Step
        work: Work
        segment: Segment
        self.device = device
        self.segments = [Segment(space, device)]
        self._turn = whole(turn, WRITE)
        self._positions = flat.positions
        self._works = [step.work_on(device) for step in flat.steps]
        self._uses = None
        self._minds_polling = self._may_poll = False
        self._places = []
        for work, before in zip(self._works, flat.edges, strict=True):
            stage = 0
            for index in before:
                stage = max(stage, self._places[index][0] + (self._works[index].task is not None))
            if stage == len(self.segments):
                self.segments.append(Segment(space, device))
            places = [self._places[index] for index in before]
            self._add(work, stage, tuple([node for at, node in places if at == stage]))
            recount(self.segments[stage].counts, [], use_keys(work.uses))
        for segment in self.segments:
            segment.transfer_uses = coalesced(use_keys(segment.transfer_uses))

    def uses(self) -> list[Use]:
        segment: Segment
        if self._uses is None:
            keys: list[UseKey] = []
            for segment in self.segments:
                keys += segment.counts
                segment.uses = None
            self._minds_polling = _minds_polling(keys)
            self._may_poll = self._minds_polling and _may_poll(self._works)
            self._uses = [*self._coalesced(keys), self._turn]
        return self._uses

    def uses_of(self, segment: Segment) -> list[Use]:
        """Call `uses` first."""
        if segment.uses is None:
            segment.uses = self._coalesced(list(segment.counts))
        return segment.uses

    def replace(self, step: int, work: Work) -> bool:
        """Changes a launch for later replays. False if that needs other nodes."""
        position = self._positions[step]
        old: Work = self._works[position]
        if [type(each) for each in old.commands] != [type(each) for each in work.commands]:
            return False
        stage, last = self._places[position]
        segment: Segment = self.segments[stage]
        for at in range(len(work.commands)):
            segment.changes[last + 1 - len(work.commands) + at] = work.commands[at]
        self._works[position] = work
        if not are_alike(old.uses, work.uses):
            recount(segment.counts, use_keys(old.uses), use_keys(work.uses))
            self._uses = None
        elif self._minds_polling and work.keeper is not old.keeper:
            self._uses = None
        return True

    def _coalesced(self, keys: list[UseKey]) -> list[Use]:
        use: Use
        uses = coalesced(keys)
        if self._may_poll:
            for use in uses:
                use.mode &= ~NEVER_POLLS
        return uses

    def _add(self, work: Work, stage: int, before: tuple[int, ...]) -> None:
        segment: Segment = self.segments[stage]
        if work.task is not None:
            segment.tasks.append(work.task)
        else:
            commands: list[Any] = work.commands or [None]
            for command in commands:
                segment.commands.append(command)
                segment.edges.append(before)
                before = (len(segment.commands) - 1,)
            segment.kernels += work.kernels
            segment.stores += work.stores or ()
            if work.commands and not work.kernels:
                segment.transfer_uses += work.uses
        self._places.append((stage, len(segment.commands) - 1))


def _may_poll(works: list[Work]) -> bool:
    work: Work
    for work in works:
        if work.kernels and cast(Plan, work.keeper).may_poll():
            return True
    return False


def _minds_polling(keys: list[UseKey]) -> bool:
    for key in keys:
        if key[3] & NEVER_POLLS:
            return True
    return False


def recount(counts: dict[Any, int], removed: list[Any], added: list[Any]) -> None:
    for item in added:
        counts[item] = counts.get(item, 0) + 1
    for item in removed:
        counts[item] -= 1
        if not counts[item]:
            del counts[item]


def use_keys(uses: list[Use]) -> list[UseKey]:
    use: Use
    keys = []
    for use in uses:
        keys.append((use.chunk, use.start, use.end, use.mode))
    return keys


def are_alike(first: list[Use], second: list[Use]) -> bool:
    return use_keys(first) == use_keys(second)


def coalesced(keys: list[UseKey]) -> list[Use]:
    """A few uses that cover all of these."""
    ranges: dict[tuple[Chunk, int], Ranges] = {}
    for chunk, start, end, mode in keys:
        joined = with_range(ranges.get((chunk, mode), ()), start, end)
        ranges[chunk, mode] = joined if len(joined) <= 2 * _MAX_RANGES else (joined[0], joined[-1])
    return [
        new_use(chunk, start, end, mode, None)
        for (chunk, mode), spans in ranges.items()
        for start, end in pairs(spans)
    ]
