"""The state of one context, as arrays and kernels see it."""

from __future__ import annotations

import sys
import warnings
from collections import deque
from typing import Any, final

from ..adapter import HOST_ATOMICS, MANAGED_MEMORY
from ..device import Device, index_of
from ..errors import ArgumentError, HostAtomicsWarning, PointerError
from ..streams.driver import PageMove
from ..streams.foreign import ForeignStreams
from ..streams.needs import Needs, no_needs
from ..streams.stream import Stream, have_finished
from ..streams.timeline import Timeline
from ..support.section import Section, shield
from .chunk import LIVE, Chunk, Slab, Use, token, whole
from .heap import Heap
from .ledger import ATOMIC, FRAGILE, NEEDS_COARSE_GRAIN, WRITE
from .ordering import History
from .pool import is_in_use
from .residency.base import Counters, Residency
from .work import Target

_ON_PINNED_MEMORY = (
    "{kernel} uses atomics that {device} cannot carry out on pinned host memory, and may write "
    "some, so updates may be lost; use device memory, or shared memory that migrates"
)
_ON_EXPOSED_MEMORY = (
    "{kernel} uses atomics that {device} carries out only on coarse-grained memory, and may write "
    "shared memory that a NumPy view or .ptr keeps fine-grained, so updates may be lost; drop the "
    "view before the launch, or use .device_ptr"
)
_ON_FOREIGN_MEMORY = (
    "{kernel} uses atomics that {device} carries out only on coarse-grained memory, and may write "
    "fine-grained managed memory of another library or context, so updates may be lost; copy it "
    "with q.asarray, or have its owner advise hipMemAdviseSetCoarseGrain"
)


