"""Copies from and to NumPy arrays. The caller is outside the section.

A driver copies pageable memory only by blocking, so NumPy arrays go through pinned staging, a
piece at a time. An upload's source is read during the call. A download's last step, from
staging into the NumPy array, runs when the command is found to have finished.
"""

from __future__ import annotations

from functools import partial
from typing import Any, Final, final

import numpy as np

from ..device import info_of
from ..errors import Error
from ..memory.chunk import Use, new_use
from ..memory.ledger import READ, WRITE
from ..memory.space import Space
from ..memory.work import Store, Target, Work, new_work
from ..streams.event import place_of, spanning
from ..streams.stream import Epilogue, Stream, wait_for
from ..streams.timeline import any_deferred
from ..support.markers import short_lived
from ..support.raw import address_of, is_contiguous
from . import geometry
from .copying import load, store
from .elements import element_of
from .pointees import StagedStore
from .region import NDArray, Region, like, new_region, set_bounds
from .transfer import (
    BRIEF_BYTES,
    PIECE_BYTES,
    copy_commands,
    forwards,
    staging_for,
    staging_use,
    transfer_work,
)

_PIECES_IN_FLIGHT: Final = 16  # a longer copy waits for its early pieces, so staging stays bounded
_SMALLEST_PIECE: Final = 1 << 20
_BYTE = element_of(np.dtype(np.uint8))


def upload(
    target: Target,
    destination: Region,
    source: NDArray,
    depends_on: Any,
    mode: int,
    stores: list[Store] | None,
) -> Any:
    """`source` has the region's shape and layout."""
    use = destination.written(mode)
    space = destination.space()
    if target.is_live and space.history.ledger_of(space.pageable).spans and destination.nbytes:
        _wait_for_downloads(space, source)
    return _transfer(target, use, stores, True, True).run(destination, source, depends_on)


def download(
    target: Target, destination: NDArray, source: Region, depends_on: Any, is_new: bool
) -> Any:
    """With `is_new`, no other command can know of the destination."""
    transfer = _transfer(target, source.use(READ), None, False, is_new)
    return transfer.run(source, destination, depends_on)


@final
@short_lived
class _Transfer:
    _target: Target
    _use: Use
    _stores: list[Store] | None
    _is_upload: bool
    _is_new: bool

    def run(self, region: Region, array: NDArray, depends_on: Any) -> Any:
        if not region.nbytes:
            return self._target.submit(new_work([], []), depends_on, False)
        if region.nbytes <= _SMALLEST_PIECE and _runs_forwards(region):
            return self._submit(region, array, depends_on, True)
        pieces = _pieces(region, array, self._target.is_live)
        events = [self._submit(pieces[0][0], pieces[0][1], depends_on, len(pieces) == 1)]
        interruption = None
        while len(events) < len(pieces):
            try:
                if len(events) >= _PIECES_IN_FLIGHT and interruption is None:
                    self._wait_for_piece(region.space(), events[-_PIECES_IN_FLIGHT])
                part, data = pieces[len(events)]
                events.append(self._submit(part, data, events[-1], len(events) + 1 == len(pieces)))
            except Error:
                raise
            except BaseException as error:  # half a copy must not run: queue the rest, then raise
                if interruption is not None and isinstance(error, Exception):
                    raise
                interruption = error
        if interruption is not None:
            raise interruption
        return spanning(events[0], events[-1]) if self._target.is_live else events[-1]

    def _wait_for_piece(self, space: Space, event: Any) -> None:
        if self._target.is_live:
            with space.section:
                if not any_deferred(place_of(event)):
                    wait_for(place_of(event))

    def _submit(self, part: Region, data: NDArray, depends_on: Any, is_last: bool) -> Any:
        staging = staging_for(self._target, part, like(part))
        if self._is_upload:
            return self._submit_upload(part, data, staging, depends_on, is_last)
        uses = [self._use, staging_use(staging, WRITE)]
        if not self._is_new:
            uses.append(_pageable(part.space(), data, WRITE))
        work = transfer_work(copy_commands(staging, part), uses, part.nbytes)
        if self._target.is_live:
            work.epilogue = _Delivery(data, staging)
            return self._target.submit(work, depends_on, False)
        node = self._target.submit(work, depends_on, False)
        return self._target.submit(_task(partial(_deliver, data, staging), uses[1:]), node, False)

    def _submit_upload(
        self, part: Region, data: NDArray, staging: Region, depends_on: Any, is_last: bool
    ) -> Any:
        uses = [self._use, staging_use(staging, READ)]
        work = transfer_work(copy_commands(part, staging), uses, part.nbytes)
        if self._target.is_live:
            _stage(staging, data)
            work.stores = self._stores if is_last else None
        else:  # a graph reads the source anew at each replay
            uses = [staging.use(WRITE), _pageable(part.space(), data, READ)]
            task = _task(partial(_stage, staging, data), uses)
            depends_on = self._target.submit(task, depends_on, False)
            if part.element.pointer_offsets:
                work.stores = [StagedStore(part, staging)]
        return self._target.submit(work, depends_on, False)


