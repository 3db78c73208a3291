"""Other libraries that have an array of ours, or whose array we have, on a GPU.

Such a visitor queues work that usmrt never sees. The one stream that can be followed safely is
the device's default stream: DLPack leaves a consumer free to destroy any other. So a visit puts
that stream in the memory's ledger, and the rules that order queues do the rest: commands, host
access and reuse of the memory all wait for what it holds by then.

Every method needs the section.
"""

from __future__ import annotations

from collections import deque

from ..device import Device
from ..streams.foreign import DEFAULT_STREAM, ForeignStreams
from ..streams.stream import Stream
from .chunk import Chunk, Use
from .ledger import INITIALISE, WRITE
from .residency.base import Residency


class Visitors:
    def __init__(self, residency: Residency, foreign: ForeignStreams) -> None:
        self.left: deque[Chunk] = deque()  # finalisers append, without the lock
        self.counts: dict[Chunk, int] = {}
        self._residency = residency
        self._history = residency.history
        self._foreign = foreign
        self._arrivals: dict[Device, Stream] = {}

    def arrivals(self, device: Device) -> Stream:
        """The stream that producers are asked to order their work before."""
        if device not in self._arrivals:
            stream = self._arrivals[device] = self._residency.timeline.take_stream(device)
            stream.is_shared = True
        return self._arrivals[device]

    def note_arrival(self, device: Device, use: Use) -> None:
        """Every command on these bytes, even an any-order one, follows the stream as it is now."""
        stream = self.arrivals(device)
        stream.add_command(None)
        self._history.record_write(use.chunk, use.start, use.end, stream, INITIALISE)
        stream.mark()
        stream.tidy()

    def begin(self, chunk: Chunk) -> None:
        """The visit lasts until the chunk is appended to `left`, or is recycled."""
        self.counts[chunk] = self.counts.get(chunk, 0) + 1
        if self.counts[chunk] == 1:
            self._count(chunk, 1)
            self._residency.begin_visit(chunk)

    def tidy(self) -> None:
        """Ends the visits of those who have left. It may wait."""
        while self.left:
            chunk = self.left[0]
            if self.counts.get(chunk) == 1:
                stream = self._foreign.find(chunk.slab.device, DEFAULT_STREAM, True)
                stream.add_command(None)
                self._history.record_write(chunk, chunk.address, chunk.end, stream, WRITE)
                self._residency.end_visit(chunk)
            if self.left and self.left[0] is chunk:  # unless another thread has seen to it
                self.left.popleft()
                if self.counts.get(chunk, 0) > 1:
                    self.counts[chunk] -= 1
                else:
                    self._close(chunk)

    def forget(self, chunk: Chunk) -> None:
        """The chunk's allocation is over."""
        while chunk in self.left:
            self.left.remove(chunk)
        self._close(chunk)

    def _close(self, chunk: Chunk) -> None:
        if self.counts.pop(chunk, 0):
            self._count(chunk, -1)
            self._residency.forget_visit(chunk)

    def _count(self, chunk: Chunk, change: int) -> None:
        stream = self._foreign.find(chunk.slab.device, DEFAULT_STREAM, True)
        for ledger in map(self._history.ledger_of, (chunk, self._history.everything)):
            visitors = ledger.visitors or {}
            visitors[stream] = visitors.get(stream, 0) + change
            ledger.visitors = {each: count for each, count in visitors.items() if count} or None
