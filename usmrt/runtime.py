"""Everything that a context owns, wired together, and how it is all given back."""

from __future__ import annotations

import atexit
import contextlib
import os
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from .adapter import HOST_ATOMICS, Adapter
from .device import Device
from .errors import Error, HostAtomicsWarning, PointerError
from .memory.block import ATOMIC, WRITE, Use, token
from .memory.heap import Heap
from .memory.ordering import History
from .memory.residency.base import Residency
from .memory.residency.driver import DriverResidency
from .memory.residency.mirrored import MirroredResidency
from .memory.residency.visited import VisitedResidency
from .memory.stats import Stats
from .scheduler import Scheduler
from .streams.lane import Needs, have_finished
from .streams.timeline import Timeline
from .support import native, process

MIGRATIONS: dict[str, type[Residency]] = {
    "driver": DriverResidency,
    "runtime": VisitedResidency,
    "none": Residency,
}

_unreleased: list[Runtime] = []
abandoned: deque[Runtime] = deque()
"""Runtimes whose context, with all its queues, arrays and programs, has been dropped."""


class Recording(Protocol):
    def refuse_host_access(self, use: Use) -> None: ...


class Runtime:
    def __init__(
        self,
        adapter: Adapter,
        devices: Sequence[Device],
        *,
        prefetch: str,
        migration: str,
        check: bool,
        memory_limit: int | None,
        close_trace: Callable[[], None] | None,
    ) -> None:
        self.adapter = adapter
        self.devices = devices
        self.check = check
        self.close_trace = close_trace
        self.lock = native.new_lock()
        self.stats = Stats()
        self.timeline = Timeline(adapter, devices, self.lock)
        self.history = History(self.timeline.lanes)
        self.residency = MIGRATIONS[migration](self.timeline, self.history, self.stats, prefetch)
        self.timeline.after_wait = self._after_wait
        self.heap = heap = Heap(self.residency, check, memory_limit)
        if isinstance(self.residency, MirroredResidency):
            self.residency.has_room = lambda nbytes: heap.has_room(devices[0], nbytes)
            self.residency.free_other_memory = heap.free_device_memory
        self.pageable = token()  # NumPy memory that downloads are still to write
        self.recordings: list[Recording] = []
        self.dropped_modules: deque[Callable[[], None]] = deque()  # finalisers append to both
        self.dropped_graphs: deque[Callable[[], None]] = deque()
        self._finishing_graphs: deque[tuple[Needs, Callable[[], None]]] = deque()
        self.wrapped_streams: list[Any] = []  # see interop/streams.py
        self._services: dict[Device, Scheduler] = {}
        self._peers: dict[tuple[Device, Device], bool] = {}
        _unreleased.append(self)

    def service(self, device: Device) -> Scheduler:
        """The queue for copies that an array makes on its own account."""
        with self.lock:
            if device not in self._services:
                self._services[device] = Scheduler(self.residency, device, False, in_order=False)
            return self._services[device]

    def wait_for_host_access(self, use: Use) -> None:
        with self.lock:
            for recording in self.recordings:
                recording.refuse_host_access(use)
            needs = self.timeline.as_seen_here(self.history.conflicts([use]))
        self.timeline.wait(needs)

    def review(self, uses: Sequence[Use], device: Device, kernel: str) -> None:
        """Refuses, or warns of, memory that a kernel on this device cannot use as it will."""
        for block, _, _, mode in uses:
            slab = block.slab
            if slab.home not in (None, device) and not self._has_peer_access(device, slab.device):
                raise PointerError(
                    f"{kernel} runs on {device.selector}, which cannot reach device memory of "
                    f"{slab.device.selector}: copy it over, or use shared memory"
                )
            if mode & WRITE and slab.is_read_only:
                raise PointerError(f"{kernel} may write the read-only memory at {block.address:#x}")
            if mode & ATOMIC & slab.reviewed_modes and HOST_ATOMICS not in device.capabilities:
                self._warn_of_host_atomics(device, kernel)

    def sweep(self) -> None:
        """Destroys dropped graphs and modules that no queued work can be using."""
        with self.lock:
            while self.dropped_graphs:
                needs = self.timeline.everything_submitted()
                self._finishing_graphs.append((needs, self.dropped_graphs.popleft()))
            while self._finishing_graphs and have_finished(self._finishing_graphs[0][0]):
                self._finishing_graphs.popleft()[1]()
            # Unloading waits for the whole device, so it is done only when that is free.
            while self.dropped_modules and not self._finishing_graphs and self.timeline.is_idle():
                self.dropped_modules.popleft()()

    def close(self) -> None:
        """Finishes the queued work, then frees all that no view holds."""
        if self.timeline.is_forked:
            return
        is_finished = self.timeline.refusal is not None
        try:
            while not is_finished:  # a host task may queue more
                with self.lock:
                    needs = self.timeline.everything_submitted()
                try:
                    self.timeline.wait(needs)
                finally:
                    is_finished = self._refuse_work_if_finished()
        finally:
            if is_finished:
                self._release()

    def _after_wait(self) -> None:
        if (self.heap.visitors.left or self.heap.imports.blocks) and not self.timeline.refusal:
            self.heap.visitors.tidy()
            self.heap.return_imports()
        self.residency.after_wait()

    def _refuse_work_if_finished(self) -> bool:
        with self.lock:
            if any(lane.completed < lane.submitted for lane in self.timeline.lanes):
                return False
            self.timeline.refusal = "the context is closed"
            return True

    def _release(self) -> None:
        with self.lock:
            if close_trace := self.close_trace:
                self.close_trace = None
                close_trace()
            self.heap.destroy()
            self.sweep()
            self.timeline.destroy()

    def _has_peer_access(self, device: Device, peer: Device) -> bool:
        if (device, peer) not in self._peers:
            self._peers[device, peer] = self.adapter.enable_peer_access(device._index, peer._index)
        return self._peers[device, peer]

    def _warn_of_host_atomics(self, device: Device, kernel: str) -> None:
        warnings.warn(
            f"{kernel} uses atomics and is given pinned host memory, but {device.selector} has no "
            "atomics on host memory, so updates may be lost; use device memory, or shared memory "
            "that migrates",
            HostAtomicsWarning,
            stacklevel=6,
        )
        self.heap.has_warned_of_atomics = True
        for slab in (self.history.everything.slab, *self.heap.slabs.values()):
            slab.reviewed_modes &= ~ATOMIC


