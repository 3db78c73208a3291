"""What is read back from a trace file of either format."""

from __future__ import annotations

from typing import Any, NamedTuple, get_args

from .record import Kind


class Unreadable(Exception):
    """Its text completes a sentence that begins with the file's name."""


_KINDS = get_args(Kind)

FOREIGN = "is not a trace that usmrt wrote"
CUT_SHORT = "is cut short: it ends in the middle of the trace"


class Slice(NamedTuple):
    kind: str
    name: str
    device: str
    stream: int
    start_ns: int
    end_ns: int
    nbytes: int
    to: str


def checked_slice(
    kind: Any, name: Any, stream: Any, start_ns: int, end_ns: int, args: Any
) -> Slice:
    """Raises LookupError or ValueError for what usmrt does not write."""
    device, nbytes, to = args["device"], args.get("bytes", 0), args.get("to", "")
    found = Slice(kind, name, device, stream, start_ns, end_ns, nbytes, to)
    is_typed = list(map(type, found)) == [str, str, str, int, int, int, int, str]
    if not (is_typed and kind in _KINDS and 0 <= start_ns <= end_ns < 2**63):
        raise ValueError(found)
    return found
