"""One command of a queue, and where it can be sent."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, final

from ..streams.driver import Command
from ..streams.stream import Epilogue, Stream
from ..support.markers import short_lived
from .chunk import Allocation, Use

NO_STREAM: Final = -1
"""A producer that names no stream: the host waits for the kernel in its stead."""


class Store:
    """What a command changes in the pointers that keep memory alive."""

    def apply(self) -> None:
        """Called in the section as the command is issued, and so in the order that they run."""
        raise NotImplementedError

    def kept(self) -> list[Allocation]:
        """What it will point to."""
        return []


@final
@short_lived
class Work:
    """It may take several driver commands, or none."""

    commands: list[Command]
    uses: list[Use]
    kernels: int = 0
    is_brief: bool = False  # a small transfer
    is_barrier: bool = False
    initialises: bool = False  # it gives new memory its contents
    is_hint: bool = False  # `action` alone sees to residency
    follows_download: bool = False  # into its memory, so it is issued once that has finished
    action: Callable[[Stream], None] | None = None  # called in the section, as it is decided
    stores: list[Store] | None = None
    task: Callable[[], Any] | None = None  # runs on the host
    epilogue: Epilogue | None = None  # runs before any wait for the command returns
    producers: list[int] | None = None  # the streams, or NO_STREAM, of other libraries' arguments
    keeper: object = None  # lives until the command is issued


def new_work(commands: list[Command], uses: list[Use]) -> Work:
    work: Work = Work.__new__(Work)
    work.commands = commands
    work.uses = uses
    return work


class Target:
    """A queue's scheduler, or a graph that is being captured."""

    is_live: bool  # commands run now

    def submit(self, work: Work, depends_on: Any, any_order: bool) -> Any:
        """Gives an Event, or a Node. The caller is outside the section."""
        raise NotImplementedError
