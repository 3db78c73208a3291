"""A captured graph, and the nodes by which it is changed."""

from __future__ import annotations

import contextlib
import dataclasses
import gc
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from ..device import Device
from ..errors import ArgumentError, DeviceError, PointerError
from ..kernels.arguments import bind
from ..kernels.kernel import Kernel, plan_for
from ..memory.block import WRITE, Allocation, token, whole
from ..runtime import Runtime
from ..scheduler import Scheduler, Work, as_list
from ..streams.event import Event
from ..support.dtypes import brief
from .edges import find_edges
from .instance import Instance, coalesced, recount
from .steps import Call, Edges, Flat, Step, flatten, remembered, rooted

_UNCHANGED: Any = object()


class Graph:
    """Commands to replay. It holds their memory and their kernels."""

    def __init__(self, context: Any, device: Device, in_order: bool) -> None:
        self._context = context
        self._runtime: Runtime = context._runtime
        self._device = device
        self._in_order = in_order
        self._lock = threading.RLock()  # taken before the context's, since a replay may compile
        self._refusal: str | None = "the graph is still being captured"
        self._steps: list[Step] = []
        self._allocations: Counter[Allocation] = Counter()
        self._follows: list[Event] = []  # commands from outside that captured ones depend on
        self._edges: Edges = []
        self._are_edges_current = False
        self._instances: dict[Device, Instance] = {}
        self._turn = token()  # replays of one graph run one after another

    def __len__(self) -> int:
        return len(self._steps)

    def to_dot(self) -> str:
        """The nodes and edges, in Graphviz's language."""
        with self._lock:
            lines = ["digraph usmrt {", "  node [shape=box];"]
            for index, (step, before) in enumerate(
                zip(self._steps, self._current_edges(), strict=True)
            ):
                label = step.label.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
                lines.append(f'  n{index} [label="{label}"];')
                lines += [f"  n{earlier} -> n{index};" for earlier in before]
            return "\n".join([*lines, "}", ""])

    def close(self) -> None:
        """Lets go of the graph's memory and kernels. Replays in flight finish."""
        self._discard("the graph is closed")

    def __repr__(self) -> str:
        return f"<usmrt.Graph of {len(self)} nodes>"

    def _append(self, step: Step) -> Node:
        self._steps.append(step)
        self._allocations.update(step.work.allocations)
        self._are_edges_current = False
        return Node(self, len(self._steps) - 1)

    def _discard(self, reason: str) -> None:
        with self._lock:
            self._refusal = reason
            self._steps, self._edges, self._follows = [], [], []
            self._allocations.clear()
            self._instances.clear()

    def _check_usable(self) -> None:
        if self._refusal is not None:
            raise DeviceError(self._refusal)
        for allocation in self._allocations:
            if allocation.block is None:
                raise PointerError("the graph uses an array that was freed")

    def _current_edges(self) -> Edges:
        if not self._are_edges_current:
            edges = find_edges(self._steps, self._in_order, self._runtime.history.everything)
            if edges != self._edges:
                self._instances.clear()
            self._edges, self._are_edges_current = edges, True
        return self._edges

    def _as_nested(self) -> tuple[Work, Flat]:
        """The graph as it is now, for another to hold."""
        with self._lock:
            self._check_usable()
            flat = flatten(self._steps, self._current_edges())
            uses = coalesced(use for step in flat.steps for use in step.work.uses)
            return Work(uses=uses, allocations=list(self._allocations)), flat

    def _instance(self, device: Device) -> Instance:
        if not self._are_edges_current or device not in self._instances:
            with _collector_paused():
                edges = self._current_edges()
                if device not in self._instances:
                    flat = flatten(self._steps, edges)
                    self._instances[device] = Instance(self._runtime, device, flat)
        return self._instances[device]

    def _replay(self, scheduler: Scheduler, depends_on: Any) -> Event:
        runtime, device = self._runtime, scheduler.device
        with self._lock:
            if device not in self._instances:
                self._check_usable()  # before building; the check that counts is under the lock
            instance = self._instance(device)
            with runtime.lock:
                scheduler.check_open()
                self._check_usable()
                if runtime.dropped_graphs:
                    runtime.sweep()
                runtime.review(instance.uses, device, "the graph")
                uses = [*instance.uses, whole(self._turn, WRITE)]
                works = []
                for segment in instance.segments:
                    action = segment.next_replay()
                    works.append(Work(uses=uses, kernels=segment.kernels, action=action))
                    works += [Work(uses=uses, is_hint=True, task=task) for task in segment.tasks]
                events = [scheduler.submit(works[0], [*as_list(depends_on), *self._follows])]
                for work in works[1:]:
                    events.append(scheduler.submit(work, events[-1]))
                return events[-1]._spanning_from(events[0])

    def _update(self, index: int, work: Work, call: Call) -> None:
        old = self._steps[index]
        new = dataclasses.replace(old, work=rooted(work), call=remembered(call))
        works = {device: new.work_on(device) for device in self._instances}
        with self._runtime.lock:
            self._steps[index] = new
            recount(self._allocations, old.work.allocations, work.allocations)
        if work.uses != old.work.uses and (old.any_order or not self._in_order):
            self._are_edges_current = False
        for device, instance in list(self._instances.items()):
            if not instance.replace(index, works[device]):
                del self._instances[device]


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Building a graph makes no garbage, yet would set off one full collection after another."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Node:
    """A captured command. Later ones in the capture can name it in `depends_on`."""

    __slots__ = ("_graph", "_index")

    def __init__(self, graph: Graph, index: int) -> None:
        self._graph = graph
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
        graph = self._graph
        with graph._lock:
            if self._index >= len(graph._steps):
                raise DeviceError(graph._refusal)
            step = graph._steps[self._index]
            if (old := step.call) is None:
                raise ArgumentError(
                    f"only a launch can be updated, and this node is a {step.label}"
                )
            if args is not None and not isinstance(args, (tuple, list)):
                raise ArgumentError(f"args is a tuple of all the arguments, not {brief(args)}")
            plan = old.plan if kernel is None else plan_for(kernel, graph._context, graph._device)
            given = zip((grid, block, shared), old.shape, strict=True)
            shape = plan.checked_shape(*(kept if new is None else new for new, kept in given))
            args = old.args if args is None else tuple(args)
            indirect = old.indirect if indirect is _UNCHANGED else indirect
            with graph._runtime.lock:
                graph._runtime.timeline.check_open()
                bound = bind(graph._runtime, plan, args, indirect)
            call = Call(kernel or old.kernel, plan, shape, args, indirect)
            graph._update(self._index, bound.work(plan, *shape), call)

    def wait(self) -> NoReturn:
        raise DeviceError(
            "captured work runs only when its graph is replayed: wait for the event of "
            "q.replay(graph), after the capture"
        )

    @property
    def done(self) -> NoReturn:
        self.wait()

    def __await__(self) -> NoReturn:
        self.wait()

    def __repr__(self) -> str:
        return f"<usmrt.Node {self._index} of a captured graph>"
