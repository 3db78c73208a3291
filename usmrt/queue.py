"""Where commands are submitted."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, get_args

import numpy as np

from .adapter import Advice, NativeLaunch
from .arrays import creation, holds, host, transfer
from .arrays.array import Array
from .arrays.region import NDArray, Region, allocate
from .arrays.values import Mismatch, Pointees, allocation_of, encode
from .context import Context, Selector, default_context
from .device import Device
from .errors import ArgumentError, DeviceError, PointerError
from .graph import Call, Capture, Graph
from .kernels import occupancy, operands
from .kernels.arguments import bind
from .kernels.kernel import Kernel, plan_for
from .kernels.plan import Plan, checked_count
from .kernels.program import Builds, Program
from .memory.block import INITIALISE, KINDS, READ, WRITE
from .memory.pool import Pool
from .scheduler import Scheduler, Work
from .streams import foreign as streams
from .streams.lane import Lane
from .support import settings
from .support.dtypes import brief, checked_layout, same_layout

_LAZY_FUNCTIONS = (
    inspect.iscoroutinefunction,
    inspect.isgeneratorfunction,
    inspect.isasyncgenfunction,
)

_FILL_ON_DEVICE_FROM = 1 << 20  # bytes; the host zeroes less than this sooner than it queues it


class Queue:
    """Commands for one device.

    A command waits for the earlier ones, on any queue of the context, whose bytes conflict with
    its own, and for its `depends_on`. On an in-order queue it also follows the one before it.
    Each command gives an `Event`, or a `Node` during a capture.

    With `stream`, a driver's handle or another library's stream, the commands go on that stream.
    """

    __slots__ = ("_context", "_scheduler", "_target", "_pools", "_native", "__weakref__")

    def __init__(
        self,
        device: Selector | None = None,
        *,
        context: Context | None = None,
        in_order: bool = True,
        profiling: bool = False,
        stream: Any = None,
    ) -> None:
        handle = None if stream is None else streams.handle_of(stream)
        if handle is not None and not in_order:
            raise ArgumentError("a stream runs in order, so it cannot have in_order=False")
        if context is None:
            context = default_context(Device(device))
            device = context.devices[0]
        elif not isinstance(context, Context):
            raise ArgumentError(f"context must be a usmrt.Context, not {brief(context)}")
        member, runtime = context._member(device), context._runtime
        self._context = context
        self._scheduler = Scheduler(
            runtime.residency, member, runtime.check, in_order, profiling, handle
        )
        if handle is not None:
            streams.hold(runtime, self, self._scheduler.lanes[0], stream)
        self._target: Scheduler | Capture = self._scheduler
        self._pools: tuple[Pool, ...] = tuple(runtime.heap.pools[member, kind] for kind in KINDS)
        is_plain = not (profiling or runtime.check)
        self._native: NativeLaunch | None = (
            runtime.adapter.native_launch(member._index) if is_plain else None
        )

    @property
    def context(self) -> Context:
        return self._context

    @property
    def device(self) -> Device:
        return self._scheduler.device

    @property
    def in_order(self) -> bool:
        return self._scheduler.main is not None

    @property
    def stream(self) -> int:
        """The driver's handle of an in-order queue's stream. It is valid while the queue is."""
        self._scheduler.check_open()
        if self._scheduler.main is None:
            raise DeviceError("an out-of-order queue has no one stream")
        return self._scheduler.main.stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.stream

    def malloc_shared(self, shape: Any, dtype: Any = "float64") -> Array:
        """Uninitialised memory that both the host and kernels use, and that moves between them."""
        return self._malloc("shared", shape, dtype)

    def malloc_device(self, shape: Any, dtype: Any = "float64") -> Array:
        """Uninitialised memory on the device. The host reaches it only through copies."""
        return self._malloc("device", shape, dtype)

    def malloc_host(self, shape: Any, dtype: Any = "float64") -> Array:
        """Uninitialised pinned host memory. Kernels reach it over the bus."""
        return self._malloc("host", shape, dtype)

    def zeros(self, shape: Any, dtype: Any = "float64", kind: str = "shared") -> Array:
        array = self._malloc(kind, shape, dtype)
        region = array._region
        is_large = kind == "shared" and region.nbytes >= _FILL_ON_DEVICE_FROM
        if kind == "device" or is_large or isinstance(self._target, Capture):
            transfer.fill(
                self._target, region, bytes(region.dtype.itemsize), (), WRITE | INITIALISE
            )
        else:
            host.write(
                array.reshape(-1).view(np.uint8)._region, np.zeros((), np.uint8), is_new=True
            )
        return array

    def asarray(self, data: Any, kind: str = "shared", *, dtype: Any = None) -> Array:
        """A contiguous copy of the data. A list of arrays becomes a table of pointers."""
        pointees: Pointees = {}
        values = creation.contents(data, dtype, pointees)
        self._scheduler.check_open()
        layout = checked_layout(values.shape, values.dtype)
        region = allocate(self._context, self._pool(kind), *layout)
        holds.before_store(region, pointees)
        if kind == "device" and self._target is self._scheduler:
            transfer.upload(self._target, region, values, mode=WRITE | INITIALISE)
        else:
            host.write(region, values, is_new=True)
        return Array(region)

    def compile(
        self,
        source: str | os.PathLike[str],
        *,
        options: Sequence[str] = (),
        include_dirs: Sequence[str | os.PathLike[str]] = (),
    ) -> Program:
        """HIP C++, as text or a `Path`. The result is cached on disk."""
        from .compiler import Source  # late: slow to import

        self._scheduler.check_open()
        builds = Builds(self._context, Source.load(source, options, include_dirs))
        return Program(builds, self.device)

    def load(
        self,
        code_object: bytes | os.PathLike[str],
        declarations: str | os.PathLike[str] = "",
        *,
        options: Sequence[str] = (),
        include_dirs: Sequence[str | os.PathLike[str]] = (),
    ) -> Program:
        """A binary that hipcc or nvcc built, as bytes or a `Path`.

        `declarations` is source that is read but not compiled: the prototypes of `extern "C"`
        kernels, and any structs and globals. `options` and `include_dirs` are for reading it.
        """
        from .compiler import Source
        from .kernels.binaries.loading import LoadedBuilds

        self._scheduler.check_open()
        source = Source.load(declarations, options, include_dirs)
        return Program(LoadedBuilds(self._context, code_object, source), self.device)

    def launch(
        self,
        kernel: Kernel,
        grid: Any,
        block: Any,
        *args: Any,
        shared: int = 0,
        depends_on: Any = (),
        indirect: Any = None,
        any_order: bool = False,
    ) -> Any:
        """Runs `grid` blocks of `block` threads, with `shared` bytes of dynamic shared memory.

        `indirect` lists the arrays that the kernel reaches through stored pointers, or is True
        for any. An `any_order` launch waits only for `depends_on`.
        """
        plan = plan_for(kernel, self._context, self.device)
        shape = plan.checked_shape(grid, block, shared)
        return self._launch(kernel, plan, shape, args, depends_on, indirect, any_order)

    def parallel_for(
        self,
        kernel: Kernel,
        n: int,
        *args: Any,
        shared: occupancy.Shared = 0,
        depends_on: Any = (),
        indirect: Any = None,
        any_order: bool = False,
    ) -> Any:
        """Runs at least `n` threads, in blocks of the size with the best occupancy.

        `shared` may be a function of the block size. With `n` of 0, no kernel runs.
        """
        runtime = self._context._runtime
        plan = plan_for(kernel, self._context, self.device)
        if not (threads := checked_count("n", n)):
            args = operands.Operands(self._context, plan, args, is_captured=False).args
            with runtime.lock:
                bind(runtime, plan, args, indirect)
                return self._target.submit(Work(), depends_on, any_order)
        block = occupancy.remembered_block_size(runtime.adapter, plan, shared)
        shape = plan.checked_shape(
            -(-threads // block), block, occupancy.shared_bytes(shared, block)
        )
        return self._launch(kernel, plan, shape, args, depends_on, indirect, any_order)

    def copy(self, dst: Array | NDArray, src: Array | NDArray, *, depends_on: Any = ()) -> Any:
        """Copies between arrays of one shape and dtype. Either may be a NumPy array.

        A NumPy source is read during the call. A NumPy destination is filled by the time that
        a wait for the copy returns.
        """
        destination, source = self._operand("dst", dst), self._operand("src", src)
        if destination.shape != source.shape or not same_layout(destination.dtype, source.dtype):
            raise ArgumentError(
                f"cannot copy shape {source.shape} of {source.dtype} to shape "
                f"{destination.shape} of {destination.dtype}"
            )
        if isinstance(dst, np.ndarray) and not dst.flags.writeable:
            raise ArgumentError("dst is a read-only NumPy array")
        if isinstance(destination, np.ndarray):
            if isinstance(source, np.ndarray):
                raise ArgumentError("one side of a copy must be a usmrt.Array; both are NumPy's")
            return transfer.download(self._target, destination, source, depends_on)
        if (
            isinstance(source, Region)
            and isinstance(src, np.ndarray)
            and self._target is self._scheduler
        ):
            source = host.read(source)  # a view, which its owner may change at once
        if isinstance(source, np.ndarray):
            return transfer.upload(self._target, destination, source, depends_on)
        return transfer.copy(self._target, destination, source, depends_on)

    def fill(self, dst: Array, value: Any, *, depends_on: Any = ()) -> Any:
        """Sets every element to the value."""
        region = self._region("dst", dst)
        pointees: Pointees = {}
        is_zero = type(value) is int and not value
        try:
            pattern = (
                bytes(region.dtype.itemsize) if is_zero else encode(value, region.dtype, pointees)
            )
        except Mismatch as mismatch:
            raise ArgumentError(f"cannot fill {dst!r} with {brief(value)}: {mismatch}") from None
        holds.before_store(region, pointees)
        with self._scheduler.lock:
            self._context._runtime.review([region.use(WRITE)], self.device, "the fill")
        stored = map(allocation_of, pointees.values())
        return transfer.fill(self._target, region, pattern, depends_on, pointees=stored)

    def prefetch(self, a: Array, *, depends_on: Any = ()) -> Any:
        """Moves a shared array's allocation to the device, under any prefetch policy."""
        residency = self._scheduler.residency
        return self._hint(a, depends_on, lambda lane, use: residency.prefetch(lane, use[0]))

    def advise(self, a: Array, advice: Advice, *, depends_on: Any = ()) -> Any:
        """Tells a migrating driver how this device will use a shared array."""
        settings.one_of("advice", advice, get_args(Advice))
        residency = self._scheduler.residency
        return self._hint(a, depends_on, lambda lane, use: residency.advise(lane, use, advice))

    def host_task(self, fn: Callable[[], Any], *, depends_on: Any = ()) -> Any:
        """Calls `fn` on another thread, in the queue's order. The next wait raises its error."""
        if not callable(fn):
            raise ArgumentError(f"a host task must be callable, not {brief(fn)}")
        if any(is_lazy(fn) for is_lazy in _LAZY_FUNCTIONS):
            raise ArgumentError(
                f"a host task must do its work when called, and {brief(fn)} only makes a "
                "coroutine or a generator"
            )
        return self._submit(Work(task=fn), depends_on)

    def barrier(self, *, depends_on: Any = ()) -> Any:
        """Later commands of this queue wait for all its earlier ones, and for `depends_on`."""
        return self._submit(Work(is_barrier=True), depends_on)

    @contextlib.contextmanager
    def capture(self) -> Iterator[Graph]:
        """Records the commands of a `with` block into a graph, instead of running them."""
        graph, runtime = Graph(self._context, self.device, self.in_order), self._context._runtime
        with runtime.lock:
            self._scheduler.check_open()
            if isinstance(self._target, Capture):
                raise DeviceError("the queue is capturing already")
            capture = self._target = Capture(graph)
            runtime.recordings.append(capture)
        try:
            yield graph
            graph._refusal = None
        finally:
            with runtime.lock:
                self._target = self._scheduler
                runtime.recordings.remove(capture)
                capture.end()
            if graph._refusal is not None:
                graph._discard("the graph's capture ended in an exception")

    def replay(self, graph: Graph, *, depends_on: Any = ()) -> Any:
        """Runs a graph. During a capture, the graph as it is now becomes one node."""
        if not isinstance(graph, Graph):
            raise ArgumentError(f"expected a graph from capture(), not {brief(graph)}")
        if graph._context is not self._context:
            raise ArgumentError(f"{graph!r} belongs to another context")
        if not isinstance(target := self._target, Capture):
            return graph._replay(target, depends_on)
        work, inner = graph._as_nested()
        with self._scheduler.lock:
            target.graph._follows += graph._follows
            return target.submit(work, depends_on, inner=inner)

    def wait(self) -> None:
        """Blocks until all the queue's commands have finished, and raises any error of theirs."""
        if isinstance(self._target, Capture):
            raise DeviceError("a queue cannot be waited for during a capture: nothing is running")
        if self._scheduler.refusal is None:
            self._scheduler.timeline.wait(self._scheduler.everything_submitted())

    def close(self) -> None:
        """Waits, then refuses further commands. Its arrays and programs stay usable."""
        try:
            self.wait()
        finally:
            with self._scheduler.lock:
                self._scheduler.refusal = "the queue is closed"
                self._scheduler.return_lanes()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        order = "in order" if self.in_order else "out of order"
        return f"<usmrt.Queue on {self.device.selector}, {order}>"

    def _pool(self, kind: str) -> Pool:
        return self._pools[KINDS.index(settings.one_of("kind", kind, KINDS))]

    def _malloc(self, kind: str, shape: Any, dtype: Any) -> Array:
        pool, layout = self._pool(kind), checked_layout(shape, dtype)
        with self._scheduler.lock:
            self._scheduler.check_open()
            if isinstance(self._target, Capture) and kind == "device" and layout[2]:
                return Array(self._target.allocate(pool, *layout))
            return Array(allocate(self._context, pool, *pool.remember(shape, dtype, *layout)))

    def _launch(
        self,
        kernel: Kernel,
        plan: Plan,
        shape: Any,
        args: tuple[Any, ...],
        depends_on: Any,
        indirect: Any,
        any_order: bool,
    ) -> Any:
        if operands.any_foreign(plan, args):
            taken = operands.Operands(self._context, plan, args, isinstance(self._target, Capture))
            event = self._launch(kernel, plan, shape, taken.args, depends_on, indirect, any_order)
            taken.give_back(event)
            return event
        with self._scheduler.lock:
            bound = bind(self._context._runtime, plan, args, indirect)
            work = bound.work(plan, *shape)
            if isinstance(self._target, Capture):
                call = Call(kernel, plan, shape, args, indirect)
                return self._target.submit(work, depends_on, any_order, call)
            return self._target.submit(work, depends_on, any_order)

    def _submit(self, work: Work, depends_on: Any) -> Any:
        with self._scheduler.lock:
            return self._target.submit(work, depends_on)

    def _hint(self, array: Array, depends_on: Any, act: Callable[[Lane, Any], None]) -> Any:
        region = self._region("a", array)
        with self._scheduler.lock:
            use = region.use(READ)
            if use[0].placement is None or not region.nbytes:
                return self._submit(Work(), depends_on)
            work = Work(uses=[use], allocations=[region.allocation], is_hint=True)
            work.action = lambda lane: act(lane, use)
            return self._submit(work, depends_on)

    def _region(self, name: str, array: Any) -> Region:
        if not isinstance(array, Array):
            raise ArgumentError(f"{name} must be a usmrt.Array, not {brief(array)}")
        if array._region.allocation.context is not self._context:
            raise PointerError(f"{name}, {array!r}, belongs to another context")
        return array._region

    def _operand(self, name: str, array: Any) -> Region | NDArray:
        if isinstance(array, np.ndarray):
            return host.region_behind(array, self._context) or np.asarray(array)
        return self._region(name, array)
