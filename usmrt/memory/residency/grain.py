"""Coarse grain, for kernels whose atomics the hardware may drop on managed memory.

On coarse-grained pages a device's atomics are right wherever the pages are, but the host and a
running kernel do not see each other's writes. So the first such kernel makes a whole slab
coarse, with one call, except for the cells that a view or `.ptr` exposes. A cell is the least
that has a grain of its own: one chunk, or one page that small chunks share.

A kernel that cannot be waiting for the host gets even an exposed cell coarse. The next other
kernel makes it fine again.

Every method needs the section.
"""

from __future__ import annotations

from itertools import groupby

from ...device import index_of
from ...streams.needs import Needs, no_needs
from ...streams.stream import Stream, decided_part, have_finished, stream_of, wait_for
from ...streams.timeline import Timeline
from ..chunk import Chunk, Slab, Use
from ..ledger import FRAGILE, NEVER_POLLS, WRITE
from ..ordering import History
from ..pool import PAGE


class Grain:
    def __init__(self, timeline: Timeline, history: History) -> None:
        self._timeline = timeline
        self._history = history
        self._fine_cells: dict[Slab, set[int]] = {}  # of the slabs that were made coarse
        # Exposed chunks that are still coarse, with the kernels that rely on that.
        self._exposed_coarse: dict[Chunk, Needs] = {}

    def coarsen(self, slab: Slab) -> bool:
        """Says whether all of the slab is coarse, and will stay so."""
        fine = self._fine_cells.get(slab)
        if fine is None:
            fine = set(range(slab.nbytes // _cell_bytes(slab)))
        hidden = {cell for cell in fine if not _is_exposed(slab, cell)}
        self._fine_cells[slab] = fine
        self._set(slab, hidden, True)
        fine -= hidden
        return not fine and not any(
            chunk.slab is slab and chunk.exposures for chunk in self._exposed_coarse
        )

    def can_protect(self, chunk: Chunk) -> bool:
        return not _is_exposed(chunk.slab, _cell_of(chunk))

    def fine_chunks(self, slab: Slab) -> list[Chunk]:
        if slab not in self._fine_cells:
            return slab.chunks
        return [chunk for cell in self._fine_cells[slab] for chunk in _chunks_in(slab, cell)]

    def note_exposure(self, chunk: Chunk) -> None:
        slab, cell = chunk.slab, _cell_of(chunk)
        if slab in self._fine_cells and cell not in self._fine_cells[slab]:
            needs = self._exposed_coarse[chunk] = no_needs()
            for each in (self._history.everything, *_chunks_in(slab, cell)):
                if each.ledger is not None:
                    each.ledger.atomics(needs, slab.address, slab.address + slab.nbytes)

    def after_views(self, slab: Slab) -> None:
        """A launch that is still queued may count on the cells whose views have closed."""
        if slab in self._fine_cells:
            self.coarsen(slab)

    def before_kernel(self, stream: Stream, uses: list[Use]) -> None:
        """Gives exposed cells the grain that the command needs. It may wait."""
        written = [use.chunk for use in uses if use.mode & NEVER_POLLS]
        if not written:
            if any(self._fine_cells.values()) and any(use.mode & FRAGILE for use in uses):
                stream.mark()  # or AMD's runtime lets the prefetch overtake the kernel before it
            return self._refine({use.chunk for use in uses})
        if self._history.everything in written:
            written = [chunk for slab in self._fine_cells for chunk in self.fine_chunks(slab)]
            written += self._exposed_coarse
        for chunk in written:
            if chunk.slab in self._fine_cells:
                self._coarsen_under_views(chunk.slab, _cell_of(chunk), stream)

    def _coarsen_under_views(self, slab: Slab, cell: int, stream: Stream) -> None:
        while cell in self._fine_cells.get(slab, ()):
            users = no_needs()  # they may be talking to the host
            for each in _chunks_in(slab, cell):
                users.merge(self._history.users(each, each.address, each.end, WRITE, False))
            users = decided_part(users)
            if have_finished(users):
                self._set(slab, {cell}, True)
                self._fine_cells[slab].remove(cell)
            wait_for(users)
        for each in _chunks_in(slab, cell):
            if each.exposures:
                self._exposed_coarse.setdefault(each, no_needs()).add(stream, stream.issued + 1)

    def _refine(self, chunks: set[Chunk]) -> None:
        """Lets the next kernel talk to the host through these chunks."""
        for chunk in list(self._exposed_coarse):
            is_reached = chunk in chunks or self._history.everything in chunks
            if chunk.exposures is None:
                self._exposed_coarse.pop(chunk, None)
            while is_reached and (needs := self._exposed_coarse.get(chunk)) is not None:
                if not _are_decided(needs):
                    break
                if have_finished(needs):  # a change of grain does not take its turn on a stream
                    self._set(chunk.slab, {_cell_of(chunk)}, False)
                    self._fine_cells[chunk.slab].add(_cell_of(chunk))
                    del self._exposed_coarse[chunk]
                wait_for(needs)

    def forget(self, slab: Slab) -> None:
        self._fine_cells.pop(slab, None)
        for chunk in slab.chunks:
            self._exposed_coarse.pop(chunk, None)

    def _set(self, slab: Slab, cells: set[int], is_coarse: bool) -> None:
        size = _cell_bytes(slab)
        for _, numbered in groupby(enumerate(sorted(cells)), lambda pair: pair[1] - pair[0]):
            run = [cell for _, cell in numbered]
            address, nbytes = slab.address + run[0] * size, len(run) * size
            self._timeline.python().set_grain(index_of(slab.device), address, nbytes, is_coarse)


def _cell_bytes(slab: Slab) -> int:
    return max(slab.chunk_size, PAGE)


def _cell_of(chunk: Chunk) -> int:
    return (chunk.address - chunk.slab.address) // _cell_bytes(chunk.slab)


def _chunks_in(slab: Slab, cell: int) -> list[Chunk]:
    count = _cell_bytes(slab) // slab.chunk_size
    return slab.chunks[cell * count : (cell + 1) * count]


def _is_exposed(slab: Slab, cell: int) -> bool:
    return any(chunk.exposures for chunk in _chunks_in(slab, cell))


def _are_decided(needs: Needs) -> bool:
    """Whether they finish with no help from the command that is being decided."""
    return all(point.number <= stream_of(point).decided for point in needs.points)
