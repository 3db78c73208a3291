"""The host's side of mirrored slabs, which is paid for a piece at a time, when first used."""

from __future__ import annotations

from operator import itemgetter
from typing import Final, final

from ...streams.driver import Command, linear_copy
from ...streams.timeline import Timeline
from ..chunk import Chunk, Slab

PIECE_BYTES = 32 << 20

_UNTOUCHED: Final = 0
_BEING_PINNED: Final = 1
_PINNED: Final = 2
_PAGEABLE: Final = 3  # pinning is capped, as under WSL2; copies still work, more slowly

_by_start = itemgetter(0)


@final
class HostCopies:
    """Every method needs the section."""

    _timeline: Timeline
    _device: int
    _piece: int
    _states: dict[Slab, bytearray]

    def __init__(self, timeline: Timeline, device: int) -> None:
        self._timeline = timeline
        self._device = device
        self._piece = PIECE_BYTES
        self._states = {}

    def add(self, slab: Slab) -> None:
        self._states[slab] = bytearray(-(-slab.nbytes // self._piece))

    def remove(self, slab: Slab) -> None:
        while _BEING_PINNED in self._states[slab]:
            self._timeline.doze()
        del self._states[slab]

    def prepare(self, slab: Slab, start: int, end: int) -> None:
        """Pins the pieces under a range, and lets other threads in while it does."""
        states: bytearray | None = self._states.get(slab)
        for piece in range(self._piece_at(slab, start), self._piece_at(slab, end - 1) + 1):
            while states is not None and states[piece] < _PINNED and slab in self._states:
                if states[piece] == _BEING_PINNED:
                    self._timeline.doze()
                else:
                    self._pin(slab, states, piece)

    def is_pinned(self, slab: Slab, start: int, end: int) -> bool:
        states: bytearray = self._states[slab]
        for piece in range(self._piece_at(slab, start), self._piece_at(slab, end - 1) + 1):
            if states[piece] != _PINNED:
                return False
        return True

    def moves(self, spans: list[tuple[int, int, Chunk]], to_host: bool) -> list[Command]:
        """The copies for some ranges of addresses, each with its chunk.

        Those with nothing between them but the unused tail of a chunk are joined. A driver
        refuses a copy across two pinned pieces.
        """
        chunk: Chunk
        slab: Slab | None = None
        low: int
        high: int
        commands: list[Command] = []
        start = end = reach = 0
        if len(spans) > 1:
            spans.sort(key=_by_start)
        for low, high, chunk in spans:
            if chunk.slab is not slab or low > reach:
                if slab is not None:
                    self._add_moves(commands, slab, start, end, to_host)
                slab, start, end = chunk.slab, low, high
            end = max(end, high)
            reach = chunk.address + chunk.slab.chunk_size if end == chunk.end else end
        if slab is not None:
            self._add_moves(commands, slab, start, end, to_host)
        return commands

    def _add_moves(
        self, commands: list[Command], slab: Slab, start: int, end: int, to_host: bool
    ) -> None:
        assert slab.mirror is not None
        distance: int = slab.mirror.host_alias - slab.address
        while start < end:
            stop = min(end, slab.address + (self._piece_at(slab, start) + 1) * self._piece)
            if to_host:
                copy = linear_copy(start + distance, start, stop - start, False)
            else:
                copy = linear_copy(start, start + distance, stop - start, False)
            copy.is_migration = True
            commands.append(copy)
            start = stop

    def _piece_at(self, slab: Slab, address: int) -> int:
        return (address - slab.address) // self._piece

    def _pin(self, slab: Slab, states: bytearray, piece: int) -> None:
        offset = piece * self._piece
        request = (self._device, slab.mirror, offset, min(self._piece, slab.nbytes - offset))
        state = _UNTOUCHED
        states[piece] = _BEING_PINNED
        try:
            state = _PINNED if self._timeline.call_unlocked("pin_mirror", *request) else _PAGEABLE
        finally:
            states[piece] = state
        self._timeline.section.pause()  # gigabytes take seconds, so look for Ctrl-C
        self._timeline.section.resume()
