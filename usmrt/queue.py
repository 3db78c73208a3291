"""Where commands are submitted."""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, Final, Self, SupportsIndex, get_args

import numpy as np

from . import timing
from .adapter import Advice
from .arrays.array import Array, array_of
from .arrays.casting import Mismatch
from .arrays.creation import contents
from .arrays.encoding import Pointees, encode
from .arrays.host import read, region_behind, write
from .arrays.image import Image, new_image
from .arrays.pointees import store_of, store_of_bytes
from .arrays.region import HasRegion, NDArray, Region, allocate, planned, region_of
from .arrays.staging import download, upload
from .arrays.transfer import copy_region, fill_region, is_direct
from .context import Context, Selector, default_context, owner_of
from .device import Device
from .errors import ArgumentError, CompileError, DeviceError, LaunchError, PointerError
from .graph.capture import Capture
from .graph.graph import Graph, Node, Recording, recording_of
from .graph.steps import Call
from .kernels import occupancy, ranges
from .kernels.arguments import bind
from .kernels.kernel import Kernel, plan_for
from .kernels.plan import Plan
from .kernels.program import Builds, Program
from .memory.chunk import KINDS, Kind, Use
from .memory.ledger import INITIALISE, READ, WRITE
from .memory.pool import Pool
from .memory.space import Owner, member_of
from .memory.work import NO_STREAM, Target, new_work
from .scheduler import Scheduler
from .streams.driver import KernelCall
from .streams.event import Event
from .streams.foreign import handle_of
from .streams.needs import Needs, Point
from .streams.stream import Stream
from .support import settings
from .support.dtypes import brief, is_native, same_layout, spelled
from .support.handles import refuse_pickling
from .support.raw import new_bytes, small

_LAZY_FUNCTIONS = (
    inspect.iscoroutinefunction,
    inspect.isgeneratorfunction,
    inspect.isasyncgenfunction,
)

_LAZY_FLAGS = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_ADVICE = get_args(Advice)
_FILL_ON_DEVICE_FROM: Final = 1 << 20  # bytes; the host zeroes less sooner than it queues it
_ndarray: type[Any] = np.ndarray


