"""A context's parts, wired together, and how they are all given back."""

from __future__ import annotations

import atexit
import contextlib
import os
import time
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Literal

from .adapter import Adapter
from .device import Device, index_of
from .errors import Error
from .memory.residency.base import Policy, Residency
from .memory.residency.driver import DriverResidency
from .memory.residency.mirrored import MirroredResidency
from .memory.residency.visited import VisitedResidency
from .memory.space import Owner, Space
from .scheduler import Service
from .streams import timeline as timelines
from .streams.timeline import Timeline
from .support import process
from .support.section import shield

Migration = Literal["driver", "runtime", "none"]

MIGRATIONS: dict[str, type[Residency]] = {
    "driver": DriverResidency,
    "runtime": VisitedResidency,
    "none": Residency,
}

_unreleased: dict[Runtime, None] = {}


class Runtime:
    def __init__(
        self,
        adapter: Adapter,
        devices: Sequence[Device],
        *,
        prefetch: Policy,
        migration: Migration,
        check: bool,
        memory_limit: int | None,
        close_trace: Callable[[], None] | None,
    ) -> None:
        self.timeline = Timeline(adapter, devices)
        residency = MIGRATIONS[migration](self.timeline, prefetch)
        self.space = space = Space(residency, check, memory_limit)
        self.close_trace = close_trace
        space.is_traced = close_trace is not None
        space.services = {device: Service(space, device, False, False) for device in devices}
        if isinstance(residency, MirroredResidency):
            residency.has_room = space.heap.has_room
            residency.free_other_memory = space.heap.free_device_memory
        _unreleased[self] = None

    def new_owner(self) -> Owner:
        """When it is dropped, a later wait closes the runtime. A finaliser cannot: that waits."""
        owner = Owner(self.space)
        weakref.finalize(owner, timelines.abandoned.append, self._close_if_idle).atexit = False
        return owner

    def close(self) -> None:
        """Finishes the queued work, then frees all that no view shows."""
        if self.timeline.is_forked:
            return
        if self.timeline.is_cancelled:  # that close may have been interrupted
            return self.cancel()
        is_finished = self.timeline.refusal is not None
        try:
            while not is_finished:  # a host task may queue more
                try:
                    self.finish()
                finally:
                    is_finished = self._refuse_work_if_finished()
        finally:
            if is_finished:
                self._release()

    def cancel(self) -> None:
        """Closes, and finishes as little of the queued work as the devices allow."""
        timeline = self.timeline
        if timeline.is_forked:
            return
        with timeline.section:
            timeline.cancel()
        while not self._cancel_busy_streams():  # another thread may have been issuing a command
            time.sleep(0.001)
        self._release()

    def _cancel_busy_streams(self) -> bool:
        """Says whether there were none."""
        timeline = self.timeline
        with timeline.section:
            busy = [item for item in list(timeline.streams) if not item.poll(item.submitted)]
            if own := [(index_of(it.device), it.handle) for it in busy if not it.is_observed]:
                timeline.call_unlocked("cancel", own)
        return not busy

    def finish(self) -> None:
        """Waits for all that is queued now."""
        with self.timeline.section:
            needs = self.timeline.everything_submitted()
        self.timeline.wait(needs)

    def _close_if_idle(self) -> bool:
        with self.timeline.section:
            is_idle = self.timeline.refusal is not None or self.timeline.is_idle()
        if is_idle:
            _warn_of_failures(self.close)
            _unreleased.pop(self, None)
        return is_idle

    def _refuse_work_if_finished(self) -> bool:
        with self.timeline.section:
            if not self.timeline.everything_submitted().are_met():
                return False
            self.timeline.refusal = "the context is closed"
            return True

    def _release(self) -> None:
        section = self.timeline.section
        with section:
            shield()
            close_trace, self.close_trace = self.close_trace, None
            if close_trace is not None:
                close_trace()
            self.space.heap.destroy()
        with section:  # leaving it has dropped the modules that owned some memory
            shield()
            self.space.sweep()
            self.timeline.destroy()


def _warn_of_failures(action: Callable[[], Any]) -> None:
    try:
        action()
    except Exception as error:
        warnings.warn(f"queued work failed, and nothing waited for it: {error!r}", stacklevel=1)


@atexit.register
def _finish_queued_work() -> None:
    """Memory is left to the system: views of it may be read until the very end."""
    with contextlib.suppress(KeyboardInterrupt):
        # A host task may queue more, in any context.
        while sum(map(_finish_at_exit, list(_unreleased))):
            pass
    for runtime in list(_unreleased):
        if runtime.timeline.refusal is None and runtime.close_trace:
            with contextlib.suppress(Error):
                runtime.close_trace()


def _finish_at_exit(runtime: Runtime) -> bool:
    """Says whether a host task was yet to run."""
    if runtime.timeline.refusal is not None:
        return False
    had_tasks = any(stream.deferred_from for stream in list(runtime.timeline.streams))
    _warn_of_failures(runtime.finish)
    return had_tasks


def _after_fork() -> None:
    for runtime in _unreleased:
        runtime.timeline.section.reset_after_fork()  # another thread may have held its lock
        runtime.timeline.refusal = process.FORKED
        runtime.timeline.is_forked = True
    timelines.abandoned.clear()


os.register_at_fork(after_in_child=_after_fork)
