"""Graphs, built node by node: a stream capture can be spoilt by any thread that frees memory.

A driver is given only graphs of bounded size and width, so that building stays linear.
A long graph is cut into segments that are launched in turn, and stream order stands for the
edges between them; AMD's runtime walks a graph by recursion. A wide one gets extra edges;
NVIDIA's time per node grows with the number of parallel branches in the process.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...adapter import Copy, Fill, Launch, NodeCommand
from ...errors import ArgumentError
from . import commands
from .api import Constant
from .driver import Driver

SEGMENT_NODES = 1024
MOST_BRANCHES = 64  # more than a GPU has queues to run them on


class Branches:
    """Covers a segment's nodes with a bounded number of chains. Sets of nodes are bit masks."""

    def __init__(self) -> None:
        self._ancestors: list[int] = []
        self._tails = 0

    def add(self, follows: list[int]) -> list[int]:
        """What the next node follows: these, and one more if it would be a branch too many."""
        ancestors = 0
        for earlier in follows:
            ancestors |= self._ancestors[earlier] | 1 << earlier
        if continued := ancestors & self._tails:
            self._tails ^= 1 << (continued.bit_length() - 1)
        elif self._tails.bit_count() == MOST_BRANCHES:
            oldest = (self._tails & -self._tails).bit_length() - 1
            self._tails ^= 1 << oldest
            ancestors |= self._ancestors[oldest] | 1 << oldest
            follows = [*follows, oldest]
        self._tails |= 1 << len(self._ancestors)
        self._ancestors.append(ancestors)
        return follows


@dataclass
class _Segment:
    graph: int  # kept, since an update names a node of it
    executable: int = 0


class Graph:
    def __init__(
        self,
        driver: Driver,
        device: int,
        max_pitch: int,
        nodes: Sequence[tuple[NodeCommand, Sequence[int]]],
    ) -> None:
        self._driver = driver
        self._device = device
        self._max_pitch = max_pitch
        self._segments: list[_Segment] = []
        self._handles: list[int] = []  # by node
        self._functions: dict[int, int] = {}  # by launch node
        self._updates = 0
        self._lock = threading.Lock()  # neither vendor's graph objects are thread-safe
        driver.activate(device)
        try:
            for start in range(0, len(nodes), SEGMENT_NODES):
                self._add_segment(nodes[start : start + SEGMENT_NODES])
        except BaseException:
            self.destroy()
            raise

    def launch(self, stream: int) -> None:
        driver = self._driver
        driver.activate(self._device)
        with self._lock:
            for segment in self._segments:
                status = driver.api.hipGraphLaunch(segment.executable, stream)
                if status:
                    subject = f"a graph of {len(self._handles)} nodes"
                    raise driver.error(status, "hipGraphLaunch", subject)

    def executables(self) -> list[int]:
        return [segment.executable for segment in self._segments]

    def update(self, node: int, launch: Launch) -> bool:
        driver = self._driver
        with self._lock:
            if node not in self._functions:
                raise ArgumentError(f"node {node} of the graph is not a launch")
            changes_kernel = launch.function != self._functions[node]
            if not driver.platform.can_update_graph(changes_kernel, self._updates):
                return False
            driver.activate(self._device)
            executable = self._segments[node // SEGMENT_NODES].executable
            pointers = commands.argument_pointers(driver.ffi, launch)
            parameters = self._kernel_parameters(launch, pointers)
            if driver.api.hipGraphExecKernelNodeSetParams(
                executable, self._handles[node], parameters
            ):
                driver.forget_error()
                return False
            self._functions[node] = launch.function
            self._updates += 1
            return True

    def destroy(self) -> None:
        with self._lock:
            while self._segments:
                segment = self._segments.pop()
                if segment.executable:
                    self._driver.release(self._device, "hipGraphExecDestroy", segment.executable)
                self._driver.release(self._device, "hipGraphDestroy", segment.graph)

    def _add_segment(self, nodes: Sequence[tuple[NodeCommand, Sequence[int]]]) -> None:
        driver = self._driver
        handles = self._handles
        first = len(handles)
        subject = f"a graph of {len(nodes)} nodes"
        segment = _Segment(driver.query("hipGraphCreate", "hipGraph_t", 0, subject=subject))
        self._segments.append(segment)
        branches = Branches()
        for index, (command, follows) in enumerate(nodes, first):
            if follows and not 0 <= min(follows) <= max(follows) < index:
                raise ArgumentError(f"node {index} follows {list(follows)}: not all are earlier")
            inside = [earlier - first for earlier in dict.fromkeys(follows) if earlier >= first]
            after = [handles[first + earlier] for earlier in branches.add(inside)]
            handles.append(self._add_command(segment.graph, after, command))
            if isinstance(command, Launch):
                self._functions[index] = command.function
        segment.executable = driver.query(
            "hipGraphInstantiateWithFlags", "hipGraphExec_t", segment.graph, 0, subject=subject
        )

    def _add_command(self, graph: int, after: list[int], command: NodeCommand) -> int:
        """Adds a chain of the driver's nodes, nearly always of one, and gives the last."""
        driver = self._driver
        node = driver.ffi.new("hipGraphNode_t*")
        for call, *arguments in self._calls(command):
            status = getattr(driver.api, call)(
                node, graph, after or driver.ffi.NULL, len(after), *arguments
            )
            if status and command is not None:
                subject = commands.describe(command)
                raise driver.error(status, call, subject, commands.refusal(command))
            if status:
                raise driver.error(status, call, "an empty node")
            after = [node[0]]
        return after[0]

    def _calls(self, command: NodeCommand) -> Iterator[tuple[Any, ...]]:
        ffi = self._driver.ffi
        if isinstance(command, Launch):
            pointers = commands.argument_pointers(ffi, command)
            yield "hipGraphAddKernelNode", self._kernel_parameters(command, pointers)
        elif isinstance(command, Fill) and command.repeats:
            fields = {
                "dst": command.address,
                "elementSize": len(command.pattern),
                "value": commands.fill_value(command),
                "width": command.repeats,
                "height": 1,
            }
            yield "hipGraphAddMemsetNode", ffi.new("hipMemsetParams*", fields)
        elif isinstance(command, Copy) and command.width * command.height * command.depth:
            for piece in commands.split_copy(command, self._max_pitch):
                yield from self._copy_calls(piece)
        else:
            yield ("hipGraphAddEmptyNode",)

    def _copy_calls(self, copy: Copy) -> Iterator[tuple[Any, ...]]:
        if not commands.is_linear(copy):
            ffi, kind = self._driver.ffi, self._driver.platform.pitched_copy_kind
            yield "hipGraphAddMemcpyNode", commands.pitched_copy_parameters(ffi, copy, kind)
            return
        # A driver may hold a linear node as one row of a pitched copy.
        longest = (self._max_pitch + 1) // 2
        for offset in range(0, copy.width, longest):
            yield (
                "hipGraphAddMemcpyNode1D",
                copy.destination + offset,
                copy.source + offset,
                min(longest, copy.width - offset),
                Constant.hipMemcpyDefault,
            )

    def _kernel_parameters(self, launch: Launch, pointers: Any) -> Any:
        """The caller keeps `pointers` alive while the result is in use."""
        fields = {
            "func": launch.function,
            "gridDim": launch.grid,
            "blockDim": launch.block,
            "sharedMemBytes": launch.shared,
            "kernelParams": pointers,
        }
        try:
            return self._driver.ffi.new("hipKernelNodeParams*", fields)
        except OverflowError:
            raise commands.out_of_range(launch) from None
