"""`migration="runtime"` for allocations that another library has on the device.

The visitor may write the device's copy at any time, and a NumPy view the host's, and neither
tells usmrt. So bytes that are handed to the host get a *snapshot*, a copy of them as they were.
What differs from it is the host's own writing, and is kept; all else comes from the device.

Merging the two takes several waits, so one thread at a time does it.
"""

from __future__ import annotations

import ctypes
from threading import get_ident
from typing import Any, cast, final

import numpy as np

from ...errors import Error
from ...streams.needs import Needs, Point
from ...streams.stream import decided_part, have_finished, stream_of
from ...streams.timeline import Timeline
from ...support.intervals import clipped, gaps, pairs, without_range
from ..chunk import Chunk, Slab, Use
from ..ledger import WRITE
from .base import Policy
from .mirrored import MirroredResidency

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


@final
class VisitedResidency(MirroredResidency):
    _snapshots: dict[Chunk, Bytes]
    _merging_thread: int | None
    _merging_depth: int

    def __init__(self, timeline: Timeline, policy: Policy) -> None:
        MirroredResidency.__init__(self, timeline, policy)
        self._snapshots = {}
        self._merging_thread = None
        self._merging_depth = 0

    def begin_visit(self, chunk: Chunk) -> None:
        if chunk.placement is not None:
            snapshot = self._snapshots[chunk] = np.empty(chunk.nbytes, np.uint8)  # touched in part
            for low, high in pairs(self.copies_of(chunk).host_newer):
                snapshot[low:high] = _host_bytes(chunk)[low:high]

    def end_visit(self, chunk: Chunk) -> None:
        self._if_visited(chunk, self._take_last_writes, ())

    def forget_visit(self, chunk: Chunk) -> None:
        self._snapshots.pop(chunk, None)

    def fetch_behind(self, use: Use, needs: Needs) -> None:
        if use.chunk not in self._snapshots:
            MirroredResidency.fetch_behind(self, use, needs)

    def before_host(self, chunk: Chunk, start: int, end: int, writes: bool, reads: bool) -> None:
        if chunk in self._snapshots:
            self._if_visited(chunk, self._refresh, (start - chunk.address, end - chunk.address))
            reads = True  # a write is told from the snapshot, which must therefore be current
        MirroredResidency.before_host(self, chunk, start, end, writes, reads)

    def after_host_write(self, chunk: Chunk) -> None:
        if chunk in self._snapshots:
            self._if_visited(chunk, self._send_host_writes, ())

    def after_wait(self) -> None:
        if self._snapshots:
            for chunk in list(self._snapshots):
                self._if_visited(chunk, self._exchange_views, ())
        MirroredResidency.after_wait(self)

    def before_upload(self, uses: list[Use], is_indirect: bool) -> None:
        if self._snapshots:
            for chunk in list(self._snapshots) if is_indirect else [use.chunk for use in uses]:
                self._if_visited(chunk, self._merge_host_writes, ())

    def may_evict(self, slab: Slab) -> bool:
        return slab not in [chunk.slab for chunk in self._snapshots]

    def is_visited(self, chunk: Chunk) -> bool:
        return chunk in self._snapshots

    def is_idle(self, chunk: Chunk, low: int, high: int, mode: int) -> bool:
        if chunk not in self._snapshots:
            return MirroredResidency.is_idle(self, chunk, low, high, mode)
        users = self.history.users(chunk, chunk.address + low, chunk.address + high, mode, False)
        return have_finished(decided_part(users))

    def give_to_host(self, chunk: Chunk, low: int, high: int) -> None:
        if chunk in self._snapshots:
            for start, end in self._not_host_newer(chunk, low, high):
                self._snapshots[chunk][start:end] = _host_bytes(chunk)[start:end]
        MirroredResidency.give_to_host(self, chunk, low, high)

    def _if_visited(self, chunk: Chunk, step: Any, arguments: tuple[Any, ...]) -> None:
        while chunk in self._snapshots and self._merging_thread not in (None, get_ident()):
            self.timeline.doze()
        if chunk not in self._snapshots:
            return
        self._merging_thread = get_ident()
        self._merging_depth += 1
        self.timeline.section.begin_turn()
        try:
            self.drain_closed_views()
            step(chunk, *arguments)
        finally:
            self.timeline.section.end_turn()
            self._merging_depth -= 1
            if not self._merging_depth:
                self._merging_thread = None

    def _take_last_writes(self, chunk: Chunk) -> None:
        if self.exposed(chunk):
            self.away.add(chunk)
        else:
            self._forget_unchanged(chunk)
        if self.exposed(chunk) or self.copies_of(chunk).host_newer:
            self._refresh(chunk, 0, chunk.nbytes)
        else:
            self.give_to_device(chunk, 0, chunk.nbytes)

    def _exchange_views(self, chunk: Chunk) -> None:
        if self.copies_of(chunk).host_newer:
            self._send_host_writes(chunk)
        for low, high in self.exposed(chunk):
            if self.is_idle(chunk, low, high, WRITE):
                self._refresh(chunk, low, high)
                self.away.add(chunk)

    def _send_host_writes(self, chunk: Chunk) -> None:
        self._merge_host_writes(chunk)
        self.upload([chunk])
        self._finish_moves()
        if self.exposed(chunk):
            self.keep_unused_views(chunk, [])

    def _merge_host_writes(self, chunk: Chunk) -> None:
        self._forget_unchanged(chunk)
        for low, high in pairs(self.copies_of(chunk).host_newer):
            self._refresh(chunk, low, high)

    def _forget_unchanged(self, chunk: Chunk) -> None:
        copies, snapshot = self.copies_of(chunk), self._snapshots.get(chunk)
        for low, high in pairs(copies.host_newer) if snapshot is not None else ():
            if (_host_bytes(chunk)[low:high] == cast(Bytes, snapshot)[low:high]).all():
                copies.host_newer = without_range(copies.host_newer, low, high)

    def _refresh(self, chunk: Chunk, low: int, high: int) -> None:
        """Accounts for whatever the visitor has written to a range."""
        point: Point
        snapshot = self._snapshots.get(chunk)
        for point in self.history.users(chunk, chunk.address, chunk.end, WRITE, True).points:
            if stream_of(point).is_observed:
                stream_of(point).wait(point.number)
        if snapshot is None or chunk not in self._snapshots:
            return
        for start, end in self._not_host_newer(chunk, low, high):
            self.give_to_device(chunk, start, end)
        for start, end in pairs(clipped(self.copies_of(chunk).host_newer, low, high)):
            host = _host_bytes(chunk)[start:end]
            is_written = host != snapshot[start:end]
            written = host[is_written]
            self.give_to_device(chunk, start, end)
            try:
                self.start_download(chunk, start, end)
                self._finish_moves()
            finally:
                self.give_to_host(chunk, start, end)
                host[is_written] = written

    def _finish_moves(self) -> None:
        """Ctrl-C is put off: a move that outlived its wait would meet the host's next write."""
        goal = self.moves.submitted
        interruption = None
        while self.moves.completed < goal:
            try:
                self.moves.wait(goal)
            except Error:
                raise
            except BaseException as error:
                if interruption is not None and isinstance(error, Exception):
                    raise
                interruption = error
        if interruption is not None:
            raise interruption

    def _not_host_newer(self, chunk: Chunk, low: int, high: int) -> list[tuple[int, int]]:
        return gaps(self.copies_of(chunk).host_newer, low, high)


def _host_bytes(chunk: Chunk) -> Bytes:
    memory = memoryview((ctypes.c_ubyte * chunk.nbytes).from_address(chunk.address))
    return np.frombuffer(memory, np.uint8)
