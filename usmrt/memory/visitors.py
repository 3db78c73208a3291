"""Other libraries that hold an array of ours, or whose array we hold, on a GPU.

Such a visitor queues work that usmrt never sees. The one stream that can be followed safely is
the device's default stream: DLPack leaves a consumer free to destroy any other. So a visit is
an ONGOING access by the default stream's lane, and the rules that order queues do the rest:
commands, host access and reuse of the memory all wait for what that stream holds by then.

Every method needs the lock.
"""

from __future__ import annotations

from collections import Counter, deque

from ..device import Device
from ..streams.lane import Lane
from .block import INITIALISE, WRITE, Access, Block, Use
from .ordering import ONGOING, add_access
from .residency.base import Residency

DEFAULT_STREAM = 0


class Visitors:
    def __init__(self, residency: Residency) -> None:
        self.left: deque[Block] = deque()  # finalisers append, without the lock
        self._residency = residency
        self._history = residency.history
        self._counts: Counter[Block] = Counter()
        self._accesses: dict[Block, Access] = {}
        self._arrivals: dict[Device, Lane] = {}

    def arrivals(self, device: Device) -> Lane:
        """The lane that producers are asked to order their work before."""
        if device not in self._arrivals:
            self._arrivals[device] = self._residency.timeline.lend_lane(device)
        return self._arrivals[device]

    def note_arrival(self, device: Device, use: Use) -> None:
        """Every command on these bytes, even an any-order one, follows the lane as it is now."""
        lane = self.arrivals(device)
        lane.submitted += 1
        self._history.record([(*use[:3], WRITE | INITIALISE)], lane, lane.submitted)
        lane.mark()

    def begin(self, block: Block) -> None:
        """The visit lasts until the block is appended to `left`, or is recycled."""
        self.tidy()  # `left` may name this block's last allocation
        self._counts[block] += 1
        if self._counts[block] == 1:
            lane = self._default_lane(block)
            add_access(block, lane, ONGOING, block.address, block.end, WRITE)
            lane.touched = ONGOING
            self._accesses[block] = block.accesses[-1]
            self._residency.begin_visit(block)

    def tidy(self) -> None:
        """Ends the visits of those who have left."""
        while self.left:
            block = self.left.popleft()
            if self._counts[block] > 1:
                self._counts[block] -= 1
            elif block in self._counts:
                self._close_access(block)
                self._residency.end_visit(block)
                self._residency.forget_visit(block)

    def forget(self, block: Block) -> None:
        """The block's allocation is over."""
        if block in self._counts:
            self._close_access(block)
            self._residency.forget_visit(block)

    def _close_access(self, block: Block) -> None:
        del self._counts[block]
        access = self._accesses.pop(block)
        access.number = access.lane.submitted = access.lane.submitted + 1
        if not self._counts:
            for lane in self._history.outside:
                lane.touched = lane.submitted

    def _default_lane(self, block: Block) -> Lane:
        device, known = block.slab.device, self._history.outside
        if not any(lane.device is device for lane in known):
            known.append(self._residency.timeline.lend_lane(device, DEFAULT_STREAM))
        return next(lane for lane in known if lane.device is device)