class Queue:
    """Commands for one device.

    A command waits for the earlier ones, on any queue of the context, whose bytes conflict with
    its own, and for its `depends_on`. On an in-order queue it also follows the one before it.
    Each command gives an `Event`, or a `Node` during a capture.

    With `stream`, a driver's handle or another library's stream, the commands go on that stream.
    """

    __weakref__: Any

    _context: Context
    _owner: Owner
    _scheduler: Scheduler
    _target: Target
    _pools: dict[str, Pool]

    def __init__(
        self,
        device: Selector | None = None,
        *,
        context: Context | None = None,
        in_order: bool = True,
        profiling: bool = False,
        stream: Any = None,
    ) -> None:
        handle = None if stream is None else handle_of(stream)
        if handle is not None and not in_order:
            raise ArgumentError("a stream runs in order, so it cannot have in_order=False")
        if context is None:
            context = default_context(Device(device))
            device = context.devices[0]
        elif not isinstance(context, Context):
            raise ArgumentError(f"context must be a usmrt.Context, not {brief(context)}")
        self._context = context
        self._owner = owner_of(context)
        member, space = member_of(self._owner, device), self._owner.space
        self._target = self._scheduler = Scheduler(space, member, in_order, profiling)
        self._pools = {kind: space.heap.pools[member, kind] for kind in KINDS}
        with space.section:
            space.timeline.check_open()
            if handle is not None:
                self._scheduler.main = space.foreign_streams.wrap(member, handle, self, stream)
            elif in_order:
                self._scheduler.main = self._scheduler.borrow_stream()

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
        self._scheduler.main.is_shared = True
        return self._scheduler.main.handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.stream

    def malloc_shared(self, shape: Any, dtype: Any = "float64") -> Array:
        """Uninitialised memory that both the host and kernels use, and that moves between them."""
        return array_of(self._allocate("shared", planned(shape, dtype)))

    def malloc_device(self, shape: Any, dtype: Any = "float64") -> Array:
        """Uninitialised memory on the device. The host reaches it only through copies."""
        return array_of(self._allocate("device", planned(shape, dtype)))

    def malloc_host(self, shape: Any, dtype: Any = "float64") -> Array:
        """Uninitialised pinned host memory. Kernels reach it over the bus."""
        return array_of(self._allocate("host", planned(shape, dtype)))

    def zeros(self, shape: Any, dtype: Any = "float64", kind: Kind = "shared") -> Array:
        region = self._allocate(kind, planned(shape, dtype))
        is_large = region.nbytes >= _FILL_ON_DEVICE_FROM and kind == "shared"
        if is_large or not self._target.is_live or kind == "device":
            pattern = new_bytes(region.element.size)
            stores = None
            if not self._target.is_live:  # each replay overwrites what the last one stored
                stores = store_of(region, np.zeros((), region.element.dtype), None)
            fill_region(self._target, region, pattern, (), WRITE | INITIALISE, stores)
        else:
            write(region, None, None, True)
        return array_of(region)

    def empty_like(self, a: Array | NDArray, kind: Kind | None = None) -> Array:
        """Uninitialised memory of the array's shape and dtype, and by default of its kind."""
        shape, dtype = _layout_of(a)
        return array_of(self._allocate(kind or _kind_of(a), planned(shape, dtype)))

    def zeros_like(self, a: Array | NDArray, kind: Kind | None = None) -> Array:
        shape, dtype = _layout_of(a)
        return self.zeros(shape, dtype, kind or _kind_of(a))

    def asarray(self, data: Any, kind: Kind = "shared", *, dtype: Any = None) -> Array:
        """A contiguous copy of the data. A list of arrays becomes a table of pointers."""
        pointees: Pointees = {}
        values = data
        if type(data) is not _ndarray or dtype is not None or not _is_native(data.dtype):
            values = contents(data, dtype, pointees)
        self._scheduler.check_open()
        region = allocate(planned(values.shape, values.dtype), self._owner, self._pool(kind))
        stores = store_of(region, values, pointees)
        if self._target.is_live and kind == "device":
            upload(self._target, region, values, (), WRITE | INITIALISE, stores)
        else:
            write(region, values, stores, True)
        return array_of(region)

    def image(
        self,
        data: NDArray,
        *,
        layered: bool = False,
        channels: int = 1,
        filter: str = "point",
        address: str = "clamp",
        normalized: bool = False,
    ) -> Image:
        """A copy of the data, for kernels to sample as a texture or use as a surface.

        Its axes are [layer][z][y][x][channel], with those that it does not have left out.
        """
        allocate_bytes = partial(_lasting_bytes, self)
        return new_image(allocate_bytes, data, layered, channels, filter, address, normalized)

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
        builds = Builds(self._owner, Source.load(source, options, include_dirs))
        try:
            return Program(builds, self.device)
        except CompileError as error:
            raise error.with_traceback(None) from None  # usmrt's frames are not at fault

    def load(
        self,
        code_object: bytes | os.PathLike[str],
        declarations: str | os.PathLike[str] = "",
        *,
        options: Sequence[str] = (),
        include_dirs: Sequence[str | os.PathLike[str]] = (),
    ) -> Program:
        """A binary that hipcc or nvcc built, or `program.code`, as bytes or a `Path`.

        `declarations` is source that is read but not compiled: the prototypes of `extern "C"`
        kernels, and any structs and globals. `options` and `include_dirs` are for reading it.
        """
        from .compiler import Source
        from .kernels.binaries.loading import LoadedBuilds

        self._scheduler.check_open()
        source = Source.load(declarations, options, include_dirs)
        return Program(LoadedBuilds(self._owner, code_object, source), self.device)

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
        cooperative: bool = False,
    ) -> Event | Node:
        """Runs `grid` blocks of `block` threads, with `shared` bytes of dynamic shared memory.

        `indirect` lists the arrays that the kernel reaches through stored pointers, or is True
        for any. An `any_order` launch waits only for `depends_on`. The blocks of a `cooperative`
        launch are all resident at once, so that `this_grid().sync()` works.
        """
        plan = plan_for(kernel, self._owner, self._scheduler.device)
        if cooperative:
            if any_order:
                raise LaunchError("cooperative launches take turns, so one cannot be any_order")
            plan = plan.as_cooperative()
        call = plan.new_call(grid, block, shared)
        return self._launch(kernel, plan, call, args, depends_on, indirect, any_order)

    def parallel_for(
        self,
        kernel: Kernel,
        n: SupportsIndex | Sequence[SupportsIndex],
        *args: Any,
        block: SupportsIndex | Sequence[SupportsIndex] | None = None,
        exact: bool = False,
        shared: occupancy.Shared = 0,
        depends_on: Any = (),
        indirect: Any = None,
        any_order: bool = False,
    ) -> Event | Node:
        """Runs at least `n` threads, by default in blocks of the size with the best occupancy.

        `n` and `block` are an integer or up to three, x first. With `exact` no other thread runs.
        `shared` may be a function of the block's size. With an `n` of 0, no kernel runs.
        """
        plan = plan_for(kernel, self._owner, self._scheduler.device)
        if block is None and exact is False and small(n) > 0:
            threads: Any = n
            is_count = type(shared) is int
            size = (
                plan.best_blocks.get(shared) if is_count or type(shared) is FunctionType else None
            )
            size = size or occupancy.remembered_block_size(plan, shared)
            nbytes = shared if is_count else occupancy.shared_bytes(shared, size)
            call = plan.new_call((threads + size - 1) // size, size, nbytes)
        else:
            shape = ranges.shape_for(plan, n, block, exact, shared)
            if shape is None:
                bind(plan, plan.new_call(1, 1, 0), args, indirect, self._target.is_live)
                return self._target.submit(new_work([], []), depends_on, any_order)
            call = plan.new_call(shape[0], shape[1], shape[2])
        return self._launch(kernel, plan, call, args, depends_on, indirect, any_order)

    def copy(
        self, dst: Array | NDArray, src: Array | NDArray, *, depends_on: Any = ()
    ) -> Event | Node:
        """Copies between arrays of one shape and dtype. Either may be a NumPy array.

        A NumPy source is read during the call. A NumPy destination is filled by the time that
        a wait for the copy returns.
        """
        destination, source = self._operand("dst", dst, WRITE), self._operand("src", src, READ)
        _check_alike(dst, destination, src, source)
        if not isinstance(dst, HasRegion) and not dst.flags.writeable:
            raise ArgumentError("dst is a read-only NumPy array")
        if destination is not None and source is not None:
            # NumPy's own memory, once imported, still takes any copy that it took before.
            if _is_imported_numpy(dst, destination) and not is_direct(destination, source):
                destination = None
            elif not self._target.is_live and _is_imported_numpy(src, source):
                source = source if is_direct(destination, source) else None
        if destination is None:
            if source is None:
                raise ArgumentError("one side of a copy must be a usmrt.Array; both are NumPy's")
            return download(self._target, np.asarray(dst), source, depends_on, False)
        if source is not None and (isinstance(src, HasRegion) or not self._target.is_live):
            return copy_region(self._target, destination, source, depends_on, WRITE)
        # A view of the context's memory is read now too, since its owner may change it at once.
        values: Any = src if source is None else read(source)
        if type(values) is not _ndarray:
            values = np.asarray(values)
        stores = store_of(destination, values, None) if self._target.is_live else None
        return upload(self._target, destination, values, depends_on, WRITE, stores)

    def fill(self, dst: Array, value: Any, *, depends_on: Any = ()) -> Event | Node:
        """Sets every element to the value."""
        region = self._region("dst", dst)
        pointees: Pointees = {}
        pattern = new_bytes(region.element.size)
        if small(value) != 0:
            try:
                encode(value, region.element, pattern, 0, pointees)
            except Mismatch as mismatch:
                problem = f"cannot fill {brief(dst)} with {brief(value)}: {mismatch}"
                raise ArgumentError(problem) from None
        stores = store_of_bytes(region, pattern, pointees)
        self._owner.space.review([region.use(WRITE)], self._scheduler.device, "the fill")
        return fill_region(self._target, region, pattern, depends_on, WRITE, stores)

    def prefetch(self, a: Array, *, depends_on: Any = ()) -> Event | Node:
        """Moves a shared array's allocation to the device, under any prefetch policy."""
        return self._hint(a, None, depends_on)

    def advise(self, a: Array, advice: Advice, *, depends_on: Any = ()) -> Event | Node:
        """Tells a migrating driver how this device will use a shared array."""
        return self._hint(a, settings.one_of("advice", advice, _ADVICE), depends_on)

    def host_task(self, fn: Callable[[], Any], *, depends_on: Any = ()) -> Event | Node:
        """Calls `fn` on another thread, in the queue's order. The next wait raises its error."""
        if not callable(fn):
            raise ArgumentError(f"a host task must be callable, not {brief(fn)}")
        if _is_lazy(fn):
            raise ArgumentError(
                f"a host task must do its work when called, and {brief(fn)} only makes a "
                "coroutine or a generator"
            )
        work = new_work([], [])
        work.task = fn
        return self._target.submit(work, depends_on, False)

    def barrier(self, *, depends_on: Any = ()) -> Event | Node:
        """Later commands of this queue wait for all its earlier ones, and for `depends_on`."""
        work = new_work([], [])
        work.is_barrier = work.is_brief = True
        return self._target.submit(work, depends_on, False)

    @contextlib.contextmanager
    def capture(self) -> Iterator[Graph]:
        """Records the commands of a `with` block into a graph, instead of running them."""
        space = self._owner.space
        graph = Graph(Recording(self._owner, self.device, self.in_order))
        capture = Capture(graph)
        with space.section:
            self._scheduler.check_open()
            if not self._target.is_live:
                raise DeviceError("the queue is capturing already")
            self._target = capture
            space.recordings.append(capture)
        is_whole = False
        try:
            yield graph
            is_whole = True
        finally:
            with space.section:
                self._target = self._scheduler
                space.recordings.remove(capture)
            capture.end(is_whole)

    def replay(self, graph: Graph, *, depends_on: Any = ()) -> Event | Node:
        """Runs a graph. During a capture, the graph as it is now becomes one node."""
        if not isinstance(graph, Graph):
            raise ArgumentError(f"expected a graph from capture(), not {brief(graph)}")
        recording, target = recording_of(graph), self._target
        if recording.owner is not self._owner:
            raise ArgumentError(f"{graph!r} belongs to another context")
        if target.is_live:
            return recording.replay(self._scheduler, depends_on)
        capture: Any = target
        return capture.nest(recording, depends_on)

    def benchmark(
        self, fn: Callable[[], Any], *, repeat: int | None = None, warmup: int = 2
    ) -> timing.Timings:
        """The seconds that the commands which `fn` puts on this queue take, for each of its calls.

        Without `repeat`, it goes on for about a fifth of a second.
        """
        if not callable(fn) or _is_lazy(fn):
            raise ArgumentError(f"benchmark takes a function that queues work, not {brief(fn)}")
        self.wait()
        return timing.measure(partial(_time_once, self, fn), repeat, warmup)

    def wait(self) -> None:
        """Blocks until all the queue's commands have finished, and raises any error of theirs."""
        timeline = self._scheduler.timeline
        if not self._target.is_live:
            raise DeviceError("a queue cannot be waited for during a capture: nothing is running")
        if self._scheduler.refusal is None:
            timeline.wait(submitted_to(self))
        elif not self._scheduler.left_at_close.are_met():  # that close was cut short
            timeline.wait(self._scheduler.left_at_close)

    def close(self) -> None:
        """Waits, then refuses further commands. Its arrays and programs stay usable."""
        try:
            self.wait()
        finally:
            with self._owner.space.section:
                was_open = self._scheduler.close()
        if was_open:  # a host task, or another thread, may have queued more meanwhile
            self._scheduler.timeline.wait(self._scheduler.left_at_close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __copy__(self) -> Queue:
        return self

    def __reduce__(self) -> Any:
        refuse_pickling(self, "send its device, and make a queue there")

    def __repr__(self) -> str:
        order = "in order" if self.in_order else "out of order"
        return f"<usmrt.Queue on {self.device.selector}, {order}>"

    def _pool(self, kind: Any) -> Pool:
        pool: Pool | None = self._pools.get(kind) if type(kind) is str else None
        return self._pools[settings.one_of("kind", kind, KINDS)] if pool is None else pool

    def _allocate(self, kind: Any, region: Region) -> Region:
        pool, target = self._pool(kind), self._target
        self._scheduler.check_open()
        if target.is_live or kind != "device" or not region.nbytes:
            return allocate(region, self._owner, pool)
        capture: Any = target
        return capture.allocate(region, pool)

    def _launch(
        self,
        kernel: Any,
        plan: Plan,
        call: KernelCall,
        args: tuple[Any, ...],
        depends_on: Any,
        indirect: Any,
        any_order: bool,
    ) -> Any:
        target = self._target
        work = bind(plan, call, args, indirect, target.is_live)
        if not target.is_live:
            capture: Any = target
            return capture.add(
                work, depends_on, any_order, Call(kernel, plan, call, args, indirect)
            )
        event = target.submit(work, depends_on, any_order)
        if work.producers is not None and NO_STREAM in work.producers:
            event.wait()
        return event

    def _hint(self, array: Any, advice: Any, depends_on: Any) -> Any:
        region = self._region("a", array)
        use = region.use(READ)
        work = new_work([], [])
        if use.chunk.placement is not None and region.nbytes:
            work.uses.append(use)
            work.is_hint = True
            work.action = partial(_give_hint, self._owner, use, advice)
        return self._target.submit(work, depends_on, False)

    def _region(self, name: str, array: Any) -> Region:
        if not isinstance(array, HasRegion):
            raise ArgumentError(f"{name} must be a usmrt.Array, not {brief(array)}")
        region = region_of(array)
        if region.allocation.owner is not self._owner:
            raise PointerError(f"{name}, {brief(array)}, belongs to another context")
        return region

    def _operand(self, name: str, array: Any, mode: int) -> Region | None:
        """None for a NumPy array that is no view of the context's memory."""
        if not isinstance(array, HasRegion) and isinstance(array, _ndarray):
            if type(array) is not _ndarray:
                contents(array, None, {})  # which refuses masked elements
            return region_behind(array, self._owner, mode)
        return self._region(name, array)


def submitted_to(queue: Queue) -> Needs:
    """All of a queue's commands so far."""
    section = queue._owner.space.section
    section.enter()
    try:
        return queue._scheduler.everything_submitted()
    finally:
        section.leave()


def submit_marker(queue: Queue, depends_on: Any) -> Any:
    """A command that does nothing. Unlike a barrier, it holds up no other."""
    return queue._target.submit(new_work([], []), depends_on, False)


def _lasting_bytes(queue: Queue, shape: Any) -> Array:
    """Device memory that is no capture's to lend again."""
    queue._scheduler.check_open()
    return Array(allocate(planned(shape, "uint8"), queue._owner, queue._pools["device"]))


def _time_once(queue: Queue, fn: Any) -> float:
    start = _timed_barrier(queue)
    before = _progress(queue)
    fn()
    has_queued = _progress(queue) != before
    end = _timed_barrier(queue)
    seconds: float = (end.end_ns - start.end_ns) / 1e9
    if not has_queued:
        raise ArgumentError(f"{brief(fn)} put no command on {queue!r}, so there is nothing to time")
    return seconds


def _timed_barrier(queue: Queue) -> Any:
    """On any queue. Only these are timed, so that the commands between them run as ever."""
    scheduler = queue._scheduler
    was_timed = scheduler.is_timed
    scheduler.set_timed(True)
    try:
        return queue.barrier()
    finally:
        scheduler.set_timed(was_timed)


def _progress(queue: Queue) -> list[Any]:
    point: Point
    progress = []
    for point in submitted_to(queue).points:
        progress.append((point.track, point.number))
    return progress


def _give_hint(owner: Owner, use: Use, advice: Any, stream: Stream) -> None:
    if advice is None:
        owner.space.residency.prefetch(stream, use.chunk)
    else:
        owner.space.residency.advise(stream, use, advice)


def _is_lazy(fn: Any) -> bool:
    if type(fn) is FunctionType:
        return bool(fn.__code__.co_flags & _LAZY_FLAGS)
    if type(fn) is MethodType:
        return _is_lazy(fn.__func__)
    return type(fn) is not BuiltinFunctionType and any([test(fn) for test in _LAZY_FUNCTIONS])


def _layout_of(array: Any) -> tuple[Any, Any]:
    if not isinstance(array, HasRegion) and not isinstance(array, _ndarray):
        raise ArgumentError(f"expected a usmrt.Array or a NumPy array, not {brief(array)}")
    given: Any = array
    return given.shape, given.dtype


def _kind_of(array: Any) -> Any:
    return array.kind if isinstance(array, Array) else "shared"


def _is_imported_numpy(array: Any, region: Region) -> bool:
    return not isinstance(array, HasRegion) and region.chunk().slab.is_import


def _check_alike(dst: Any, destination: Region | None, src: Any, source: Region | None) -> None:
    shape = dst.shape if destination is None else destination.shape
    dtype = dst.dtype if destination is None else destination.element.dtype
    source_shape = src.shape if source is None else source.shape
    source_dtype = src.dtype if source is None else source.element.dtype
    if shape != source_shape or not (dtype is source_dtype or same_layout(dtype, source_dtype)):
        raise ArgumentError(
            f"cannot copy shape {source_shape} of {spelled(source_dtype)} to shape {shape} of "
            f"{spelled(dtype)}"
        )


def _is_native(dtype: Any) -> bool:
    """Quick for a plain dtype, which is what most uploads have."""
    return bool(dtype.isnative) if dtype.names is None else is_native(dtype)