@final
class Space:
    timeline: Timeline
    section: Section
    history: History
    residency: Residency
    heap: Heap
    counters: Counters
    foreign_streams: ForeignStreams
    check: bool
    is_traced: bool
    pageable: Chunk  # NumPy memory that downloads are still to write
    foreign_memory: Chunk  # other libraries' arrays that were given straight to kernels
    whole_device: Chunk  # what a cooperative launch needs for itself
    scratch_owner: Owner  # not the user's, so that staging does not keep the context open
    services: dict[Device, Target]  # for the copies that an array makes on its own account
    recordings: list[Any]  # captures in progress
    dropped_modules: deque[tuple[Any, ...]]  # calls for the adapter; finalisers append to both
    dropped_graphs: deque[tuple[Any, ...]]
    captured_elsewhere: set[object]  # what other libraries' graphs may use at any time
    _finishing_graphs: deque[tuple[Needs, tuple[Any, ...]]]
    _peers: dict[tuple[Device, Device], bool]
    _left: deque[Chunk]

    def __init__(self, residency: Residency, check: bool, memory_limit: int | None) -> None:
        self.timeline = residency.timeline
        self.section = self.timeline.section
        self.history = residency.history
        self.residency = residency
        self.counters = residency.counters
        self.foreign_streams = ForeignStreams(self.timeline)
        self.heap = Heap(residency, self.foreign_streams, check, memory_limit)
        self.check = check
        self.is_traced = False
        self.pageable = token()
        self.history.ledger_of(self.pageable).is_exact = True
        self.foreign_memory = token()
        self.whole_device = token()
        self.scratch_owner = Owner(self)
        self.services = {}
        self.recordings = []
        self.dropped_modules = self.timeline.dropped_modules
        self.dropped_graphs = deque()
        self.captured_elsewhere = set()
        self._finishing_graphs = deque()
        self._peers = {}
        self._left = self.heap.visitors.left
        self.timeline.after_wait = self.after_wait

    def host_needs(self, use: Use) -> Needs:
        """What the host must wait for, before it uses these bytes. Needs the section."""
        for recording in self.recordings:
            shield()
            recording.refuse_host_access(use)
        needs = self.history.users(use.chunk, use.start, use.end, use.mode, True)
        if use.chunk.slab.is_import:
            needs.merge(self.history.users(self.pageable, use.start, use.end, use.mode, False))
        needs = self.timeline.as_seen_here(needs)
        task, ledger = use.chunk.task, use.chunk.ledger
        if task and ledger is not None and task == self.timeline.task_ticket():
            # It held nothing at the task's place in the queue, so the task's own commands count.
            users = no_needs()
            ledger.conflicts(users, use.start, use.end, use.mode, True)
            self.timeline.add_queued_by(task, needs, users)
        return needs

    def add_aliases(self, needs: Needs, uses: list[Use]) -> bool:
        """Adds the conflicts of memory that is a NumPy array to a copy, and an import or a tensor.

        Says whether the host must wait for them: only a wait takes a download's last step.
        """
        use: Use
        copies = no_needs()
        for use in uses:
            if use.chunk is self.pageable and self.heap.imports.chunks:
                shield()
                for ledger in self.heap.imports.ledgers(use.start, use.end):
                    ledger.conflicts(needs, use.start, use.end, use.mode, False)
            elif use.chunk.slab.is_import or use.chunk is self.foreign_memory:
                ledger = self.history.ledger_of(self.pageable)
                ledger.conflicts(copies, use.start, use.end, use.mode, False)
        needs.merge(copies)
        return not copies.are_met()

    def review(self, uses: list[Use], device: Device, kernel: str) -> list[Use] | None:
        """Refuses, or warns of, memory that a kernel on this device cannot use as it will.

        Gives what `prefetch_foreign` must be called with, if anything. Called outside the section.
        """
        use: Use
        foreign: list[Use] | None = None
        for use in uses:
            slab = use.chunk.slab
            if slab.home is not None and slab.home is not device:
                self._check_peer(device, slab.home, kernel)
            if use.mode & (slab.reviewed_modes | FRAGILE):
                if use.mode & WRITE and slab.is_read_only:
                    address = use.chunk.address
                    raise PointerError(f"{kernel} may write the read-only memory at {address:#x}")
                if use.mode & FRAGILE:
                    foreign = foreign or []
                    self._protect_atomics(use, device, kernel, foreign)
                elif HOST_ATOMICS not in device.capabilities:
                    self._warn_of_atomics(_ON_PINNED_MEMORY, device, kernel)
        return foreign or None

    def prefetch_foreign(self, uses: list[Use], stream: Stream) -> None:
        """Before each kernel, since the owner may move the pages unseen. Needs the section."""
        use: Use
        stream.mark()  # or AMD's runtime lets the prefetch overtake the kernel before it
        for use in uses:
            if use.chunk is self.foreign_memory or use.chunk in self.heap.imports.chunks:
                nbytes = use.end - use.start
                stream.preparations.append(PageMove(use.start, nbytes, stream.driver.index))
                self.counters.count_prefetch(nbytes)

    def after_wait(self) -> None:
        """The user has learnt that some work has finished. Needs the section, and may wait."""
        if self.timeline.refusal is None:
            if self._left:
                shield()
                self.heap.visitors.tidy()
            self.heap.give_back()
            self.residency.after_wait()
            if self.dropped_modules or self.dropped_graphs or self._finishing_graphs:
                self.sweep()

    def give_back(self) -> None:
        """Frees what has been dropped or closed, as far as no queued work can be using it."""
        if self.timeline.refusal is None:
            with self.section:
                self.heap.give_back()
            with self.section:  # leaving it has dropped the modules that owned some memory
                self.sweep()

    def sweep(self) -> None:
        """Destroys dropped graphs and modules that nothing can be using. Needs the section."""
        if self.dropped_graphs:
            needs = self.timeline.everything_submitted()
            while self.dropped_graphs:
                self._finishing_graphs.append((needs, self.dropped_graphs.popleft()))
        while self._finishing_graphs and have_finished(self._finishing_graphs[0][0]):
            self.timeline.call_unlocked(*self._finishing_graphs.popleft()[1])
        # Unloading waits for the whole device, so it is done only when that is free.
        while self.dropped_modules and not self._finishing_graphs and self.timeline.is_idle():
            self.timeline.call_unlocked(*self.dropped_modules.popleft())

    def _check_peer(self, device: Device, peer: Device, kernel: str) -> None:
        if (device, peer) not in self._peers:
            indices = index_of(device), index_of(peer)
            self._peers[device, peer] = self.timeline.adapter.enable_peer_access(*indices)
        if not self._peers[device, peer]:
            raise PointerError(
                f"{kernel} runs on {device.selector}, which cannot reach device memory of "
                f"{peer.selector}: copy it over, or use shared memory"
            )

    def _protect_atomics(self, use: Use, device: Device, kernel: str, foreign: list[Use]) -> None:
        slab: Slab
        chunk: Chunk
        with self.section:
            self.timeline.check_open()
            problem = "" if self.residency.protect_atomics(use) else _ON_EXPOSED_MEMORY
            slabs = [use.chunk.slab]
            if use.chunk is self.history.everything:
                self.heap.collect()
                slabs = self.heap.slabs.values()
                for chunk in list(self.heap.imports.chunks):
                    if chunk.state == LIVE and not chunk.slab.is_read_only:
                        reach = whole(chunk, use.mode)
                        problem = self._protect_foreign(reach, device, foreign) or problem
            elif use.chunk is self.foreign_memory or use.chunk.slab.is_import:
                slabs = []
                problem = self._protect_foreign(use, device, foreign)
            for slab in slabs:
                if slab.is_on_host and not slab.is_staging and is_in_use(slab):
                    problem = _ON_PINNED_MEMORY
        if problem and not self.heap.has_warned_of_atomics:
            self._warn_of_atomics(problem, device, kernel)

    def _protect_foreign(self, use: Use, device: Device, foreign: list[Use]) -> str:
        """Gives the warning, if any. The grain stays: the owner's kernels may be polling."""
        adapter = self.timeline.python()
        memory = adapter.foreign_memory(index_of(device), use.start, use.end - use.start)
        if memory == "pinned" or (memory is None and use.chunk.slab.is_on_host):
            return _ON_PINNED_MEMORY
        if memory != "managed":
            return ""
        if use.mode & NEEDS_COARSE_GRAIN or MANAGED_MEMORY not in device.capabilities:
            return _ON_FOREIGN_MEMORY
        if self.residency.policy != "never":
            foreign.append(use)
        return ""

    def _warn_of_atomics(self, problem: str, device: Device, kernel: str) -> None:
        slab: Slab
        message = problem.format(kernel=kernel, device=device.selector)
        warnings.warn(message, HostAtomicsWarning, stacklevel=_users_stack_level())
        with self.section:
            self.heap.has_warned_of_atomics = True
            imported = [chunk.slab for chunk in self.heap.imports.chunks]
            for slab in [self.history.everything.slab, *self.heap.slabs.values(), *imported]:
                slab.reviewed_modes &= ~ATOMIC


@final
class Owner:
    """What a context's queues, arrays and programs keep alive. The context ends with it."""

    __weakref__: Any

    space: Space

    def __init__(self, space: Space) -> None:
        self.space = space


def member_of(owner: Owner, selector: Any) -> Device:
    """The context's device that a selector names; with none, its first."""
    devices = owner.space.timeline.devices
    device = devices[0] if selector is None else Device(selector)
    if device not in devices:
        names = ", ".join([each.selector for each in devices])
        raise ArgumentError(f"{device.selector} is not a device of <usmrt.Context {names}>")
    return device


@final
class Cleanup:
    """Hands an adapter's call to the context when dropped, since a finaliser may not make it."""

    _pending: deque[tuple[Any, ...]]
    _call: tuple[Any, ...]

    def __init__(self, pending: deque[tuple[Any, ...]], *call: Any) -> None:
        self._pending = pending
        self._call = call

    def __del__(self) -> None:
        self._pending.append(self._call)


def _users_stack_level() -> int:
    """For `warnings.warn`. Compiled functions have no frames."""
    frame: Any = sys._getframe()
    level = 0 if frame.f_code.co_name == "_users_stack_level" else 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("usmrt."):
        frame, level = frame.f_back, level + 1
    return level
