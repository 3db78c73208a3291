"""The completion of one command."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

from ..errors import DeviceError
from .clock import Stamp
from .lane import Lane
from .timeline import Timeline


class Event:
    """A queued command. Wait for it, `await` it, or name it in another's `depends_on`."""

    __slots__ = ("_timeline", "_lane", "_number", "_stamps")

    def __init__(
        self, timeline: Timeline, lane: Lane, number: int, stamps: list[list[Stamp]] | None = None
    ) -> None:
        self._timeline = timeline
        self._lane = lane
        self._number = number
        self._stamps = stamps  # those of each step, filled in when it is issued

    def wait(self) -> None:
        """Blocks until the command has finished, and raises any error of the work up to it."""
        self._timeline.wait({self._lane: self._number})

    @property
    def done(self) -> bool:
        """Whether the command has finished. An error is left for the next wait."""
        timeline = self._timeline
        if timeline.is_forked:
            timeline.check_open()
        with timeline.lock:
            if not self._lane.poll(self._number):
                return False
            timeline.after_wait()
            return True

    @property
    def start_ns(self) -> int:
        """When the command began, on its device's clock. Waits for the command."""
        return self._time(0)

    @property
    def end_ns(self) -> int:
        """When the command ended, on its device's clock. Waits for the command."""
        return self._time(-1)

    def __await__(self) -> Generator[Any, None, None]:
        return self._finish().__await__()

    async def _finish(self) -> None:
        import asyncio  # late: slow to import

        pause = 0.0
        while not self.done:
            await asyncio.sleep(pause)
            pause = min(pause * 1.2 + 2e-5, 0.005)
        self.wait()

    def _spanning_from(self, first: Event) -> Event:
        """For a command of several steps, of which this is the last."""
        if self._stamps and first._stamps:
            self._stamps = [first._stamps[0], self._stamps[-1]]
        return self

    def _time(self, which: int) -> int:
        if self._stamps is None:
            raise DeviceError("this event has no times: make its queue with profiling=True")
        self.wait()
        return self._stamps[which][which].ns

    def __repr__(self) -> str:
        return f"<usmrt.Event {self._number} on {self._lane.device.selector}>"