def _transfer(
    target: Target, use: Use, stores: list[Store] | None, is_upload: bool, is_new: bool
) -> _Transfer:
    transfer: _Transfer = _Transfer.__new__(_Transfer)
    transfer._target = target
    transfer._use = use
    transfer._stores = stores
    transfer._is_upload = is_upload
    transfer._is_new = is_new
    return transfer


@final
class _Delivery(Epilogue):
    _destination: NDArray
    _staging: Region

    def __init__(self, destination: NDArray, staging: Region) -> None:
        # A view has its own flags and shape, so no later change to the array's can fail `run`.
        self._destination = destination if is_contiguous(destination) else destination.view()
        self._staging = staging

    def run(self, stream: Stream) -> None:
        load(self._destination, self._staging)
        stream.section.discard(self)


def _runs_forwards(region: Region) -> bool:
    return region.strides is None or forwards(region).strides == region.strides


def _pieces(region: Region, array: NDArray, is_live: bool) -> list[tuple[Region, NDArray]]:
    """A GPU copies one piece while the host stages the next."""
    size: int = PIECE_BYTES
    if is_live and info_of(region.chunk().slab.device).is_gpu:
        size = min(max(region.nbytes // 4 & -4096, _SMALLEST_PIECE), PIECE_BYTES)
    if not (is_live and region.strides is None and array.flags.c_contiguous):
        parts = geometry.pieces(*geometry.oriented(region.ghost(), array), size)
        return [(region.part(ghost), data) for ghost, data in parts]
    flat = array.reshape(-1).view(np.uint8)
    pieces = []
    for at in range(0, region.nbytes, size):
        nbytes = min(size, region.nbytes - at)
        part = new_region(region.allocation, region.address + at, (nbytes,), _BYTE, nbytes)
        pieces.append((part, flat[at : at + nbytes]))
    return pieces


def _task(task: Any, uses: list[Use]) -> Work:
    work = new_work([], uses)
    work.task = task
    return work


def _stage(staging: Region, source: NDArray) -> None:
    space = staging.space()
    space.section.enter()
    try:
        chunk = staging.chunk()
        if staging.nbytes <= BRIEF_BYTES:
            return store(staging, source)
        # Without the lock. Meanwhile it counts as a view, so that a close leaves the memory.
        space.residency.expose(chunk, (chunk.address, chunk.end))
        space.section.unlock()
        try:
            store(staging, source)
        finally:
            space.section.relock()
            space.residency.closed_views.append((chunk, chunk.address, chunk.end))
    finally:
        space.section.leave()


def _deliver(destination: NDArray, staging: Region) -> None:
    with staging.space().section:
        load(destination, staging)


def _pageable(space: Space, array: NDArray, mode: int) -> Use:
    use = new_use(space.pageable, 0, 0, mode, None)
    set_bounds(use, address_of(array), array.shape, array.strides, array.itemsize)
    return use


def _wait_for_downloads(space: Space, source: NDArray) -> None:
    use = _pageable(space, source, READ)
    space.section.enter()
    try:
        needs = space.history.users(space.pageable, use.start, use.end, READ, False)
        needs = space.timeline.as_seen_here(needs)
    finally:
        space.section.leave()
    if needs.points:
        space.timeline.wait(needs)
