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
    kernels: int
    is_brief: bool  # a small transfer
    is_barrier: bool
    initialises: bool  # it gives new memory its contents
    is_hint: bool  # `action` alone sees to residency
    action: Callable[[Stream], None] | None  # called in the section, as the command is decided
    stores: list[Store] | None
    task: Callable[[], Any] | None  # runs on the host
    epilogue: Epilogue | None  # runs before any wait for the command returns
    producers: list[int] | None  # the streams, or NO_STREAM, of other libraries' arguments
    keeper: object  # lives until the command is issued


def new_work(commands: list[Command], uses: list[Use]) -> Work:
    work: Work = Work.__new__(Work)
    work.commands = commands
    work.uses = uses
    work.kernels = 0
    work.is_brief = work.is_barrier = work.initialises = work.is_hint = False
    work.action = work.stores = work.task = work.epilogue = work.producers = work.keeper = None
    return work


class Target:
    """A queue's scheduler, or a graph that is being captured."""

    is_live: bool  # commands run now

    def submit(self, work: Work, depends_on: Any, any_order: bool) -> Any:
        """Gives an Event, or a Node. The caller is outside the section."""
        raise NotImplementedError
