"""What a trace says about one command, and where it says it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from ..adapter import HOST, Command, Copy, Dim3, Fill, Launch

Kind = Literal["kernel", "copy", "fill", "prefetch"]


@dataclass(frozen=True, slots=True)
class Record:
    """One finished command. Ids, contexts and streams are numbered from 1 in each process."""

    id: int
    kind: Kind
    name: str  # a kernel's own; otherwise the kind, or "migration" for a prefetch by copying
    context: int
    device: str  # a selector
    stream: int
    start_ns: int  # on the device's clock, which starts at the host's monotonic time
    end_ns: int
    follows: tuple[int, ...] = ()  # commands of other streams that this one's stream waited for
    nbytes: int = 0
    to: Literal["device", "host"] | None = None  # of a prefetch
    grid: Dim3 | None = None
    block: Dim3 | None = None
    shared: int = 0


class Sink(Protocol):
    def add(self, record: Record, sources: Sequence[Record]) -> None:
        """Takes a record, after those that it follows. It must not wait for usmrt."""

    def throttle(self) -> None:
        """May pause a submitting thread, for a bounded time, while the sink catches up."""

    def flush(self) -> None:
        """Returns once the records so far have arrived. No usmrt lock is held."""

    def close(self) -> None: ...


def described(command: Command, is_to_host: bool) -> dict[str, object]:
    """The fields of a record that the command decides. `is_to_host` is for a migration."""
    if isinstance(command, Launch):
        shape = {"grid": command.grid, "block": command.block, "shared": command.shared}
        return {"kind": "kernel", "name": command.name, **shape}
    if isinstance(command, Fill):
        return {"kind": "fill", "name": "fill", "nbytes": command.repeats * len(command.pattern)}
    if isinstance(command, Copy):
        name, nbytes = "migration", command.width * command.height * command.depth
        if not command.is_migration:
            return {"kind": "copy", "name": "copy", "nbytes": nbytes}
    else:
        name, nbytes, is_to_host = "prefetch", command.nbytes, command.device == HOST
    to = "host" if is_to_host else "device"
    return {"kind": "prefetch", "name": name, "nbytes": nbytes, "to": to}


def track_name(record: Record) -> str:
    return f"{record.device} stream {record.stream}"


def details(record: Record) -> dict[str, object]:
    """What a viewer lists under a slice."""
    listed: dict[str, object] = {"id": record.id, "device": record.device}
    if record.grid and record.block:
        listed |= {"grid": list(record.grid), "block": list(record.block), "shared": record.shared}
    else:
        listed["bytes"] = record.nbytes
    if record.to is not None:
        listed["to"] = record.to
    if record.follows:
        listed["follows"] = list(record.follows)
    return listed
