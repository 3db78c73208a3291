"""What every format of code object is read into."""

from __future__ import annotations

from dataclasses import dataclass

from ...errors import ArgumentError

Slots = tuple[tuple[int, int], ...]
"""Each parameter's offset and size."""


@dataclass(frozen=True)
class Contents:
    code: bytes  # for the driver: the very part that the rest was read from
    kernels: dict[str, Slots]  # by symbol
    variables: dict[str, int]  # sizes, by symbol


def wrong_target(built_for: list[str], architecture: str) -> ArgumentError:
    return ArgumentError(
        f"the code object is built for {', '.join(built_for) or 'no GPU'}, and the device is "
        f"{architecture or 'of another kind'}; q.compile(source) builds for any device"
    )
