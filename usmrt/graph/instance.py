"""A graph made ready for one device.

A prefetch cannot be a graph node, and a host task may touch shared memory. So the graph is cut
into segments at its host tasks, each a driver graph, and residency is seen to before each one.
"""

from __future__ import annotations

import functools
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..adapter import GRAPHS, Launch, NodeCommand
from ..device import Device
from ..kernels.module import Cleanup
from ..memory.block import Block, Use
from ..runtime import Runtime
from ..scheduler import Work
from ..streams.lane import Lane
from ..support.intervals import Ranges, pairs, with_range
from .steps import Flat

_MAX_RANGES = 16  # of one block in one mode; more are taken as one


class _Segment:
    def __init__(self, runtime: Runtime, device: Device) -> None:
        self.nodes: list[tuple[NodeCommand, Sequence[int]]] = []
        self.tasks: list[Callable[[], Any]] = []  # run after the nodes
        self.kernels = 0
        self.transfer_uses: list[Use] = []
        self.changes: dict[int, NodeCommand] = {}  # since the last replay
        self._runtime = runtime
        # A trace times each kernel, which it can only do outside a driver graph.
        self._is_real = GRAPHS in device.capabilities and runtime.close_trace is None
        self._queued_changes: deque[dict[int, NodeCommand]] = deque()
        self._handle: int | None = None
        self._cleanup: Cleanup | None = None

    def next_replay(self) -> Callable[[Lane], None]:
        """A replay may be issued late, and must not see the updates that came after it."""
        changes, self.changes = self.changes, {}
        self._queued_changes.append(changes)
        return functools.partial(self._launch, changes)

    def _launch(self, last_changes: dict[int, NodeCommand], lane: Lane) -> None:
        changes = None
        while changes is not last_changes:  # a replay that was refused leaves its own behind
            changes = self._queued_changes.popleft()
            for node, command in changes.items():
                self._change(lane, node, command)
        if self.kernels and self.transfer_uses:
            self._runtime.residency.before_transfer(lane, self.transfer_uses)
        if not self._is_real:
            for command, _ in self.nodes:
                if command is not None:
                    lane.enqueue(command)
        elif self.nodes:
            if self._handle is None:
                self._handle = lane.adapter.create_graph(lane.index, self.nodes)
                destroy = functools.partial(lane.adapter.destroy_graph, lane.index, self._handle)
                self._cleanup = Cleanup(self._runtime.dropped_graphs, destroy)
            lane.adapter.launch_graph(lane.index, lane.stream, self._handle)

    def _change(self, lane: Lane, node: int, command: NodeCommand) -> None:
        self.nodes[node] = (command, self.nodes[node][1])
        handle, self._handle = self._handle, None
        if handle is not None and isinstance(command, Launch):
            is_updated = lane.adapter.update_graph(lane.index, handle, node, command)
            self._handle = handle if is_updated else None


class Instance:
    def __init__(self, runtime: Runtime, device: Device, flat: Flat) -> None:
        self.segments = [_Segment(runtime, device)]
        self._positions = flat.positions
        self._works = [step.work_on(device) for step in flat.steps]
        self._counts = Counter(use for work in self._works for use in work.uses)
        self._uses: list[Use] | None = None
        self._places: list[tuple[int, int]] = []  # each step's segment, and its last node
        for work, before in zip(self._works, flat.edges, strict=True):
            stage = max((self._places[i][0] + bool(self._works[i].task) for i in before), default=0)
            if stage == len(self.segments):
                self.segments.append(_Segment(runtime, device))
            places = (self._places[i] for i in before)
            self._add(work, stage, tuple(node for at, node in places if at == stage))
        for segment in self.segments:
            segment.transfer_uses = coalesced(segment.transfer_uses)

    @property
    def uses(self) -> list[Use]:
        if self._uses is None:
            self._uses = coalesced(self._counts)
        return self._uses

    def replace(self, step: int, work: Work) -> bool:
        """Changes a launch for later replays. False if that needs other nodes."""
        position = self._positions[step]
        old = self._works[position]
        if list(map(type, old.commands)) != list(map(type, work.commands)):
            return False
        stage, last = self._places[position]
        commands: Any = work.commands
        self.segments[stage].changes.update(enumerate(commands, last + 1 - len(commands)))
        self._works[position] = work
        if old.uses != work.uses:
            recount(self._counts, old.uses, work.uses)
            self._uses = None
        return True

    def _add(self, work: Work, stage: int, before: tuple[int, ...]) -> None:
        segment = self.segments[stage]
        if work.task is not None:
            segment.tasks.append(work.task)
        else:
            commands: Any = work.commands or [None]
            for command in commands:
                segment.nodes.append((command, before))
                before = (len(segment.nodes) - 1,)
            segment.kernels += work.kernels
            if work.commands and not work.kernels:
                segment.transfer_uses += work.uses
        self._places.append((stage, len(segment.nodes) - 1))


def recount(counts: Counter[Any], removed: Iterable[Any], added: Iterable[Any]) -> None:
    counts.update(added)
    for item in removed:
        counts[item] -= 1
        if not counts[item]:
            del counts[item]


def coalesced(uses: Iterable[Use]) -> list[Use]:
    """A few uses that cover all of these."""
    ranges: dict[tuple[Block, int], Ranges] = {}
    for block, start, end, mode in uses:
        joined = with_range(ranges.get((block, mode), ()), start, end)
        ranges[block, mode] = joined if len(joined) <= 2 * _MAX_RANGES else (joined[0], joined[-1])
    return [
        (block, *span, mode) for (block, mode), spans in ranges.items() for span in pairs(spans)
    ]