def release_abandoned() -> None:
    """Frees what dropped contexts held. A finaliser cannot: freeing waits for the device."""
    for _ in range(len(abandoned)):
        runtime = abandoned.popleft()
        with runtime.lock:
            is_idle = runtime.timeline.is_idle()
        if is_idle:
            _close_and_warn(runtime.close)
            _unreleased.remove(runtime)
        else:
            abandoned.append(runtime)


def _close_and_warn(close: Callable[..., Any], *args: Any) -> None:
    try:
        close(*args)
    except Exception as error:
        warnings.warn(f"queued work failed, and nothing waited for it: {error!r}", stacklevel=1)


@atexit.register
def _finish_queued_work() -> None:
    """Memory is left to the system: views of it may be read until the very end."""
    for runtime in list(_unreleased):
        if runtime.timeline.refusal is None:
            with contextlib.suppress(KeyboardInterrupt):
                _close_and_warn(runtime.timeline.wait, runtime.timeline.everything_submitted())
            if runtime.close_trace:
                with contextlib.suppress(Error):
                    runtime.close_trace()


def _after_fork() -> None:
    for runtime in _unreleased:
        runtime.lock._at_fork_reinit()  # another thread may have held it
        runtime.timeline.refusal = process.FORKED
        runtime.timeline.is_forked = True
    abandoned.clear()


os.register_at_fork(after_in_child=_after_fork)
