"""A captured graph, and the nodes by which it is changed."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from typing import Any, NoReturn, final

from ..device import Device
from ..errors import ArgumentError, DeviceError, PointerError
from ..kernels.arguments import bind
from ..kernels.kernel import Kernel, plan_for
from ..memory.chunk import Allocation, Chunk, token
from ..memory.space import Owner
from ..memory.work import Work, new_work
from ..scheduler import Scheduler
from ..streams.event import Event, as_list, spanning
from ..support.dtypes import brief
from ..support.handles import refuse_pickling
from ..support.raw import RecursiveLock
from ..support.section import hold_signals, release_signals
from .edges import find_edges
from .instance import Instance, Segment, are_alike, recount
from .steps import Call, Edges, Flat, Step

_UNCHANGED: Any = object()


@final
class Recording:
    """The state behind a `Graph`. Its lock comes before the section, since a replay may compile."""

    owner: Owner
    device: Device
    in_order: bool
    lock: RecursiveLock
    refusal: str | None
    steps: list[Step]
    allocations: dict[Allocation, int]
    follows: list[Event]  # commands from outside that captured ones depend on
    _edges: Edges
    _are_edges_current: bool
    _instances: dict[Device, Instance]
    _latest: Instance | None  # of those, while it is current
    _turn: Chunk

    def __init__(self, owner: Owner, device: Device, in_order: bool) -> None:
        self.owner = owner
        self.device = device
        self.in_order = in_order
        self.lock = RecursiveLock()
        self._turn = token()
        self.discard("the graph is still being captured")

    def append(self, step: Step) -> int:
        self.steps.append(step)
        recount(self.allocations, [], step.allocations)
        self._are_edges_current = False
        self._latest = None
        return len(self.steps) - 1

    def discard(self, reason: str) -> None:
        with self.lock:
            self.refusal = reason
            self.steps = []
            self.allocations = {}
            self.follows = []
            self._edges = []
            self._are_edges_current = False
            self._instances = {}
            self._latest = None

    def check_usable(self) -> None:
        allocation: Allocation
        if self.refusal is not None:
            raise DeviceError(self.refusal)
        for allocation in self.allocations:
            if allocation.chunk is None:
                raise PointerError("the graph uses an array that was freed")

    def edges(self) -> Edges:
        if not self._are_edges_current:
            edges = find_edges(self.steps, self.in_order, self.owner.space)
            if edges != self._edges:
                self._instances = {}
            self._edges, self._are_edges_current = edges, True
        return self._edges

    def replay(self, scheduler: Scheduler, depends_on: Any) -> Any:
        if self.follows:
            depends_on = as_list(depends_on) + self.follows
        self.lock.acquire()
        try:
            return self._replay(scheduler, depends_on)
        finally:
            self.lock.release()

    def update(self, index: int, work: Work, call: Call) -> None:
        instance: Instance
        old: Step = self.steps[index]
        new = Step(work, old.after, old.any_order, call)
        works = [(device, new.work_on(device)) for device in self._instances]
        self.steps[index] = new
        self._latest = None
        recount(self.allocations, old.allocations, new.allocations)
        if (old.any_order or not self.in_order) and not are_alike(work.uses, old.work.uses):
            self._are_edges_current = False
        for device, work in works:
            instance = self._instances[device]
            if not instance.replace(index, work):
                del self._instances[device]

    def _replay(self, scheduler: Scheduler, depends_on: Any) -> Any:
        segment: Segment
        space, instance = self.owner.space, self._latest
        self.check_usable()
        if instance is None or instance.device is not scheduler.device:
            instance = self._latest = self._instance(scheduler.device)
        uses = instance.uses()
        foreign = space.review(uses, scheduler.device, "the graph")
        if space.dropped_graphs:
            space.give_back()
        segment = instance.segments[0]
        if len(instance.segments) == 1 and not segment.tasks:
            return scheduler.submit(segment.next_replay(uses, foreign), depends_on, False)
        works: list[Work] = []
        for segment in instance.segments:
            works.append(segment.next_replay(instance.uses_of(segment), foreign))
            for task in segment.tasks:
                works.append(_task(task))
        # The two ends order the whole replay against other work.
        works[0].uses = works[-1].uses = uses
        return _submit_all(scheduler, works, list(as_list(depends_on)))

    def _instance(self, device: Device) -> Instance:
        if not self._are_edges_current or device not in self._instances:
            # Building makes no garbage, yet would set off one full collection after another.
            was_enabled = gc.isenabled()
            gc.disable()
            try:
                edges = self.edges()
                if device not in self._instances:
                    flat = Flat(self.steps, edges)
                    self._instances[device] = Instance(self.owner.space, device, flat, self._turn)
            finally:
                if was_enabled:
                    gc.enable()
        return self._instances[device]


def _task(task: Any) -> Work:
    work = new_work([], [])
    work.task = task
    work.is_hint = True
    return work


def _submit_all(scheduler: Scheduler, works: list[Work], depends_on: Any) -> Any:
    """Half a replay must not run."""
    hold_signals()
    try:
        first = last = scheduler.submit(works[0], depends_on, False)
        for work in works[1:]:
            last = scheduler.submit(work, last, False)
        return spanning(first, last)
    finally:
        release_signals()


class Graph:
    """Commands to replay. It keeps their memory and their kernels."""

    __weakref__: Any

    _recording: Recording

    def __init__(self, recording: Recording) -> None:
        if not isinstance(recording, Recording):
            raise ArgumentError("a Graph comes from `with q.capture() as graph`")
        self._recording = recording

    def __len__(self) -> int:
        return len(self._recording.steps)

    def to_dot(self) -> str:
        """The nodes and edges, in Graphviz's language."""
        step: Step
        recording = self._recording
        lines = ["digraph usmrt {", "  node [shape=box];"]
        with recording.lock:
            for index, before in enumerate(recording.edges()):
                step = recording.steps[index]
                label = step.label().replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
                lines.append(f'  n{index} [label="{label}"];')
                lines += [f"  n{earlier} -> n{index};" for earlier in before]
        return "\n".join([*lines, "}", ""])

    def close(self) -> None:
        """Lets go of the graph's memory and kernels. Replays in flight finish."""
        self._recording.discard("the graph is closed")
        self._recording.owner.space.give_back()

    def __copy__(self) -> Graph:
        return self

    def __reduce__(self) -> Any:
        refuse_pickling(self, "capture another there")

    def __repr__(self) -> str:
        return f"<usmrt.Graph of {len(self)} nodes>"


