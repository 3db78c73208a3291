"""Strided arrays as the few pitched copies that a driver can make."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from ..adapter import Copy
from ..errors import ArgumentError
from .region import NDArray

Extents = tuple[int, ...]

_MAX_COPIES = 65536
_INNERMOST_BONUS = 4  # its rows lie close together, which is worth some more calls


class _Axis(NamedTuple):
    extent: int
    destination: int  # strides
    source: int


def oriented(leader: NDArray, follower: NDArray) -> tuple[NDArray, NDArray]:
    """Both arrays flipped and transposed alike, so that `leader` runs forwards in C order."""
    if leader.flags.c_contiguous:
        return leader, follower
    flips = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in leader.strides)
    order = sorted(range(leader.ndim), key=lambda axis: -abs(leader.strides[axis]))
    return leader[flips].transpose(order), follower[flips].transpose(order)


def pieces(first: NDArray, second: NDArray, limit: int) -> Iterator[tuple[NDArray, NDArray]]:
    """Matching parts of two arrays of one shape, each within `limit` bytes or one element."""
    if first.nbytes <= limit or first.ndim == 0:
        yield first, second
    elif len(first) == 1:
        yield from pieces(first[0, ...], second[0, ...], limit)
    else:
        rows = max(limit // (first.nbytes // len(first)), 1)
        for row in range(0, len(first), rows):
            yield from pieces(first[row : row + rows], second[row : row + rows], limit)


@functools.lru_cache(maxsize=256)
def forwards(shape: Extents, strides: Extents) -> tuple[int, Extents, Extents]:
    """The same elements in the order of their addresses: an offset, a shape and strides."""
    offset = sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True) if stride < 0)
    axes = sorted(zip(shape, map(abs, strides), strict=True), key=lambda axis: -axis[1])
    return offset, tuple(n for n, _ in axes), tuple(stride for _, stride in axes)


@functools.lru_cache(maxsize=64)
def copies(
    shape: Extents, destination: Extents | None, source: Extents | None, size: int
) -> list[tuple[int, int, Copy]]:
    """How to copy between arrays of one shape, with these strides, and items of this size.

    Each entry has an offset into each array, and a copy with no addresses.
    """
    packed = tuple(size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    destination, source = destination or packed, source or packed
    to = start = 0
    given = []
    for axis in map(_Axis, shape, destination, source):
        if axis.destination < 0:
            to += (axis.extent - 1) * axis.destination
            start += (axis.extent - 1) * axis.source
            axis = _Axis(axis.extent, -axis.destination, -axis.source)
        given.append(axis)
    axes = _merged_axes(sorted(given, key=lambda axis: -axis.destination), size)
    width = axes.pop().extent
    rows, planes = _take_rows_and_planes(axes, width)
    if (count := math.prod(axis.extent for axis in axes)) > _MAX_COPIES:
        raise ArgumentError(
            f"a copy from strides {source} to {destination} takes {count:,} "
            f"driver calls, and the limit is {_MAX_COPIES:,}: rearrange the data with a kernel"
        )
    pitches = (rows.destination, planes.destination), (rows.source, planes.source)
    box = Copy(0, 0, width, rows.extent, planes.extent, *pitches)
    return [
        (
            to + sum(i * axis.destination for i, axis in zip(at, axes, strict=True)),
            start + sum(i * axis.source for i, axis in zip(at, axes, strict=True)),
            box,
        )
        for at in itertools.product(*(range(axis.extent) for axis in axes))
    ]


def _merged_axes(given: list[_Axis], size: int) -> list[_Axis]:
    """Outermost first. The last is a run of bytes."""
    axes = [_Axis(size, 1, 1)]
    for outer in reversed(given):
        inner = axes[0]
        continues = (inner.extent * inner.destination, inner.extent * inner.source)
        if (outer.destination, outer.source) == continues:
            axes[0] = inner._replace(extent=inner.extent * outer.extent)
        elif outer.extent > 1:
            axes.insert(0, outer)
    return axes


def _take_rows_and_planes(axes: list[_Axis], width: int) -> tuple[_Axis, _Axis]:
    """Removes the axes that one call can cover: the innermost, unless others save most calls."""
    best: tuple[int, ...] = ()
    most = 0
    for row in reversed(range(len(axes))):
        if min(axes[row].destination, axes[row].source) >= width:
            stacking = [at for at in reversed(range(row)) if _stacks(axes[at], axes[row])]
            for choice in [(row,), *((row, at) for at in stacking)]:
                covered = math.prod(axes[at].extent for at in choice)
                covered *= _INNERMOST_BONUS if row == len(axes) - 1 else 1
                if covered > most:
                    best, most = choice, covered
    taken = [axes.pop(at) for at in best] + [_Axis(1, 0, 0)] * 2
    return taken[0], taken[1]


def _stacks(planes: _Axis, rows: _Axis) -> bool:
    """A driver's planes are a whole number of rows apart."""
    return all(
        plane % row == 0 and plane >= row * rows.extent
        for plane, row in ((planes.destination, rows.destination), (planes.source, rows.source))
    )