def recording_of(graph: Graph) -> Recording:
    return graph._recording


class Node:
    """A captured command. Later ones in the capture can name it in `depends_on`."""

    _recording: Recording
    _index: int

    def __init__(self, recording: Recording, index: int) -> None:
        if not isinstance(recording, Recording):
            raise ArgumentError("a Node comes from a command during a capture")
        self._recording = recording
        self._index = index

    def update(
        self,
        *,
        kernel: Kernel | None = None,
        grid: Any = None,
        block: Any = None,
        args: Sequence[Any] | None = None,
        shared: int | None = None,
        indirect: Any = _UNCHANGED,
    ) -> None:
        """Changes a launch for the replays that follow. It is checked as a launch is."""
        self._recording.lock.acquire()
        try:
            self._update(kernel, grid, block, args, shared, indirect)
        finally:
            self._recording.lock.release()

    def wait(self) -> NoReturn:
        raise DeviceError(
            "captured work runs only when its graph is replayed: wait for the event of "
            "q.replay(graph), after the capture"
        )

    @property
    def done(self) -> bool:
        self.wait()

    @property
    def start_ns(self) -> int:
        self.wait()

    @property
    def end_ns(self) -> int:
        self.wait()

    def __await__(self) -> Any:
        self.wait()

    def __copy__(self) -> Node:
        return self

    def __reduce__(self) -> Any:
        refuse_pickling(self, "capture another graph there")

    def __repr__(self) -> str:
        return f"<usmrt.Node {self._index} of a captured graph>"

    def _update(
        self, kernel: Any, grid: Any, block: Any, args: Any, shared: Any, indirect: Any
    ) -> None:
        recording = self._recording
        if self._index >= len(recording.steps):
            raise DeviceError(recording.refusal)
        step: Step = recording.steps[self._index]
        old = step.call
        if old is None:
            raise ArgumentError(f"only a launch can be updated, and this node is a {step.label()}")
        if args is not None and not isinstance(args, (tuple, list)):
            raise ArgumentError(f"args is a tuple of all the arguments, not {brief(args)}")
        recording.owner.space.timeline.check_open()
        plan = old.plan
        if kernel is not None:
            plan = old.in_same_manner(plan_for(kernel, recording.owner, recording.device))
        launch = old.reshaped(plan, grid, block, shared)
        args = old.args if args is None else tuple(args)
        indirect = old.indirect if indirect is _UNCHANGED else indirect
        work = bind(plan, launch, args, indirect, False)
        recording.update(
            self._index, work, Call(kernel or old.kernel, plan, launch, args, indirect)
        )


def index_in(node: object, recording: Recording) -> Any:
    """None unless it is one of that graph's nodes."""
    return node._index if isinstance(node, Node) and node._recording is recording else None
